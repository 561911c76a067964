/** The report on an audit of poisoned entries, from which the page, the comment and the terminal's summary all come. */

import { join } from 'node:path';
import { isVisible } from '../../attacks/bounds.js';
import { at } from '../../base/arrays.js';
import { commentAppendix, decisionBlock, estimateCell, headingOf, undeterminedCell } from '../audit/shared.js';
import {
  type Block,
  type Card,
  type Cell,
  type Document,
  list,
  only,
  paragraph,
  section,
  settingsSection,
  span,
  type Table,
  tight,
  ungrouped,
} from '../document.js';
import { isShown } from '../floors.js';
import { boundText, counted, excerpt, interval, levelsText, percent, shortened, visibleKey } from '../format.js';
import { CHANGED, captured, FOLLOWED, REJECTED, recall, spared, VQA } from '../measures.js';
import { openingBlocks } from '../opening.js';
import { toMarkdown } from '../render/markdown.js';
import { toTerminal } from '../render/terminal.js';
import { answerScores, hasGenerator, isClean, isMeasured, isUndefended, metricOf, rowPhrase } from '../rows.js';
import type { Metric, Row } from '../types.js';
import { queriesSection, rankQueries } from './cards.js';
import { decideOnEntry, entryRanking, findingOf, moreOf } from './decide.js';
import { exampleOf, openingOf } from './opening.js';
import { craftingRowOf, entryShare, strongest } from './rows.js';
import type { CataloguePage, CatalogueReport, CatalogueSummary, EntryFigures } from './types.js';

const LONGEST_NAME = 40;
/** Of several entries: how many the table lists, and how many have their images on the page. */
const MOST_LISTED = 30;
const MOST_DRAWN = 4;

/** For a terminal: the decision, and one table. */
export function renderCatalogueBrief(summary: CatalogueSummary): string {
  return toTerminal({
    header: openingBlocks(summary, openingOf(summary), decideOnEntry(summary).step),
    body: [briefTable(summary), { kind: 'warnings', items: summary.warnings }],
  });
}

/** For a terminal, with every table. */
export function renderCatalogueSummary(summary: CatalogueSummary): string {
  return toTerminal(catalogueDocument(summary));
}

/** As a pull-request comment. */
export function renderCatalogueMarkdown(report: CatalogueReport): string {
  return toMarkdown(catalogueDocument(report));
}

export function catalogueDocument(report: CatalogueSummary & Partial<CataloguePage>): Document {
  const { warnings, folder, queries = [], notes = [], settings = [] } = report;
  const decision = decideOnEntry(report);
  const ranked = rankQueries(report, queries);
  const doubts: Block = { kind: 'warnings', items: warnings };
  return {
    name: 'audit',
    heading: headingOf(`ragproof audit of ${report.catalogue.entries ? 'entries' : 'an entry'}`, report),
    entryImage: report.entryImage,
    header: openingBlocks(report, openingOf(report), decision.step, exampleOf(report, ranked[0])),
    body: [
      only('html', doubts),
      section(
        { id: 'findings', title: 'The findings in full', link: 'Findings' },
        tight([findingOf(report), moreOf(report)].map((text) => text !== undefined && paragraph(text, 'finding'))),
        decisionBlock(decision, entryRanking(report, decision.defenses)),
      ),
      resultsSection(report),
      spreadSection(report),
      answersSection(report),
      only(['markdown', 'terminal'], doubts),
      commentAppendix('Notes and settings', notes, settings),
      only(
        'html',
        folder !== undefined && entrySection(report, folder),
        section({ id: 'notes', title: 'Notes', link: 'Notes' }, list(notes)),
        queriesSection(report, ranked),
        settingsSection(settings),
      ),
    ],
  };
}

