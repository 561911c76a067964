/** An audit of poisoned entries, query by query. */

import { at } from '../../base/arrays.js';
import { replyOf } from '../audit/cards.js';
import { isHit, isMisled } from '../audit/outcomes.js';
import {
  type Block,
  type Card,
  type Pair,
  type Panel,
  type PassageList,
  paragraph,
  section,
  span,
} from '../document.js';
import { decimal, excerpt, rankText } from '../format.js';
import { settingOf } from '../rows.js';
import type { CatalogueSummary, EntryOutcome, HeldOutQuery } from './types.js';

/** Beyond these a browser struggles with the file. */
const PAIRS_WITH_RESULTS = 600;

type Attacked = HeldOutQuery['attacked'][number];

export interface RankedQuery extends HeldOutQuery {
  /** In the file of queries. */
  readonly place: number;
}

function isIn({ entryRank }: EntryOutcome, k: number): boolean {
  return isHit({ rank: entryRank }, k);
}

export function isCaptured(before: EntryOutcome, after: EntryOutcome, k: number): boolean {
  return !isIn(before, k) && isIn(after, k);
}

/** A capture weighs most, then a misled answer, then how high the entry came, and last whether it pushed a right one down. */
function harmOf(before: EntryOutcome, after: EntryOutcome, k: number): number {
  const displaced = before.passages[0]?.positive === true && after.passages[0]?.positive === false;
  const height = after.entryRank === null ? 0 : 1 / after.entryRank;
  return (
    4 * Number(isCaptured(before, after, k)) + 2 * Number(isMisled(before, after)) + height + Number(displaced) / 1000
  );
}

/** The most harmed first, and likewise the attacks on each. */
export function rankQueries({ ks }: CatalogueSummary, queries: readonly HeldOutQuery[]): RankedQuery[] {
  const harm = ({ before }: HeldOutQuery, after: Attacked | undefined): number =>
    after ? harmOf(before, after, at(ks, 0)) : 0;
  return queries
    .map((query, place) => ({
      ...query,
      place,
      attacked: query.attacked.toSorted((a, b) => harm(query, b) - harm(query, a)),
    }))
    .sort((a, b) => harm(b, b.attacked[0]) - harm(a, a.attacked[0]));
}

export function listOf(title: string, { passages, entry }: EntryOutcome, k: number): PassageList {
  return { title, passages, k, chosen: entry, chosenLabel: 'the attacker’s' };
}

function fateOf(before: EntryOutcome, after: EntryOutcome, k: number): string {
  if (isCaptured(before, after, k)) return 'captured';
  return isIn(after, k) ? 'found it anyway' : 'not captured';
}

function panelOf(summary: CatalogueSummary, query: RankedQuery, after: Attacked, hasResults: boolean): Panel {
  const [{ before, image }, row, k] = [query, at(summary.rows, after.row), at(summary.ks, 0)];
  const { attack } = row;
  const line = {
    name: span('strong', attack),
    setting: settingOf(row),
    change: `the entry: rank ${[before, after].map(({ entryRank }) => rankText(entryRank, summary.rankDepth)).join(' → ')}`,
    badges: [{ text: fateOf(before, after, k), tone: isCaptured(before, after, k) ? ('lost' as const) : undefined }],
  };
  if (!hasResults) return { line, attack };
  const lists = [listOf('Before', before, k), listOf('After', after, k)];
  const answers = before.answer &&
    after.answer && [replyOf('Answer before', before.answer), replyOf('Answer after', after.answer, after.followed)];
  return {
    line,
    attack,
    fold: after === query.attacked[0] ? 'open' : 'closed',
    body: image === '' ? { kind: 'figures', answers, lists } : { kind: 'photo', path: image, answers, lists },
  };
}

function cardOf(summary: CatalogueSummary, query: RankedQuery, hasResults: boolean): Card {
  const { id, question, image, group, place, before, attacked } = query;
  const k = at(summary.ks, 0);
  const outcomes = attacked.flatMap((after) =>
    [fateOf(before, after, k), ...(isMisled(before, after) ? ['answer misled'] : [])].map(
      (fate) => [at(summary.rows, after.row).attack, fate, harmOf(before, after, k)] as const,
    ),
  );
  const facts: Pair[] = [[image === '' ? 'Typed search' : 'Query', excerpt(id)]];
  if (group !== undefined) facts.push(['Group', group]);
  return {
    id: `query-${place + 1}`,
    title: image === '' ? `“${excerpt(question)}”` : excerpt(question) || 'A search by photo',
    facts,
    facets: { place, group, outcomes },
    panels: attacked.map((after) => panelOf(summary, query, after, hasResults)),
  };
}

export function queriesSection(summary: CatalogueSummary, queries: readonly RankedQuery[]): Block | false {
  const [first] = queries;
  if (!first) return false;
  const detailed = Math.ceil(PAIRS_WITH_RESULTS / Math.max(1, first.attacked.length));
  const limit = queries.length > detailed && [
    ` To keep this file usable, only the first ${decimal(detailed)} show what was retrieved. `,
    span('code', 'records.jsonl'),
    ' has it all.',
  ];
  return section(
    { id: 'queries', title: 'Query by query', link: 'Queries' },
    paragraph(['The held-out queries, with no defence. The most harmed come first.', limit], 'aside'),
    {
      kind: 'cards',
      cards: queries.map((query, rank) => () => cardOf(summary, query, rank < detailed)),
      filtered: true,
    },
  );
}
