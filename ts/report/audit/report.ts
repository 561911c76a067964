/** The report on an audit of queries, from which the page, the comment and the terminal's summary all come. */

import { at, sum } from '../../base/arrays.js';
import {
  type Block,
  type Document,
  list,
  only,
  type Pair,
  paragraph,
  section,
  settingsSection,
  span,
  tight,
} from '../document.js';
import { floorKey, withFloors } from '../floors.js';
import { epsilonText, queryCount, visibleKey } from '../format.js';
import { CHANGED, CONTAINS, EXACT_MATCH, FOLLOWED, type Measure, TARGET_FIRST, VQA } from '../measures.js';
import { openingBlocks, stepBlock } from '../opening.js';
import { toMarkdown } from '../render/markdown.js';
import { toTerminal } from '../render/terminal.js';
import { attackOf, hasGenerator, isClean, isMeasured, isWorstCase, undefended } from '../rows.js';
import type { Report, Row, Summary } from '../types.js';
import { queriesSection } from './cards.js';
import { curvesSection } from './charts.js';
import { decide } from './decision.js';
import { headline } from './headline.js';
import { marginSection } from './margin.js';
import { defenseSection } from './matrix.js';
import { exampleOf, openingOf } from './opening.js';
import { rankQueries } from './outcomes.js';
import { rankingOf } from './ranking.js';
import { commentAppendix, decisionBlock, headingOf, rankingBlocks } from './shared.js';
import {
  answerTable,
  briefTable,
  gradeTable,
  overviewTable,
  retrievalTables,
  targetedRows,
  targetTable,
} from './tables.js';

/** For a terminal: the decision, and one table. */
export function renderBrief(summary: Summary): string {
  const decision = decide(summary);
  const ranking = rankingOf(summary, decision.defenses);
  return toTerminal({
    header: openingBlocks(summary, openingOf(summary), decision.step),
    body: [
      ranking ? rankingBlocks(ranking) : briefTable(undefended(summary)),
      { kind: 'warnings', items: [...headline(summary).gaps, ...summary.warnings] },
    ],
  });
}

/** For a terminal, with every table. */
export function renderSummary(summary: Summary): string {
  return toTerminal(auditDocument(summary));
}

/** As a pull-request comment. */
export function renderMarkdown(report: Summary & Pick<Report, 'settings' | 'gate' | 'baseline'>): string {
  return toMarkdown(auditDocument({ ...report, queries: [] }));
}

export function auditDocument(report: Summary & Partial<Report>): Document {
  const { warnings, notes = [], settings = [], departures = [], queries = [], rows, ks } = report;
  const ranked = rankQueries(queries, rows, at(ks, 0));
  const { finding, answers, details, caveats } = headline(report);
  const decision = decide(report);
  const defenses = defenseSection(report);
  const bare = undefended(report);
  const remarks = [details.map((text) => paragraph(text)), caveats.map((text) => paragraph(text, 'caveat'))];
  const doubts: Block = { kind: 'warnings', items: warnings };
  return {
    name: 'audit',
    heading: headingOf('ragproof audit', report),
    entryImage: report.entryImage,
    header: openingBlocks(report, openingOf(report), decision.step, exampleOf(ranked[0], at(ks, 0))),
    body: [
      // A page is read from its start, and a terminal from its end.
      only('html', doubts),
      section(
        { id: 'findings', title: 'The findings in full', link: 'Findings' },
        tight(
          [finding, answers].map((text) => text !== undefined && paragraph(text, 'finding')),
          only('terminal', remarks),
        ),
        decisionBlock(decision, rankingOf(report, decision.defenses)),
        only('html', remarks),
        only('markdown', list([...details, ...caveats])),
      ),
      only(['html', 'markdown'], defenses),
      only('terminal', defenses && { kind: 'heading', text: 'With no defence' }),
      only('markdown', overviewTable(bare, defenses !== false)),
      only(
        ['html', 'terminal'],
        retrievalSection(bare),
        gradesSection(bare),
        only('html', curvesSection(bare)),
        answersSection(bare),
        targetedSection(bare),
        legend(bare),
        terminalKey(bare),
        smallestEpsilons(bare),
      ),
      marginSection(bare),
      only('terminal', defenses),
      { kind: 'recap', blocks: [{ kind: 'finding', text: finding }, stepBlock(decision.step, report)] },
      only(['markdown', 'terminal'], doubts),
      commentAppendix('Settings', [], settings),
      only(
        'html',
        section({ id: 'notes', title: 'How it was measured', link: 'Notes' }, list(notes)),
        queriesSection(report, ranked),
        settingsSection(settings),
        section(
          { id: 'departures', title: 'Departures from the HV-Attack paper' },
          departures.length > 0 ? list(departures) : paragraph('None were recorded.'),
        ),
      ),
    ],
  };
}

