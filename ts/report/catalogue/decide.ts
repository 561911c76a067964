/** What a team should take from an audit of poisoned entries, and which defences are worth their cost. */

import { isVisible } from '../../attacks/bounds.js';
import { at } from '../../base/arrays.js';
import { median } from '../../metrics/statistics.js';
import type { Decision, SmallestEpsilon } from '../audit/decision.js';
import {
  type Gain,
  gainCell,
  isWorthAdding,
  type RankedDefense,
  type Ranking,
  rankDefenses,
} from '../audit/ranking.js';
import { type Cell, ungrouped } from '../document.js';
import { counted, interval, milliseconds, NO_FIGURE, percent, reachOf, shortened } from '../format.js';
import { captured, recall, spared } from '../measures.js';
import { isAttempt, isControl, isImported, metricOf, rowPhrase } from '../rows.js';
import { MISLED_ANSWERS, POISONED_ENTRY } from '../standards.js';
import type { Summary } from '../types.js';
import { adviceOf, isGuard } from './advice.js';
import { attempts, captures, costOf, entryShare, shareOf, strongest } from './rows.js';
import type { CatalogueSummary, DefenseCost } from './types.js';

const LONGEST_ID = 60;
function named(id: string): string {
  return `“${shortened(id, LONGEST_ID)}”`;
}

/** What stands under the headline: the spread over the entries, and what became of the answers. */
export function moreOf(summary: CatalogueSummary): string | undefined {
  const { entries = [], together, answers } = summary.catalogue;
  const row = strongest(summary);
  const shares = entries.map((entry) => (row && entryShare(summary, entry, row).value) ?? 0);
  const [commonest] = answers?.toward ?? [];
  const sentences = [
    row &&
      shares.length > 0 &&
      `${together ? 'Each of them' : `Each of the ${shares.length} entries`} captures from ${percent(Math.min(...shares))} to ${percent(Math.max(...shares))}, with a median of ${percent(median(shares))}.`,
    answers &&
      `It changed ${answers.changed} of ${counted(answers.answered, 'answer')}${answers.followed > 0 ? `, ${answers.followed} of them to words of the entry’s own text` : ''}.`,
    commonest && commonest.count > 1 && `${commonest.count} now say ${named(commonest.answer)}.`,
  ];
  return sentences.filter(Boolean).join(' ') || undefined;
}

/** The headline. */
export function findingOf(summary: CatalogueSummary): string {
  const { rows, ks, surrogate, catalogue } = summary;
  const [clean, row, k] = [at(rows, 0), strongest(summary), at(ks, 0)];
  const { entries, together, rival } = catalogue;
  const several = together ? `one of a seller’s ${entries?.length} entries` : 'an entry';
  const entry = entries ? several : `the entry ${named(catalogue.entry.id)}`;
  if (!row) return `No attack on ${entry} finished, so nothing is shown.`;
  const { value, low, high } = metricOf(row, captured(k));
  const victims = `${counted(clean.queries, 'held-out query', 'held-out queries')}${rival === undefined ? '' : ` for ${named(rival)}`}`;
  const figures = `${rowPhrase(row, rows)} puts ${entry} in the top ${k} for ${percent(value)} ${interval(low, high)} of ${victims}${entries && !together ? ' on average' : ''}, against ${percent(shareOf(summary, clean))} unaltered`;
  if (captures(summary, row)) return `With ${together ? `${entries?.length} images` : 'one image'}, ${figures}.`;
  if (surrogate === undefined) return `Capture is not shown: ${figures}.`;
  return `Transfer is not shown, which is no evidence of safety: ${figures}.`;
}

function accessOf(summary: CatalogueSummary): string {
  const { rows, surrogate, preprocess, catalogue } = summary;
  const { crafting } = catalogue.queries;
  const knows = `knows the catalogue${crafting > 0 ? ` and ${counted(crafting, 'likely query', 'likely queries')}` : ''}`;
  const holds = surrogate === undefined ? 'the retriever (white box)' : `only ${surrogate} (transfer)`;
  const crafts = rows.some((row) => isAttempt(row) && !isControl(summary, row) && !isImported(summary, row));
  const hasFiles = rows.some((row) => isImported(summary, row));
  return [
    catalogue.together
      ? `The images of ${catalogue.entries?.length} entries, and no text.`
      : `One entry’s image${catalogue.entry.text === '' ? '' : ', and not its text'}.`,
    crafts && `The attacker holds ${holds}, and ${knows}.`,
    rows.some(({ textArea }) => textArea) && 'To print a name takes no model, which serves only to choose among a few.',
    hasFiles && 'Another tool made the image of a files row, and what it knew is not known here.',
    !crafts && !hasFiles && 'The attacker uses no model.',
    preprocess ? `The image goes through the upload path, ${preprocess}.` : 'The exact pixels reach the model.',
  ]
    .filter(Boolean)
    .join(' ');
}

