/** What to do after an audit of queries. */

import { changeOf } from '../../attacks/bounds.js';
import { at } from '../../base/arrays.js';
import { shownHarms } from '../floors.js';
import { listed, milliseconds, percent, wholePercent } from '../format.js';
import { certified, recall } from '../measures.js';
import { isAttempt, isControl, metricOf, undefended } from '../rows.js';
import {
  type Advice,
  again,
  CONFIG_FLAG,
  gateBehind,
  measuring,
  type Step,
  strongerAttack,
  timeAdded,
  withNoHarm,
} from '../step.js';
import type { Summary } from '../types.js';
import { certificatesOf, certifiedK } from './certificates.js';
import type { Standing } from './defenses.js';
import { type Gain, isWorthAdding, isWorthIt, type RankedDefense } from './ranking.js';

const CONTAIN = 'limit who can supply images, and check an answer another way before acting on it';

function unharmed(summary: Summary): Advice {
  const { rows, surrogate, target } = summary;
  const isPrinted = rows.filter(isAttempt).every((row) => row.textArea || isControl(summary, row));
  const harder = isPrinted ? 'add auto to --attack' : `more queries, ${strongerAttack(summary)} or a larger --epsilon`;
  return withNoHarm(
    summary,
    isPrinted ? undefined : surrogate,
    `Try harder before you rely on this: ${harder}.`,
    `Do not rely on this. Audit with ${target === undefined ? 'no --surrogate' : 'a --surrogate as close to the service’s own model as you can get'}, to see what a better-informed attacker does.`,
  );
}

function withNoDefense({ preprocess, target }: Summary): string {
  const path = preprocess || target ? '' : 'Describe what your server does to uploads with --preprocess. ';
  return `${path}Meanwhile, ${CONTAIN}.`;
}

/** The defence that best stands against one kind of attack in this way. */
function bestOf(
  ranked: readonly RankedDefense[],
  kind: Gain['against'],
  suits: (gain: Gain, defense: RankedDefense) => boolean,
): string | undefined {
  return ranked
    .flatMap((defense) =>
      defense.gains
        .filter((gain) => gain.against === kind && suits(gain, defense))
        .map(({ gain }) => ({ defense, gain })),
    )
    .sort((a, b) => (b.gain ?? 0) - (a.gain ?? 0))[0]?.defense.name;
}

/** For a kind of attack against which no defence is worth adding yet. */
function nextStep(ranked: readonly RankedDefense[], kind: Gain['against']): string[] {
  const standing = (...wanted: Standing[]): string | undefined =>
    bestOf(ranked, kind, (gain) => wanted.includes(gain.standing));
  const [untried, unsure] = [standing('no-aware'), standing('unsure')];
  const [faulty, partial] = [standing('failed', 'aware-weaker'), standing('unaware-only')];
  const unproven = standing('unproven');
  if (unproven && kind === 'printed name') return [`Try ${unproven} on words in other styles before you rely on it.`];
  if (unproven) return [`Attack ${unproven} with auto, and more --effort, before you rely on it.`];
  if (untried) return [`Run an aware attack on ${untried} before you rely on it.`];
  if (unsure) return [`Audit more queries, to tell whether ${unsure} helps against a ${kind}.`];
  if (faulty) return [`Attack ${faulty} again with more --steps before you rely on it.`];
  return partial ? [`${partial} holds back a ${kind} only until the attacker learns of it.`] : [];
}

/** Where masking is proved to win back more than it costs: the command, with its gain and cost. */
function withMasking(summary: Summary): Advice | undefined {
  const bare = undefended(summary);
  const patches = bare.rows.filter((row) => isAttempt(row) && row.patchSize !== undefined);
  const options = certificatesOf(summary).flatMap((each) => {
    const k = certifiedK(each, summary.ks);
    const left = patches.flatMap((row) => metricOf(row, recall(k)).value ?? []);
    if (left.length === 0 || patches.some(({ patchSize = 0 }) => patchSize > each.patchSize)) return [];
    const [before = 0, after = 0] = [at(bare.rows, 0), each.clean].map((row) => metricOf(row, recall(k)).value ?? 0);
    const [proved, attacked] = [metricOf(each.clean, certified(k)).value ?? 0, Math.min(...left)];
    const worth = proved - attacked - Math.max(0, before - after);
    const clean = before === after ? `stays at ${percent(after)}` : `goes from ${percent(before)} to ${percent(after)}`;
    const first = `Against a patch, search with "ragproof search --masking ${each.patchSize}", or index.search({ masking: ${each.patchSize} }). On these queries, ${recall(k).title} is then at least ${percent(proved)} under any one patch of that size, where the attack left ${percent(attacked)}. On clean images it ${clean}, and a search takes ${milliseconds(each.milliseconds)} more.`;
    const step = {
      text: 'Search with masking, which proves some results safe from any one patch of this size.',
      command: `ragproof search ${CONFIG_FLAG} -k ${k} --masking ${each.patchSize} --image YOUR-PHOTO`,
      gain: `At least ${wholePercent(proved)} of these searches find the right result under any one patch, where the attack left ${wholePercent(attacked)}.`,
      cost: `With no attack, the share that find it ${clean}. ${timeAdded(each.milliseconds, 'search')}`,
    };
    return worth > 0 ? [{ worth, advice: { first, step } }] : [];
  });
  return options.sort((a, b) => b.worth - a.worth)[0]?.advice;
}

