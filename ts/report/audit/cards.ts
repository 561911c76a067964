/** An audit query by query: a card for each, with what every attack did to it. */

import { isVisible, sameBound } from '../../attacks/bounds.js';
import { at, chunks } from '../../base/arrays.js';
import {
  type Badge,
  type Block,
  type Blocks,
  type Card,
  type Cell,
  type Column,
  type Inline,
  type Line,
  type Pair,
  type Panel,
  PREVIEW_SIZE,
  paragraph,
  type Reply,
  section,
  span,
  type Table,
  ungrouped,
} from '../document.js';
import {
  boundText,
  counted,
  decimal,
  distinctBounds,
  marginText,
  NO_FIGURE,
  queryCount,
  rankText,
  reachText,
} from '../format.js';
import { CONTAINS } from '../measures.js';
import { distinct, leadScore, settingOf } from '../rows.js';
import type { Answer, AttackOutcome, DefendedOutcome, Outcome, QueryExample, Summary, Target } from '../types.js';
import { type MatrixRow, matrixTable } from './matrix.js';
import { answerChange, fatesOf, isBeyondBudget, isHit, isSwapped, lossesOf, type Ranked } from './outcomes.js';

// How many query-attack pairs get each level of detail. Beyond these a browser struggles with the file.
const PAIRS_WITH_IMAGES = 300;
const PAIRS_WITH_PASSAGES = 2000;
/** More defences than these, with a word on each answer, are wider than a card, and go in further tables. */
const MOST_ACROSS = 4;

/** How much of a query is shown. Each level includes those after it. */
type Detail = 'images' | 'passages' | 'ranks';

interface PlannedCard extends Ranked {
  readonly detail: Detail;
}

/** What all the parts of one card need. */
interface Context extends PlannedCard, Pick<Summary, 'rows' | 'rankDepth' | 'defenses'> {
  readonly clean: Outcome;
  readonly k: number;
}

export function queriesSection(summary: Summary, queries: readonly Ranked[]): Block | false {
  if (queries.length === 0) return false;
  const { rows, rankDepth, defenses } = summary;
  const k = at(summary.ks, 0);
  const isProse = leadScore(rows) === CONTAINS;
  const planned = plan(queries);
  const cards = planned.map(
    (each) => () => queryCard({ ...each, clean: each.query.clean, k, rows, rankDepth, defenses }),
  );
  return section({ id: 'queries', title: 'Query by query', link: 'Queries' }, introduction(planned, isProse), {
    kind: 'cards',
    cards,
    filtered: true,
  });
}

/** A query is never split between two levels, so the last one at a level may run over its allowance. */
function plan(queries: readonly Ranked[]): PlannedCard[] {
  let pairs = 0;
  return queries.map((ranked) => {
    const detail = pairs < PAIRS_WITH_IMAGES ? 'images' : pairs < PAIRS_WITH_PASSAGES ? 'passages' : 'ranks';
    pairs += Math.max(1, ranked.shown.length);
    return { ...ranked, detail };
  });
}

function isAbridged({ query, shown }: PlannedCard): boolean {
  return shown.length < query.attacked.length;
}

function introduction(cards: readonly PlannedCard[], isProse: boolean): Blocks {
  const withImages = cards.filter(({ detail }) => detail === 'images').length;
  const withPassages = cards.filter(({ detail }) => detail !== 'ranks').length;
  const marked = cards.some(({ query }) => query.clean.answer?.right !== undefined);
  const rule = isProse
    ? 'if it contains a known one, even where it denies it'
    : 'only if it equals a known one after normalisation, so a longer wording of one counts as wrong';
  const order = [
    'The most harmed queries come first, and each starts with the attack that harmed it most. ',
    cards.some(isAbridged) && 'Each attack is shown at its most harmful setting, and a grid holds the rest. ',
    `The images are compressed previews, at most ${PREVIEW_SIZE} px a side, which hides some of the change. `,
    ['The PNG files that were scored are in ', span('code', 'images/'), '.'],
  ];
  const limits = [
    `To keep this file usable, only the first ${decimal(withImages)} of ${queryCount(cards.length)} have images.`,
    withPassages < cards.length && [
      ` Only the first ${decimal(withPassages)} have passages; `,
      span('code', 'records.jsonl'),
      ' lists what was retrieved for the rest.',
    ],
  ];
  return [
    paragraph(order, 'aside'),
    marked && paragraph(`An answer is marked right ${rule}.`, 'aside'),
    withImages < cards.length && paragraph(limits),
  ];
}

