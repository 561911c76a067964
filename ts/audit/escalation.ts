/**
 * No gate passes, and no defence helps, until the survivors have met `auto`. A gate on a local generator's answers waits
 * for the attacks on that generator too. This adds their rows where they are lacking.
 */

import type { AttackComponent } from '../attacks/attack.js';
import { auto } from '../attacks/auto.js';
import { isVisible, sameBound } from '../attacks/bounds.js';
import { generatorOnly, joint } from '../attacks/generator.js';
import { LEAST_EFFORT, LEAST_GENERATOR_STEPS } from '../attacks/settings.js';
import { at } from '../base/arrays.js';
import { isServed } from '../models/vlm/cache.js';
import type { Decision } from '../report/audit/decision.js';
import { listed } from '../report/format.js';
import { hasMetAuto } from '../report/rows.js';
import type { Report, Summary } from '../report/types.js';
import { isAnswerMetric } from './gate/metric.js';
import { UNDEFENDED } from './records.js';
import type { RunSpec } from './spec.js';

const UNMET = `What survived has not met ${auto.name} with an --effort of at least ${LEAST_EFFORT}.`;
const UNMET_GENERATOR = `The answers have not met the attacks ${generatorOnly.name} and ${joint.name} with at least ${LEAST_GENERATOR_STEPS} --generator-steps.`;

/** A limit that holds at the largest ε holds at the others. A baseline may be worse at any. */
function boundsToMeet({ bounds, epsilon, baseline }: RunSpec): RunSpec['bounds'] {
  return bounds.filter((bound) => baseline !== undefined || bound.epsilon >= at(epsilon, -1));
}

/** Whether a gate judges the answers of a generator that can be differentiated, and that is shown a faintly altered image. */
export function generatorCounts({ metric, models, threat, bounds }: RunSpec): boolean {
  const isLocal = models.generator !== undefined && !isServed(models.generator);
  const isShown = threat !== 'catalogue' && !bounds.every(isVisible);
  return isLocal && isShown && metric !== undefined && isAnswerMetric(metric);
}

/** The attacks that a gate waits for, and that the run lacks. */
function lacking(spec: RunSpec): AttackComponent[] {
  const wanted = [auto, ...(generatorCounts(spec) ? [generatorOnly, joint] : [])];
  return wanted.filter(({ name }) => !spec.attacks.some((attack) => attack.name === name));
}

/** Why a gate that found nothing cannot pass yet, if it cannot. */
export function unmet(summary: Summary, spec: RunSpec): string | undefined {
  const isMet = spec.defenses.every((defense) =>
    boundsToMeet(spec).every((bound) => hasMetAuto(summary, defense, (row) => sameBound(row, bound))),
  );
  if (!isMet) return UNMET;
  const isTried = lacking(spec).length === 0 && spec.generatorSteps >= LEAST_GENERATOR_STEPS;
  return isTried || !generatorCounts(spec) ? undefined : UNMET_GENERATOR;
}

/** The same run with the attacks that a gate waits for, or with others behind these defences. */
export function escalated(spec: RunSpec, added = lacking(spec), defenses: readonly string[] = spec.defenses): RunSpec {
  return { ...spec, attacks: [...spec.attacks, ...added], bounds: boundsToMeet(spec), escalated: defenses };
}

/** Whether `auto` is not among the attacks, and a verdict may call for it. */
export function mayEscalate({ attacks, maxAsr, baseline, defenses }: RunSpec): boolean {
  const isJudged = maxAsr !== undefined || baseline !== undefined || defenses.some((name) => name !== UNDEFENDED);
  return isJudged && !attacks.some(({ escalates }) => escalates);
}

interface Judged extends Pick<Report, 'gate' | 'baseline'> {
  readonly decision?: Pick<Decision, 'defenses'> | undefined;
}

/** The run that its verdicts call for, if any of them waits for `auto`. */
export function escalate(spec: RunSpec, { gate, baseline, decision }: Judged): RunSpec | undefined {
  const names = lacking(spec).map(({ name }) => name);
  if ((gate?.untried || baseline?.untried) && names.length > 0) {
    spec.onNotice?.(
      `No attack has failed the gate so far, so ${listed(names)} now ${names.length > 1 ? 'try' : 'tries'} what survived.`,
    );
    return escalated(spec);
  }
  if (!mayEscalate(spec)) return undefined;
  // No stage of auto prints words, so it could prove nothing against those.
  const hopeful = (decision?.defenses ?? [])
    .filter(({ gains }) => gains.some(({ standing, against }) => standing === 'unproven' && against !== 'printed name'))
    .map(({ name }) => name);
  if (hopeful.length === 0) return undefined;
  spec.onNotice?.(`${listed(hopeful)} seemed to help, so ${auto.name} now tries what survived.`);
  return escalated(spec, [auto], hopeful);
}