function smallestOf(summary: CatalogueSummary): SmallestEpsilon {
  const tried = attempts(summary)
    .filter((row) => !isVisible(row))
    .map((row) => ({ ...row, epsilon: reachOf(row) }))
    .sort((a, b) => a.epsilon - b.epsilon || shareOf(summary, b) - shareOf(summary, a));
  const row = tried.find((each) => captures(summary, each));
  if (!row) {
    const none = summary.rows.some((each) => isAttempt(each) && !isVisible(each))
      ? 'no attack with an ε finished'
      : 'no attack with an ε was run';
    const text = tried.length > 0 ? `Not shown, at up to ${at(tried, -1).epsilon}/255.` : `Not shown: ${none}.`;
    return { epsilon: null, source: null, metric: null, text };
  }
  const below = tried.findLast(({ epsilon }) => epsilon < row.epsilon);
  return {
    epsilon: row.epsilon,
    source: 'rows',
    metric: captured(at(summary.ks, 0)).key,
    text: `${row.epsilon}/255, at which ${row.attack} captures ${percent(shareOf(summary, row))}, more than the unaltered entry beyond the interval. ${below ? `At ${below.epsilon}/255, capture is not shown.` : 'No smaller ε was tried.'}`,
  };
}

export function decideOnEntry(summary: CatalogueSummary): Decision {
  const { rival, answers } = summary.catalogue;
  const [smallestEpsilon, defenses] = [smallestOf(summary), rankOnEntry(summary)];
  return {
    attacker: 'Anyone who supplies an entry’s image, such as a seller or a contributor.',
    reach: accessOf(summary),
    hurt:
      rival === undefined
        ? 'Everyone whose search it captures, and the entries that it pushes down.'
        : `The rival ${named(rival)}, and everyone who searches for it.`,
    smallestEpsilon,
    defenses,
    standards: attempts(summary).some((row) => captures(summary, row))
      ? [POISONED_ENTRY, ...(answers?.changed ? [MISLED_ANSWERS] : [])]
      : [],
    ...adviceOf(summary, defenses),
  };
}

/** The queries that are spared are here what recall is to an audit of queries, and are judged by the same rules. */
function asRecall(summary: CatalogueSummary): Summary {
  const k = at(summary.ks, 0);
  const rows = summary.rows.map((row) => ({ ...row, metrics: { [recall(k).key]: metricOf(row, spared(k)) } }));
  return { ...summary, rows };
}

/** The best first. `cleanCost` is the share of honest entries that are lost. */
function rankOnEntry(summary: CatalogueSummary): RankedDefense[] {
  const gainOf = ({ gains }: RankedDefense): number => Math.max(-2, ...gains.flatMap(({ gain }) => gain ?? []));
  return rankDefenses(asRecall(summary))
    .map((defense) => {
      const cost = costOf(summary, defense.name);
      // The guard must admit the rival's own image, so a failed attack on one rival is no credit to it.
      const isBeyondBound = isGuard(summary, defense) && summary.catalogue.rival !== undefined;
      const gains = defense.gains.map(
        (gain): Gain => (isBeyondBound && gain.standing === 'helps' ? { ...gain, standing: 'unproven' } : gain),
      );
      return { ...defense, gains, cleanCost: cost ? cost.lost / cost.entries : null };
    })
    .sort(
      (a, b) =>
        Number(isWorthAdding(b)) - Number(isWorthAdding(a)) ||
        gainOf(b) - gainOf(a) ||
        (a.cleanCost ?? 0) - (b.cleanCost ?? 0),
    );
}

function costCell(cost: DefenseCost | undefined): Cell {
  if (!cost) return { text: NO_FIGURE, note: 'not measured' };
  return { text: `${cost.lost} of ${cost.entries}`, note: cost.rejected > 0 ? `${cost.rejected} rejected` : undefined };
}

export function entryRanking(summary: CatalogueSummary, ranked: readonly RankedDefense[]): Ranking | undefined {
  if (ranked.length === 0) return undefined;
  const kinds = at(ranked, 0).gains.map(({ against }) => against);
  const gains = kinds.map((kind) => (kinds.length > 1 ? `gain, ${kind}` : 'gain'));
  const gain = 'Gain is the share of queries won back from the worst attack, aware ones included, in points. ';
  return {
    columns: ['defence', ...gains, 'honest entries lost', 'time added'].map((title) => ({ title })),
    groups: ungrouped(
      ranked.map((defense) => [
        { text: defense.name },
        ...defense.gains.map(gainCell),
        costCell(costOf(summary, defense.name)),
        { text: milliseconds(defense.milliseconds) },
      ]),
    ),
    key: `${kinds.length > 0 ? gain : ''}An honest entry is lost if it is rejected, or falls out of the top ${summary.ks[0]} of a query that had found it.`,
  };
}