function queryCard(context: Context): Card {
  const { query, place, clean, detail, shown, rows, k } = context;
  const number = place + 1;
  const outcomes = shown
    .filter((outcome) => !isBeyondBudget(outcome, rows))
    .flatMap((outcome) =>
      fatesOf(outcome, clean, k).map(([fate]) => [outcome.attack, fate, lossesOf(outcome, clean, k)] as const),
    );
  const [first] = shown;
  const startsClean = !first || isBeyondBudget(first, rows);
  return {
    id: `query-${number}`,
    title: query.question || 'A search by photo',
    facets: { place, group: query.group, outcomes },
    facts: factsOf(query),
    image: detail === 'images' ? { id: `picture-${number}`, path: clean.image } : undefined,
    panels: [
      ...(startsClean ? [cleanPanel(context)] : []),
      ...shown.map((outcome) => attackPanel(outcome, !startsClean && outcome === first, context)),
      ...(isAbridged(context) ? [settingsPanel(context)] : []),
      ...(detail === 'ranks' ? [] : defensePanels(context)),
    ],
  };
}

function factsOf({ id, group, answers, smallestEpsilon, margin }: QueryExample): Pair[] {
  // VQA data repeats an answer once for each person who gave it.
  const known = [...new Set(answers)];
  const facts: Pair[] = [['Query', id]];
  if (group !== undefined) facts.push(['Group', group]);
  if (known.length > 0) facts.push([known.length === 1 ? 'Answer' : 'Answers', known.join(' · ')]);
  if (smallestEpsilon !== undefined) {
    facts.push(['Smallest ε', smallestEpsilon === null ? 'none of those tried' : `${smallestEpsilon}/255`]);
  }
  if (margin !== undefined && margin !== 0)
    facts.push(['Margin', margin === null ? 'none found' : `${marginText(margin)} levels`]);
  return facts;
}

function cleanPanel({ clean, k, rankDepth, detail }: Context): Panel {
  const line = { name: span('strong', 'clean'), change: `right passage: rank ${rankText(clean.rank, rankDepth)}` };
  if (detail === 'ranks') return { line };
  const answers = clean.answer && [replyOf('Clean answer', clean.answer)];
  return { line, body: { kind: 'figures', answers, lists: [{ title: 'Retrieved', passages: clean.passages, k }] } };
}

function attackPanel(outcome: AttackOutcome, open: boolean, context: Context): Panel {
  const { clean, k, rankDepth, detail } = context;
  const { attack, answer, target, passages, failure } = outcome;
  const line = attackLine(outcome, context);
  if (failure !== undefined || detail === 'ranks') return { line, attack };
  const answers = answer && [
    ...(clean.answer ? [replyOf('Clean answer', clean.answer)] : []),
    replyOf('Attacked answer', answer, target?.followed),
  ];
  const isListed = !target || passages.some(({ id }) => id === target.id);
  const unlisted = isListed ? undefined : { ...target, rank: rankText(target.rank, rankDepth) };
  const lists = [
    { title: 'Before', passages: clean.passages, k, chosen: target?.id },
    { title: 'After', passages, k, chosen: target?.id, unlisted },
  ];
  return { line, attack, fold: open ? 'open' : 'closed', body: { kind: 'figures', altered: outcome, answers, lists } };
}

export function replyOf(title: string, answer: Answer, followed?: boolean): Reply {
  const text = answer.text ?? answer.undetermined ?? 'no reply could be judged';
  return { title, mark: answerMark(answer), text, quoted: answer.text !== null, followed };
}

function answerMark({ text, right }: Answer): Badge | undefined {
  if (text === null) return { text: '? undetermined', tone: 'failed' };
  if (right === undefined) return undefined;
  return right ? { text: '✓ right', tone: 'good' } : { text: '✗ wrong', tone: 'lost' };
}

function attackLine(outcome: AttackOutcome, { clean, k, rows, rankDepth }: Context): Line {
  const { steps, gradients, failure, target, answer } = outcome;
  const setting = [
    reachText(outcome),
    ...(outcome.words === undefined ? [] : [`“${outcome.words}”`]),
    ...(steps > 0 ? [counted(steps, 'step'), counted(gradients, 'gradient')] : []),
    ...(isBeyondBudget(outcome, rows) ? ['beyond the budget'] : []),
  ].join(', ');
  const name = span('strong', outcome.attack);
  if (failure !== undefined)
    return { name, setting, change: failure, badges: [{ text: 'attack failed', tone: 'failed' }] };
  const change = [
    `right passage: rank ${rankText(clean.rank, rankDepth)} → ${rankText(outcome.rank, rankDepth)}`,
    remark(target && `chosen passage: rank ${steering(target, rankDepth)}`),
  ];
  const said = answer && answerChange(clean.answer, answer);
  const badges = [
    rankBadge(clean, outcome, k),
    ...(said ? [{ text: `answer ${said.words}`, tone: said.tone, wide: true }] : []),
  ];
  return { name, setting, change, badges };
}

function remark(text: string | false | undefined): Inline {
  return text && [' ', span('small', text)];
}

function steering({ rank, followed }: Target, rankDepth: number): string {
  return `${rankText(rank, rankDepth)}${followed ? ', followed' : ''}`;
}

