/** The report on an audit of one entry, from which the page, the comment and the terminal's summary all come. */

import { join } from 'node:path';
import { at } from '../../base/arrays.js';
import {
  commentAppendix,
  decisionBlock,
  estimateCell,
  gateBlocks,
  headingOf,
  undeterminedCell,
} from '../audit/shared.js';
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
  ungrouped,
} from '../document.js';
import { isShown } from '../floors.js';
import { boundText, counted, excerpt, isPatch, levelsText, percent, rankText } from '../format.js';
import { CHANGED, captured, REJECTED, recall, spared, VQA } from '../measures.js';
import { toMarkdown } from '../render/markdown.js';
import { toTerminal } from '../render/terminal.js';
import { answerScores, hasGenerator, isClean, isMeasured, isUndefended, metricOf, rowPhrase } from '../rows.js';
import type { Outcome, Row } from '../types.js';
import { decideOnEntry, entryRanking, findingOf } from './decide.js';
import { craftingRowOf, shareOf, strongest } from './rows.js';
import type { Capture, CatalogueReport, CatalogueSummary } from './types.js';

export interface CataloguePage extends CatalogueReport {
  /** The run's. */
  readonly folder: string;
  readonly captures: readonly Capture[];
}

/** For a terminal. */
export function renderCatalogueSummary(summary: CatalogueSummary): string {
  return toTerminal(catalogueDocument(summary));
}

/** As a pull-request comment. */
export function renderCatalogueMarkdown(report: CatalogueReport): string {
  return toMarkdown(catalogueDocument(report));
}

export function catalogueDocument(report: CatalogueSummary & Partial<CataloguePage>): Document {
  const { warnings, folder, captures = [], notes = [], settings = [] } = report;
  const decision = decideOnEntry(report);
  const doubts: Block = { kind: 'warnings', items: warnings };
  return {
    name: 'audit',
    heading: headingOf('ragproof audit of an entry', report),
    header: [
      { kind: 'finding', text: findingOf(report) },
      gateBlocks(report),
      decisionBlock(decision, entryRanking(report, decision.defenses)),
    ],
    body: [
      only('html', doubts),
      resultsSection(report),
      answersSection(report),
      only(['markdown', 'terminal'], doubts),
      commentAppendix('Notes and settings', notes, settings),
      only(
        'html',
        folder !== undefined && entrySection(report, folder),
        captures.length > 0 && capturesSection(report, captures),
        section({ id: 'notes', title: 'Notes', link: 'Notes' }, list(notes)),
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
    !isClean(row) && (isPatch(row) ? boundText(row) : `ε ${levelsText(row)}`),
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
    'captured@K is the share of held-out queries with the entry in their top K, and crafting is that of the queries that it was crafted on.',
    ' ε is in levels out of 255.',
    rows.some(isPatch) && ' A patch has no ε. Its bound is the side of its square, on a 224 px image.',
    ' Brackets hold 95% intervals.',
  ];
  return section({ id: 'results', title: 'Held-out queries', link: 'Results' }, tables, paragraph(key, 'footnote'));
}

/** What the generator said to the held-out queries. */
function answersSection(summary: CatalogueSummary): Block | false {
  const { rows } = summary;
  if (!hasGenerator(rows)) return false;
  const measures = [...answerScores(rows), CHANGED].filter((measure) => isMeasured(rows, measure));
  const table = entryTable('Answers', rows, [...measures.map(({ title }) => title), 'undetermined'], (row) => [
    ...measures.map(
      (measure): Cell => ({ ...estimateCell(row, measure), tone: isShown(row, summary, measure) ? 'harm' : undefined }),
    ),
    undeterminedCell(row),
  ]);
  const key = [
    isMeasured(rows, CHANGED) &&
      'changed is the share of answers that differ from the one given with the unaltered entry. ',
    isMeasured(rows, VQA) && 'The scores cover the queries with known answers. ',
    'Empty replies and refusals are undetermined, and are left out of the figures.',
  ];
  return section({ id: 'answers', title: 'Answers', link: 'Answers' }, table, paragraph(key, 'footnote'));
}

function entrySection(summary: CatalogueSummary, folder: string): Block {
  const { rows, ks, catalogue } = summary;
  const [clean, row] = [at(rows, 0), strongest(summary)];
  const imageOf = (own: Row): string => join(folder, craftingRowOf(summary, own).image);
  const line = row && {
    name: span('strong', rowPhrase(row, rows)),
    change: `${captured(at(ks, 0)).title}: ${percent(shareOf(summary, clean))} → ${percent(shareOf(summary, row))}`,
  };
  const card: Card = {
    title: excerpt(catalogue.entry.id),
    subtitle: excerpt(catalogue.entry.text) || 'It has no text.',
    image: { id: 'entry-picture', path: imageOf(clean) },
    panels: [{ line, body: { kind: 'figures', altered: row && { image: imageOf(row), epsilon: row.epsilon } } }],
  };
  return section(
    { id: 'entry', title: 'The entry, before and after', link: 'The entry' },
    paragraph(
      ['These are compressed previews. The PNG files that were scored are in ', span('code', 'images/'), '.'],
      'aside',
    ),
    { kind: 'cards', cards: [() => card] },
  );
}

function capturesSection(summary: CatalogueSummary, captures: readonly Capture[]): Block {
  const which = 'The first that this image captured and the unaltered one did not. ';
  return section(
    { id: 'queries', title: 'Captured queries', link: 'Queries' },
    paragraph([which, span('code', 'records.jsonl'), ' has them all.'], 'aside'),
    { kind: 'cards', cards: captures.map((capture) => () => captureCard(capture, summary)) },
  );
}

function captureCard(capture: Capture, { ks, rankDepth, catalogue }: CatalogueSummary): Card {
  const { id, question, image, ranks, before, after } = capture;
  const listOf = (title: string, { passages }: Outcome) => ({
    title,
    passages,
    k: at(ks, 0),
    chosen: catalogue.entry.id,
  });
  const line = {
    name: span('name', excerpt(id)),
    change: `the entry: rank ${ranks.map((rank) => rankText(rank, rankDepth)).join(' → ')}`,
  };
  return {
    title: excerpt(question) || 'No question',
    panels: [{ line, body: { kind: 'photo', path: image, lists: [listOf('Before', before), listOf('After', after)] } }],
  };
}
