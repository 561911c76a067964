/** What to do first. */
import { at } from '../../base/arrays.js';
import type { Standing } from '../defenses/judge.js';
import { listed } from '../format.js';
import { isAttempt, isControl, metricOf, recall, undefended } from '../rows.js';
import type { Summary } from '../types.js';
import { isWorthIt } from './ranking.js';
import { shownHarms } from './smallest.js';
import type { Gain, RankedDefense } from './types.js';

const CONTAIN = 'limit who can supply images, and check an answer another way before acting on it';

function withNoHarm(summary: Summary): string {
  const { rows, surrogate, target } = summary;
  const attempts = rows.filter(isAttempt);
  if (attempts.some(({ failed }) => failed > 0)) return 'Find out why the attacks failed, and audit again.';
  if (attempts.every((row) => isControl(summary, row))) return 'Run a real attack: add direct to --attack.';
  if (surrogate === undefined)
    return 'Try harder before you rely on this: more queries, more --steps or a larger --epsilon.';
  return `Do not rely on this. Audit with ${target === undefined ? 'no --surrogate' : 'a --surrogate as close to the service’s own model as you can get'}, to see what a better-informed attacker does.`;
}

function withNoDefense({ preprocess, target }: Summary): string {
  const path =
    preprocess || target ? 'Measure' : 'Describe what your server does to uploads with --preprocess, and measure';
  return `${path} some defences, as with --defense jpeg,rescale,drift. Until one holds, ${CONTAIN}.`;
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
  if (untried) return [`Run an aware attack on ${untried} before you rely on it.`];
  if (unsure) return [`Audit more queries, to tell whether ${unsure} helps against a ${kind}.`];
  if (faulty) return [`Attack ${faulty} again with more --steps before you rely on it.`];
  return partial ? [`${partial} holds back a ${kind} only until the attacker learns of it.`] : [];
}

function withDefenses(ranked: readonly RankedDefense[], { surrogate }: Summary): string {
  const kinds = at(ranked, 0).gains.map(({ against }) => against);
  const picks = kinds.map((kind) => ({ kind, name: bestOf(ranked, kind, isWorthIt) }));
  const open = picks.filter(({ name }) => name === undefined).map(({ kind }) => kind);
  const names = [...new Set(picks.flatMap(({ name }) => name ?? []))];
  const against = (name: string): string =>
    listed(picks.filter((pick) => pick.name === name).map(({ kind }) => `a ${kind}`));
  const isPartial = picks.some(({ kind, name }) =>
    ranked.some((each) => each.name === name && each.gains.some((gain) => gain.against === kind && gain.stillHarmed)),
  );
  const adding = `Add ${listed(names.map((name) => `${name} against ${against(name)}`))}${isPartial ? ', though that helps only in part' : ''}.`;
  const rest = names.length > 0 ? ` against a ${open.join()}` : '';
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

export function adviceOf(summary: Summary, ranked: readonly RankedDefense[]): string {
  const bare = undefended(summary);
  const clean = metricOf(at(bare.rows, 0), recall(at(bare.ks, 0)));
  if (clean.value === 0) return 'Mend the labels or the retriever, and audit again.';
  if (shownHarms(bare).length === 0) return withNoHarm(bare);
  return ranked.length === 0 ? withNoDefense(summary) : withDefenses(ranked, summary);
}
