/** What a team should take from an audit. A `Decision` is plain data, and part of results.json. */

import { isVisible } from '../../attacks/bounds.js';
import { at, sum } from '../../base/arrays.js';
import { floorLevel, isShown, shownHarms } from '../floors.js';
import { decimal, queryCount, reachOf } from '../format.js';
import { recall, TARGET_FIRST } from '../measures.js';
import { asksService, attackOf, isAttempt, isControl, isImported, undefended } from '../rows.js';
import { MISLED_ANSWERS, MISLED_RETRIEVAL, type Standard } from '../standards.js';
import type { Advice } from '../step.js';
import type { Summary } from '../types.js';
import { adviceOf } from './advice.js';
import { type RankedDefense, rankDefenses } from './ranking.js';

export interface SmallestEpsilon {
  /** In 8-bit levels. `null`: no harm is shown at any ε tried, which is no evidence of safety. */
  readonly epsilon: number | null;
  /** `search`: from each query's own smallest ε. `rows`: the least tested ε with harm beyond its interval and floor. */
  readonly source: 'search' | 'rows' | null;
  /** The metric that was harmed. */
  readonly metric: string | null;
  readonly text: string;
}

export interface Decision extends Advice {
  /** Who the attacker is. */
  readonly attacker: string;
  /** What they hold, and what their image goes through. */
  readonly reach: string;
  readonly hurt: string;
  readonly smallestEpsilon: SmallestEpsilon;
  /** The best first. */
  readonly defenses: readonly RankedDefense[];
  /** For each kind of harm that is shown. */
  readonly standards: readonly Standard[];
}

/** Who attacks whom, how little is enough, which defences are worth their cost, and what to do first. */
export function decide(summary: Summary): Decision {
  const defenses = rankDefenses(summary);
  return {
    ...threatOf(summary),
    smallestEpsilon: smallestEpsilonOf(undefended(summary)),
    defenses,
    standards: standardsOf(undefended(summary)),
    ...adviceOf(summary, defenses),
  };
}

function standardsOf(summary: Summary): Standard[] {
  const ofRetrieval = [recall(at(summary.ks, 0)).key, TARGET_FIRST.key];
  const kinds = shownHarms(summary).map(({ measure }) =>
    ofRetrieval.includes(measure.key) ? MISLED_RETRIEVAL : MISLED_ANSWERS,
  );
  return [MISLED_RETRIEVAL, MISLED_ANSWERS].filter((kind) => kinds.includes(kind));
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
