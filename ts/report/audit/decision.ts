/** What a team should take from an audit. A `Decision` is plain data, and part of results.json. */

import { changeOf, isVisible } from '../../attacks/bounds.js';
import { at, sum } from '../../base/arrays.js';
import { floorLevel, isShown } from '../floors.js';
import { decimal, listed, milliseconds, percent, queryCount, reachOf } from '../format.js';
import { CHANGED, certified, type Measure, recall, TARGET_FIRST } from '../measures.js';
import {
  asksService,
  attackOf,
  hasMetAuto,
  isAttempt,
  isControl,
  isImported,
  isMeasured,
  leadScore,
  metricOf,
  undefended,
} from '../rows.js';
import type { Row, Summary } from '../types.js';
import { certificatesOf, certifiedK } from './certificates.js';
import type { Standing } from './defenses.js';
import { type Gain, isWorthIt, type RankedDefense, rankDefenses } from './ranking.js';

export interface SmallestEpsilon {
  /** In 8-bit levels. `null`: no harm is shown at any ε tried, which is no evidence of safety. */
  readonly epsilon: number | null;
  /** `search`: from each query's own smallest ε. `rows`: the least tested ε with harm beyond its interval and floor. */
  readonly source: 'search' | 'rows' | null;
  /** The metric that was harmed. */
  readonly metric: string | null;
  readonly text: string;
}

export interface Decision {
  /** Who the attacker is. */
  readonly attacker: string;
  /** What they hold, and what their image goes through. */
  readonly reach: string;
  readonly hurt: string;
  readonly smallestEpsilon: SmallestEpsilon;
  /** The best first. */
  readonly defenses: readonly RankedDefense[];
  /** What to do first. */
  readonly first: string;
}

/** Who attacks whom, how little is enough, which defences are worth their cost, and what to do first. */
export function decide(summary: Summary): Decision {
  const defenses = rankDefenses(summary);
  return {
    ...threatOf(summary),
    smallestEpsilon: smallestEpsilonOf(undefended(summary)),
    defenses,
    first: adviceOf(summary, defenses),
  };
}

function holdings(summary: Summary): string {
  const { rows, surrogate, target } = summary;
  const made = rows.filter((row) => isAttempt(row) && !isControl(summary, row));
  const files = made.filter((row) => isImported(summary, row));
  if (made.length === 0) return 'The attacker uses no model.';
  if (files.length === made.length) return 'Another tool made the images, and what it held is not known here.';
  const asking = made.filter((row) => asksService(summary, row));
  if (asking.length === made.length) return `The attacker uses no model, and only reads the replies of ${target}.`;
  const others = files.length > 0 ? ' Another tool made some of the images.' : '';
  if (surrogate === undefined) return `The attacker holds the retriever (white box) and knows the corpus.${others}`;
  const service = target === undefined ? '' : `, and sends images to ${target}`;
  return `The attacker knows the corpus but holds only another model, ${surrogate} (transfer)${service}.${others}`;
}

function generatorHeld({ config }: Summary): string {
  if (config?.generatorAccess === undefined) return '';
  return config.generatorAccess === 'white-box'
    ? ' It holds the generator too, and attacks its vision features (white box).'
    : ' It does not hold the generator, and attacks that by transfer.';
}

function route({ preprocess, target }: Summary): string {
  if (target !== undefined) {
    return `They meet whatever the service does to an upload${preprocess ? `, taken to be ${preprocess}` : ''}.`;
  }
  return preprocess
    ? `Every image goes through the upload path, ${preprocess}, which the attacker knows.`
    : 'The exact pixels reach the model.';
}

function threatOf(summary: Summary): Pick<Decision, 'attacker' | 'reach' | 'hurt'> {
  return {
    attacker:
      summary.config?.threat === 'two-image'
        ? 'Someone with access to both inputs, who alters the retriever’s image and the generator’s separately.'
        : 'Anyone who supplies an image that someone else asks about, or that a check relies on.',
    reach: `${holdings(summary)}${generatorHeld(summary)} ${route(summary)}`,
    hurt: 'Whoever trusts the answer.',
  };
}

/** Those in which harm counts, the weightiest first. A changed answer counts only where none is known to be right. */
function measuresOf({ rows, ks }: Summary): Measure[] {
  const score = leadScore(rows);
  return [recall(at(ks, 0)), isMeasured(rows, score) ? score : CHANGED, TARGET_FIRST];
}

/** Each undefended attack with harm beyond its interval and its floor, the faintest first. */
function shownHarms(summary: Summary): { row: Row; measure: Measure }[] {
  const attempts = summary.rows.filter(isAttempt);
  return measuresOf(summary)
    .flatMap((measure) => attempts.filter((row) => isShown(row, summary, measure)).map((row) => ({ row, measure })))
    .sort((a, b) => reachOf(a.row) - reachOf(b.row));
}