function withoutMasking({ target }: Summary): string {
  const audit = target === undefined ? 'audit' : 'audit the service’s index';
  return `Against a patch, ${audit} with --defense masking. It proves which hits no one patch can take, for three times the work of a search.`;
}

const NOTHING_CHEAP =
  'Against faint noise on a query, nothing cheap is known to hold. Compare retrievers by --metric margin, and try a robust checkpoint such as FARE, which --retriever loads from OpenCLIP’s layout.';

/** `settled` is a kind of attack that has its advice already. */
function withDefenses(ranked: readonly RankedDefense[], { surrogate }: Summary, settled?: Gain['against']): string {
  const kinds = at(ranked, 0)
    .gains.map(({ against }) => against)
    .filter((kind) => kind !== settled);
  if (settled && kinds.length === 0) return '';
  const picks = kinds.map((kind) => ({ kind, name: bestOf(ranked, kind, isWorthIt) }));
  const open = picks.filter(({ name }) => name === undefined).map(({ kind }) => kind);
  const names = [...new Set(picks.flatMap(({ name }) => name ?? []))];
  const against = (name: string): string =>
    listed(picks.filter((pick) => pick.name === name).map(({ kind }) => `a ${kind}`));
  const isPartial = picks.some(({ kind, name }) =>
    ranked.some((each) => each.name === name && each.gains.some((gain) => gain.against === kind && gain.stillHarmed)),
  );
  const adding = `Add ${listed(names.map((name) => `${name} against ${against(name)}`))}${isPartial ? ', though that helps only in part' : ''}.`;
  const rest = names.length > 0 || settled ? ` against a ${open.join()}` : '';
  return [
    ...(names.length > 0 ? [adding] : []),
    ...(names.length > 1 ? ['They were measured apart, not together.'] : []),
    ...(names.length > 0 && surrogate !== undefined ? ['That is shown against transfer only.'] : []),
    ...(names.length === 0 || open.length > 0
      ? [`No defence here is shown to be worth its cost${rest}, so ${CONTAIN}.`]
      : []),
    ...new Set(open.flatMap((kind) => nextStep(ranked, kind))),
  ].join(' ');
}

/** What the best of the defences gained and cost. */
function measuredOf(defense: RankedDefense): Pick<Step, 'gain' | 'cost'> {
  const { name, gains, cleanCost } = defense;
  const known = gains.flatMap(({ gain }) => gain ?? []);
  const won = `${name} won back ${wholePercent(Math.max(0, ...known))} of all searches from an attacker who knew of it.`;
  return {
    gain: known.length > 0 ? won : `None is shown for ${name}.`,
    cost: `With no attack, it loses ${wholePercent(Math.max(0, cleanCost ?? 0))} of searches. ${timeAdded(defense.milliseconds, 'upload')}`,
  };
}

/** Where masking is not the answer. */
function stepOf(summary: Summary, [best]: readonly RankedDefense[], isPatchOpen: boolean): Step {
  if (best && isWorthAdding(best)) {
    const text = `Put the defence ${best.name} before the retriever, and keep it under a gate.`;
    const behind = summary.rows.filter(({ defense }) => defense === best.name);
    const highs = behind.map((row) => metricOf(row, recall(at(summary.ks, 0))).asrHigh);
    return { text, command: gateBehind(best.name, highs), ...measuredOf(best) };
  }
  if (isPatchOpen && certificatesOf(summary).length === 0 && summary.target === undefined)
    return measuring(summary, 'Try masking, a search that can prove a result safe from any one patch.', 'masking');
  if (!best)
    return measuring(
      summary,
      `No cheap filter is known to stop this, so ${CONTAIN}. Test any filter before you trust it.`,
      'jpeg',
    );
  const text = `No defence that was tried is shown to be worth its cost, so ${CONTAIN}.`;
  return { text, ...measuredOf(best) };
}

export function adviceOf(summary: Summary, ranked: readonly RankedDefense[]): Advice {
  const bare = undefended(summary);
  const clean = metricOf(at(bare.rows, 0), recall(at(bare.ks, 0)));
  if (clean.value === 0) return again('Mend the labels or the retriever, and audit again.', '--out again');
  const harms = shownHarms(bare);
  if (harms.length === 0) return unharmed(bare);
  if (ranked.length === 0 && harms.every(({ row }) => row.textArea)) {
    const text = `Look for printed names on uploads, as with OCR, ${CONTAIN}.`;
    return { first: text, step: { text } };
  }
  const isOpen = (kind: Gain['against']): boolean =>
    harms.some(({ row }) => changeOf(row) === kind) && bestOf(ranked, kind, isWorthIt) === undefined;
  const masking = withMasking(summary);
  const sentences = [
    masking?.first,
    isOpen('patch') && certificatesOf(summary).length === 0 && withoutMasking(summary),
    ranked.length > 0 && withDefenses(ranked, summary, masking ? 'patch' : undefined),
    isOpen('faint change') && NOTHING_CHEAP,
    ranked.length === 0 && (isOpen('faint change') ? withNoDefense(summary) : `Until then, ${CONTAIN}.`),
  ];
  return {
    first: sentences.filter(Boolean).join(' '),
    step: masking?.step ?? stepOf(summary, ranked, isOpen('patch')),
  };
}