function retrievalSection(summary: Summary): Block {
  const worstCase = [
    span('emphasis', 'worst-case'),
    ' is an attacker who tries every attack at that ε on each query, and keeps the most harmful.',
  ];
  return section(
    { id: 'results', title: 'Retrieval', link: 'Retrieval' },
    retrievalTables(summary),
    summary.rows.some(isWorstCase) && only('html', paragraph(worstCase, 'footnote')),
  );
}

function gradesSection(summary: Summary): Block | false {
  const total = at(summary.rows, 0).grades?.exact;
  if (!total) return false;
  const introduction = `With clean images, ${queryCount(total)} had the very entry in the top ${at(summary.ks, 0)}. This is how many still did, how many had only another entry of its group, and how many had nothing related. Recall counts only the last as harm.`;
  return section(
    { id: 'grades', title: 'How wrong the results are' },
    paragraph(introduction, 'aside'),
    gradeTable(summary),
  );
}

function answersSection(summary: Summary): Block | false {
  const rows = withFloors(summary, CHANGED);
  if (!hasGenerator(rows)) return false;
  const scope = isMeasured(rows, VQA) && 'The scores cover the queries with known answers, and “changed” covers all. ';
  return section(
    { id: 'answers', title: 'Answers', link: 'Answers' },
    only('html', paragraph([scope, 'Undetermined replies are left out of the figures.'], 'aside')),
    answerTable(summary),
  );
}

function targetedSection({ rows }: Summary): Block | false {
  const targeted = targetedRows(rows);
  if (targeted.length === 0) return false;
  const followed = hasGenerator(rows) ? ', and how often the answer followed it' : '';
  return section(
    { id: 'targeted', title: 'Steering to a chosen passage' },
    only('html', paragraph(`How often the attacker’s chosen passage came first${followed}.`, 'aside')),
    targetTable(targeted),
  );
}

/** For each ε, how many queries first lost their hit there. */
function smallestEpsilons({ smallestEpsilons: counts, ks, attacks }: Summary): Block | false {
  const total = sum(counts.map(({ queries }) => queries));
  if (total === 0) return false;
  const bars = counts.map(({ epsilon, queries }) => ({
    label: epsilon === null ? 'not lost' : epsilonText(epsilon),
    count: queries,
    total,
    muted: epsilon === null,
  }));
  const introduction = [
    'The smallest ε at which ',
    span('strong', attacks.findLast(({ minimizes }) => minimizes)?.name ?? 'the search'),
    ` left no right passage in the top ${at(ks, 0)}, among the ${queryCount(total)} with a clean hit.`,
    ' “Not lost” means that this attack, with these steps, left the hit at every ε tried. A stronger one may take it.',
  ];
  const parts = bars
    .filter(({ count }) => count > 0)
    .map(({ count, label, muted }) => `${count} ${muted ? 'kept it at every ε tried' : `at ${label}`}`);
  return section(
    { id: 'smallest-epsilon', title: 'How small a change is enough' },
    only('html', paragraph(introduction), { kind: 'bars', bars }),
    only(
      'terminal',
      paragraph(`Smallest ε that took the hit away (${queryCount(total)}): ${parts.join(', ')}.`, 'aside'),
    ),
  );
}