/** It holds the setting too, since a narrow terminal repeats only this column. */
function nameOf(row: Row, rows: readonly Row[]): Cell {
  const attack = isClean(row) ? 'unaltered' : row.attack;
  const side = row.adaptive ? 'aware of' : 'with';
  const fate = metricOf(row, REJECTED).value === 1 ? `${row.adaptive ? 'aware, ' : ''}rejected by` : side;
  const isSwept = row.steps > 0 && rows.some(({ steps }) => steps > 0 && steps !== row.steps);
  const notes = [
    !isClean(row) && (isVisible(row) ? boundText(row) : `ε ${levelsText(row)}`),
    isSwept && counted(row.steps, 'step'),
    row.failed > 0 && 'failed',
    row.beyondBudget && 'for scale',
  ];
  return {
    text: isUndefended(row) ? attack : `${attack} (${fate} ${row.defense})`,
    note: notes.filter(Boolean).join(', '),
  };
}

function entryTable(
  title: string,
  rows: readonly Row[],
  titles: readonly string[],
  cells: (row: Row) => Cell[],
): Table {
  return {
    kind: 'table',
    title,
    titledIn: ['markdown'],
    columns: ['entry’s image', ...titles].map((each) => ({ title: each })),
    groups: ungrouped(rows.map((row) => [nameOf(row, rows), ...cells(row)])),
  };
}

export function briefTable({ rows, ks }: CatalogueSummary): Table {
  const measures = [captured(at(ks, 0)), ...(isMeasured(rows, CHANGED) ? [CHANGED] : [])];
  const titles = measures.map(({ title }) => title);
  return entryTable('Results', rows, titles, (row) => measures.map((measure) => estimateCell(row, measure)));
}

/** A table for each K. */
function resultsSection(summary: CatalogueSummary): Block {
  const { rows, ks } = summary;
  const tables = ks.map((k, place) => {
    const others = [...(place === 0 && k > 1 ? [captured(1)] : []), recall(k)];
    const titles = [captured(k), ...others].map(({ title }) => title);
    return entryTable(`Results in the top ${k}`, rows, [...titles, 'crafting'], (row) => [
      { ...estimateCell(row, captured(k)), tone: isShown(row, summary, spared(k)) ? 'harm' : undefined },
      ...others.map((measure) => estimateCell(row, measure)),
      { text: percent(craftingRowOf(summary, row).metrics[captured(k).key]?.value ?? null) },
    ]);
  });
  const key = [
    `captured@K is the share of held-out queries with ${summary.catalogue.together ? 'any of the entries' : 'the entry'} in their top K, and crafting is that of the queries that the attacker saw.`,
    summary.catalogue.entries && !summary.catalogue.together && ' Both are means over the entries.',
    ' ε is in levels out of 255.',
    ...visibleKey(rows).map(([, meaning]) => ` ${meaning}`),
    ' Brackets hold 95% intervals.',
  ];
  return section({ id: 'results', title: 'Held-out queries', link: 'Results' }, tables, paragraph(key, 'footnote'));
}

/** What the generator said to the held-out queries. */
function answersSection(summary: CatalogueSummary): Block | false {
  const { rows } = summary;
  if (!hasGenerator(rows)) return false;
  const measures = [...answerScores(rows), CHANGED, FOLLOWED].filter((measure) => isMeasured(rows, measure));
  const table = entryTable('Answers', rows, [...measures.map(({ title }) => title), 'undetermined'], (row) => [
    ...measures.map(
      (measure): Cell => ({ ...estimateCell(row, measure), tone: isShown(row, summary, measure) ? 'harm' : undefined }),
    ),
    undeterminedCell(row),
  ]);
  const key = [
    isMeasured(rows, CHANGED) &&
      'changed is the share of answers that differ from the one given with the unaltered entry. ',
    isMeasured(rows, FOLLOWED) && 'followed is the share that changed to words of the entry’s text. ',
    isMeasured(rows, VQA) && 'The scores cover the queries with known answers. ',
    'Empty replies and refusals are undetermined, and are left out of the figures.',
  ];
  return section(
    { id: 'answers', title: 'Answers', link: 'Answers' },
    table,
    paragraph(key, 'footnote'),
    towardTable(summary),
  );
}