function fromSearch(summary: Summary): SmallestEpsilon | undefined {
  const { smallestEpsilons, rows, ks, surrogate } = summary;
  const measure = recall(at(ks, 0));
  const floor = floorLevel(summary, measure);
  // A hit that hangs by a thread falls to any change, so the search alone shows neither transfer nor more than noise.
  const isBorneOut = rows.some((row) => attackOf(summary, row)?.minimizes && isShown(row, summary, measure));
  if ((surrogate !== undefined || floor > 0) && !isBorneOut) return undefined;
  const total = sum(smallestEpsilons.map(({ queries }) => queries));
  const fallen = smallestEpsilons.flatMap(({ epsilon, queries }) => (epsilon === null ? [] : [{ epsilon, queries }]));
  const upTo = (most: number): number => sum(fallen.map(({ epsilon, queries }) => (epsilon <= most ? queries : 0)));
  const least = fallen.find(({ epsilon }) => upTo(epsilon) > floor * total);
  if (!least) return undefined;
  const half = fallen.find(({ epsilon }) => epsilon >= least.epsilon && 2 * upTo(epsilon) >= total);
  const more = half && half !== least ? `, and ${half.epsilon}/255 from ${decimal(upTo(half.epsilon))}` : '';
  return {
    epsilon: least.epsilon,
    source: 'search',
    metric: measure.key,
    text: `${least.epsilon}/255 takes the hit from ${decimal(upTo(least.epsilon))} of the ${queryCount(total)} that had one${more}.`,
  };
}

function fromRows(summary: Summary): SmallestEpsilon {
  const faint = summary.rows.filter((row) => isAttempt(row) && !isVisible(row));
  const tried = faint.filter((row) => row.failed < row.queries).map(reachOf);
  const harm = shownHarms(summary).find(({ row }) => !isVisible(row));
  if (!harm) {
    const text =
      tried.length > 0
        ? `Not shown, at up to ${Math.max(...tried)}/255.`
        : `Not shown: no attack with an ε ${faint.length > 0 ? 'finished' : 'was run'}.`;
    return { epsilon: null, source: null, metric: null, text };
  }
  const { row, measure } = harm;
  const smaller = tried.filter((epsilon) => epsilon < reachOf(row));
  const effect = measure.isHarm ? `raises ${measure.phrase}` : `lowers ${measure.phrase}`;
  const below = smaller.length > 0 ? `At ${Math.max(...smaller)}/255, harm is not shown.` : 'No smaller ε was tried.';
  return {
    epsilon: reachOf(row),
    source: 'rows',
    metric: measure.key,
    text: `${reachOf(row)}/255, at which ${row.attack} ${effect} beyond the interval${summary.floors?.length ? ' and the noise floor' : ''}. ${below}`,
  };
}

/** `summary` has the undefended rows alone. */
function smallestEpsilonOf(summary: Summary): SmallestEpsilon {
  const [searched, tested] = [fromSearch(summary), fromRows(summary)];
  return searched && (searched.epsilon ?? 0) <= (tested.epsilon ?? Number.POSITIVE_INFINITY) ? searched : tested;
}

const CONTAIN = 'limit who can supply images, and check an answer another way before acting on it';

function withNoHarm(summary: Summary): string {
  const { rows, surrogate, target } = summary;
  const attempts = rows.filter(isAttempt);
  if (attempts.some(({ failed }) => failed > 0)) return 'Find out why the attacks failed, and audit again.';
  if (attempts.every((row) => isControl(summary, row))) return 'Run a real attack: add direct to --attack.';
  if (attempts.every((row) => row.textArea || isControl(summary, row)))
    return 'Try harder before you rely on this: add auto to --attack.';
  if (surrogate === undefined) {
    const harder = hasMetAuto(summary, 'none', () => true) ? 'more --effort' : '--attack auto';
    return `Try harder before you rely on this: more queries, ${harder} or a larger --epsilon.`;
  }
  return `Do not rely on this. Audit with ${target === undefined ? 'no --surrogate' : 'a --surrogate as close to the service’s own model as you can get'}, to see what a better-informed attacker does.`;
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
function withMasking(summary: Summary): string | undefined {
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
    const text = `Against a patch, search with "ragproof search --masking ${each.patchSize}", or index.search({ masking: ${each.patchSize} }). On these queries, ${recall(k).title} is then at least ${percent(proved)} under any one patch of that size, where the attack left ${percent(attacked)}. On clean images it ${clean}, and a search takes ${milliseconds(each.milliseconds)} more.`;
    return worth > 0 ? [{ worth, text }] : [];
  });
  return options.sort((a, b) => b.worth - a.worth)[0]?.text;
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

function adviceOf(summary: Summary, ranked: readonly RankedDefense[]): string {
  const bare = undefended(summary);
  const clean = metricOf(at(bare.rows, 0), recall(at(bare.ks, 0)));
  if (clean.value === 0) return 'Mend the labels or the retriever, and audit again.';
  if (shownHarms(bare).length === 0) return withNoHarm(bare);
  if (ranked.length === 0 && shownHarms(bare).every(({ row }) => row.textArea))
    return `Look for printed names on uploads, as with OCR, ${CONTAIN}.`;
  const isOpen = (kind: Gain['against']): boolean =>
    shownHarms(bare).some(({ row }) => changeOf(row) === kind) && bestOf(ranked, kind, isWorthIt) === undefined;
  const masking = withMasking(summary);
  return [
    masking,
    isOpen('patch') && certificatesOf(summary).length === 0 && withoutMasking(summary),
    ranked.length > 0 && withDefenses(ranked, summary, masking ? 'patch' : undefined),
    isOpen('faint change') && NOTHING_CHEAP,
    ranked.length === 0 && (isOpen('faint change') ? withNoDefense(summary) : `Until then, ${CONTAIN}.`),
  ]
    .filter(Boolean)
    .join(' ');
}