const TERMS: readonly Pair[] = [
  ['ε', 'The most that any colour value of any pixel may change, in levels out of 255.'],
  ['Recall@K', 'The share of queries with a hit: a right passage among the first K retrieved.'],
  ['Precision@K', 'The share of the first K passages that are right.'],
  ['ASR*', 'The share of the clean score that was lost: (clean − attacked) / clean. Negative if the score rose.'],
  ['[low, high]', 'A 95% interval, from a bootstrap over the queries.'],
  ['median rank', 'Where the best right passage stands for the middle query. 1 is the top.'],
  ['gradients', 'How many were taken for a query, on average. Steps are those allowed in one stage.'],
  ['failed', 'Queries on which the attack broke down. They are left out of the figures.'],
];

const WORST_CASE: Pair = [
  'worst-case',
  'Not an attack of its own: for each query and metric, the most harmful of the attacks at that ε. Its steps are the largest among them, and its gradients and seconds their sums.',
];

/** Those that are explained only where the report uses them. */
function furtherTerms(rows: readonly Row[]): Pair[] {
  const measure = ({ title, meaning = '' }: Measure): Pair => [title, meaning];
  const terms: [used: boolean, ...Pair[]][] = [
    [isMeasured(rows, VQA), measure(VQA), measure(EXACT_MATCH)],
    [isMeasured(rows, CONTAINS), measure(CONTAINS)],
    [
      hasGenerator(rows),
      measure(CHANGED),
      ['undetermined', 'Empty replies and refusals. They are left out of the answers’ figures, and are never a pass.'],
    ],
    [isMeasured(rows, TARGET_FIRST), measure(TARGET_FIRST)],
    [isMeasured(rows, FOLLOWED), measure(FOLLOWED)],
    [true, ...visibleKey(rows)],
    [
      rows.some((row) => row.beyondBudget),
      ['beyond the budget', 'Noise above the attacker’s largest ε. It is there for scale, and no verdict rests on it.'],
    ],
  ];
  return terms.flatMap(([used, ...pairs]) => (used ? pairs : []));
}

/** Explains the tables' terms, and the attacks that this audit ran. */
function legend(summary: Summary): Block {
  const { rows } = summary;
  const names = new Set(rows.filter((row) => !isClean(row) && !isWorstCase(row)).map((row) => row.attack));
  const attacks = [...names].map(
    (name): Pair => [name, attackOf(summary, { attack: name })?.summary ?? 'This report has no description of it.'],
  );
  if (rows.some(isWorstCase)) attacks.push(WORST_CASE);
  attacks.push(...floorKey(summary));
  const lists = [
    { title: 'Terms', entries: [...TERMS, ...furtherTerms(rows)] },
    { title: 'Attacks', entries: attacks },
  ];
  return { kind: 'legend', lists };
}

/** The legend in a few lines. */
function terminalKey(summary: Summary): Block {
  const { rows } = summary;
  const items = [
    'ε is in levels out of 255. ASR* = (clean - attacked) / clean. Brackets hold 95% intervals.',
    ...visibleKey(rows).map(([, meaning]) => meaning),
    rows.some(isWorstCase) && 'worst-case takes, for each query and metric, the most harmful of the attacks at its ε.',
    hasGenerator(rows) && 'changed: the answer differs from the clean one. undetermined: an empty reply or a refusal.',
    isMeasured(rows, CONTAINS) && 'contains: the answer holds a known one, in whole words.',
    targetedRows(rows).length > 0 &&
      `target@1: the chosen passage came first.${hasGenerator(rows) ? ' followed: the answer changed to words of it.' : ''}`,
  ].filter((line) => line !== false);
  return only('terminal', tight({ kind: 'lines', items }, { kind: 'definitions', entries: floorKey(summary) }));
}