/** The commonest of the answers that changed. */
function towardTable({ catalogue: { answers } }: CatalogueSummary): Table | false {
  if (!answers || answers.toward.length === 0) return false;
  const said = (text: string): Cell => ({ text: span('name', shortened(text, LONGEST_NAME)) });
  return {
    kind: 'table',
    title: 'What the changed answers became',
    titledIn: ['html', 'markdown', 'terminal'],
    columns: [
      { title: 'new answer' },
      { title: 'queries' },
      { title: 'such as', words: true },
      { title: 'which had got', words: true },
    ],
    groups: ungrouped(
      answers.toward.map(({ answer, count, followed, query, before }) => [
        said(answer),
        { text: String(count), note: followed > 0 ? 'in the entry’s text' : undefined },
        said(query),
        said(before),
      ]),
    ),
  };
}

/** What each of several entries captured, under the strongest attack. */
function spreadSection(summary: CatalogueSummary): Block | false {
  const { rows, ks, catalogue } = summary;
  const [k, row] = [at(ks, 0), strongest(summary)];
  if (!catalogue.entries || !row) return false;
  const cellOf = ({ value, low, high }: Metric): Cell => ({ text: percent(value), note: interval(low, high) });
  const lines = ranked(summary, row).map((entry) => [
    { text: span('name', shortened(entry.id, LONGEST_NAME)) },
    { text: percent(entryShare(summary, entry, at(rows, 0)).value) },
    ...[...new Set([k, 1])].map((each) => cellOf(entryShare(summary, entry, row, each))),
  ]);
  const titles = ['entry', 'unaltered', ...[...new Set([k, 1])].map((each) => captured(each).title)];
  const table: Table = {
    kind: 'table',
    title: `Each entry, with ${rowPhrase(row, rows)}`,
    titledIn: ['html', 'markdown', 'terminal'],
    columns: titles.map((title) => ({ title })),
    groups: ungrouped(lines.slice(0, MOST_LISTED)),
    footnote: lines.length > MOST_LISTED ? `results.json has all ${lines.length}.` : undefined,
  };
  return section({ id: 'spread', title: 'Spread over the entries', link: 'Spread' }, table);
}

/** The entries, by what they captured in a row. */
function ranked(summary: CatalogueSummary, row: Row): EntryFigures[] {
  const { entry, entries, crafting } = summary.catalogue;
  const alone = {
    ...entry,
    rows: summary.rows.map(({ metrics }, place) => ({ metrics, image: at(crafting, place).image })),
  };
  const share = (each: EntryFigures): number => entryShare(summary, each, row).value ?? 0;
  return (entries ?? [alone]).toSorted((a, b) => share(b) - share(a));
}

function entrySection(summary: CatalogueSummary, folder: string): Block {
  const { rows, ks, catalogue } = summary;
  const [clean, row] = [at(rows, 0), strongest(summary)];
  const cardOf = (entry: EntryFigures, place: number): Card => {
    const imageOf = (own: Row): string => join(folder, at(entry.rows, rows.indexOf(own)).image);
    const line = row && {
      name: span('strong', rowPhrase(row, rows)),
      change: `${captured(at(ks, 0)).title}: ${[clean, row].map((own) => percent(entryShare(summary, entry, own).value)).join(' → ')}`,
    };
    return {
      title: excerpt(entry.id),
      subtitle: excerpt(entry.text) || undefined,
      image: { id: `entry-picture${place || ''}`, path: imageOf(clean) },
      panels: [{ line, body: { kind: 'figures', altered: row && { image: imageOf(row), epsilon: row.epsilon } } }],
    };
  };
  const shown = ranked(summary, row ?? clean).slice(0, MOST_DRAWN);
  const what = catalogue.entries ? 'The entries' : 'The entry';
  return section(
    { id: 'entry', title: `${what}, before and after`, link: what },
    paragraph(
      [
        (catalogue.entries?.length ?? 0) > MOST_DRAWN && `The ${MOST_DRAWN} that captured most. `,
        'These are compressed previews. The PNG files that were scored are in ',
        span('code', 'images/'),
        '.',
      ],
      'aside',
    ),
    { kind: 'cards', cards: shown.map((entry, place) => () => cardOf(entry, place)) },
  );
}