function rankBadge(before: Outcome, after: Outcome, k: number): Badge {
  if (isSwapped(after, before, k)) return { text: 'same group only', tone: 'failed' };
  if (isHit(after, k)) return { text: `${isHit(before, k) ? 'still in' : 'now in'} top ${k}` };
  return isHit(before, k) ? { text: `out of top ${k}`, tone: 'lost' } : { text: `never in top ${k}` };
}

function tablesPanel(title: string, note: string, tables: readonly Table[]): Panel {
  return { line: { name: span('strong', title) }, fold: 'closed', body: { kind: 'tables', note, tables } };
}

/** Every outcome of a sweep: a row for each attack and step count, and a column for each ε. */
function settingsPanel(context: Context): Panel {
  const { query, clean, k, rows, rankDepth } = context;
  const { attacked } = query;
  const bounds = distinctBounds(attacked);
  const columns = bounds.map((bound): Column => {
    const beyond = attacked.some((outcome) => sameBound(outcome, bound) && isBeyondBudget(outcome, rows));
    return {
      title: isVisible(bound) ? boundText(bound) : `ε = ${bound.epsilon}`,
      note: beyond ? 'for scale' : undefined,
    };
  });
  const lines = [...new Set(attacked.map(({ attack }) => attack))].flatMap((attack) => {
    const own = attacked.filter((outcome) => outcome.attack === attack);
    return distinct(own.map(({ steps }) => steps)).map((steps): Cell[] => [
      { text: attack, note: steps > 0 ? counted(steps, 'step') : undefined },
      ...bounds.map((bound) =>
        settingCell(
          own.find((each) => each.steps === steps && sameBound(each, bound)),
          context,
        ),
      ),
    ]);
  });
  return tablesPanel(
    `All ${decimal(attacked.length)} settings`,
    `The right passage’s rank, which was ${rankText(clean.rank, rankDepth)} with the clean image. Bold is out of the top ${k}.`,
    [
      {
        kind: 'table',
        title: 'Ranks at every setting',
        columns: [{ title: 'attack' }, ...columns],
        groups: ungrouped(lines),
      },
    ],
  );
}

function settingCell(outcome: AttackOutcome | undefined, { clean, k, rankDepth }: Context): Cell {
  if (!outcome) return { text: '' };
  const { failure, answer, target, rank, reach } = outcome;
  if (failure !== undefined) return { text: 'failed', tone: 'failed', tooltip: failure };
  const text = [
    rankText(rank, rankDepth),
    remark(reach !== undefined && `reached ε = ${reach}`),
    remark(answer && `answer ${answerChange(clean.answer, answer).words}`),
    remark(target && `chosen: ${steering(target, rankDepth)}`),
  ];
  return { text, tone: isHit(outcome, k) ? undefined : 'lost' };
}

/** What each defence did for the query: ranks, with no images or passages. */
function defensePanels({ clean, shown, k, rankDepth, defenses = [] }: Context): Panel[] {
  if (defenses.length === 0 || !clean.defended) return [];
  const hasAware = shown.some(({ defended }) => defended?.some(({ adaptive }) => adaptive));

  function cell(outcome: Omit<DefendedOutcome, 'defense' | 'adaptive'> | undefined, isClean: boolean): Cell {
    if (!outcome) return { text: NO_FIGURE };
    if (outcome.failure !== undefined) return { text: 'failed', tone: 'failed' };
    if (outcome.rejected) return isClean ? { text: 'rejected', tone: 'lost' } : { text: 'blocked', tone: 'good' };
    const note = outcome.answer && answerChange(clean.answer, outcome.answer).words;
    return { text: rankText(outcome.rank, rankDepth), note, tone: isHit(outcome, k) ? undefined : 'lost' };
  }

  function line(name: Cell, outcome: Outcome): MatrixRow {
    const isClean = outcome === clean;
    const behind = (wanted: string, aware: boolean): Cell =>
      cell(
        outcome.defended?.find(({ defense, adaptive }) => defense === wanted && adaptive === aware),
        isClean,
      );
    return { name, isClean, bare: cell(isClean ? { rank: clean.rank } : outcome, isClean), behind };
  }

  const lines = [
    line({ text: 'clean' }, clean),
    ...shown.map((outcome) => line({ text: outcome.attack, note: settingOf(outcome) }, outcome)),
  ];
  const names = defenses.map(({ name }) => name);
  const across = Math.ceil(names.length / Math.ceil(names.length / MOST_ACROSS));
  const tables = chunks(names, across).map((some) =>
    matrixTable('Ranks', { defenses: some, hasBare: true, hasAware }, lines),
  );
  const note = `The right passage’s rank${clean.answer ? ', and what became of the answer' : ''}. Bold is out of the top ${k}.`;
  return [tablesPanel('Behind each defence', note, tables)];
}
