/** No gate passes, and no defence helps, until the survivors have met `auto`. This adds its rows where they are lacking. */

import { auto } from '../attacks/auto.js';
import { sameBound } from '../attacks/bounds.js';
import { LEAST_EFFORT } from '../attacks/settings.js';
import { at } from '../base/arrays.js';
import type { Decision } from '../report/audit/decision.js';
import { listed } from '../report/format.js';
import { hasMetAuto } from '../report/rows.js';
import type { Summary } from '../report/types.js';
import { UNDEFENDED } from './records.js';
import type { RunSpec } from './spec.js';

const UNMET = `What survived has not met ${auto.name} with an --effort of at least ${LEAST_EFFORT}.`;

/** A limit that holds at the largest ε holds at the others. A baseline may be worse at any. */
function boundsToMeet({ bounds, epsilon, baseline }: RunSpec): RunSpec['bounds'] {
  return bounds.filter((bound) => baseline !== undefined || bound.epsilon >= at(epsilon, -1));
}

/** Why a gate that found nothing cannot pass yet, if it cannot. */
export function unmet(summary: Summary, spec: RunSpec): string | undefined {
  const isMet = spec.defenses.every((defense) =>
    boundsToMeet(spec).every((bound) => hasMetAuto(summary, defense, (row) => sameBound(row, bound))),
  );
  return isMet ? undefined : UNMET;
}

/** The same run with `auto`, behind these defences. */
export function withAuto(spec: RunSpec, defenses: readonly string[] = spec.defenses): RunSpec {
  return { ...spec, attacks: [...spec.attacks, auto], bounds: boundsToMeet(spec), escalated: defenses };
}

/** Whether `auto` is not among the attacks, and a verdict may call for it. */
export function mayEscalate({ attacks, maxAsr, baseline, defenses }: RunSpec): boolean {
  const isJudged = maxAsr !== undefined || baseline !== undefined || defenses.some((name) => name !== UNDEFENDED);
  return isJudged && !attacks.some(({ escalates }) => escalates);
}

interface Judged {
  readonly gate?: { readonly reason: string } | undefined;
  readonly baseline?: { readonly reason: string } | undefined;
  readonly decision?: Pick<Decision, 'defenses'> | undefined;
}

/** The run that its verdicts call for, if any of them waits for `auto`. */
export function escalate(spec: RunSpec, { gate, baseline, decision }: Judged): RunSpec | undefined {
  if (!mayEscalate(spec)) return undefined;
  if ([gate, baseline].some((verdict) => verdict?.reason.startsWith(UNMET))) {
    spec.onNotice?.(`No attack has failed the gate so far, so ${auto.name} now tries what survived.`);
    return withAuto(spec);
  }
  // No stage of auto prints words, so it could prove nothing against those.
  const hopeful = (decision?.defenses ?? [])
    .filter(({ gains }) => gains.some(({ standing, against }) => standing === 'unproven' && against !== 'printed name'))
    .map(({ name }) => name);
  if (hopeful.length === 0) return undefined;
  spec.onNotice?.(`${listed(hopeful)} seemed to help, so ${auto.name} now tries what survived.`);
  return withAuto(spec, hopeful);
}
