/** A document as plain text for a terminal 100 columns wide. */
import { at } from '../../base/arrays.js';
import {
  type Blocks,
  columnRuns,
  type Document,
  type Shown,
  shownIn,
  type Table,
  type TableRow,
  textOf,
} from '../document.js';
import { shortened } from '../format.js';
import { plain } from '../plain.js';

const WIDTH = 100;
/** A body of more lines than these scrolls the header away. */
const SCREENFUL = 60;
const INDENT = '  ';
const GAP = '  ';
const LONGEST_NAME = 48;
const LONGEST_GROUP = 24;

/** Lines with no empty one between them. */
type Stanza = readonly string[];

/** It ends with a newline. */
export function toTerminal({ header, body }: Pick<Document, 'header' | 'body'>): string {
  const below: Stanza[] = [];
  for (const block of shownIn('terminal', body)) {
    if (block.kind !== 'recap' || below.flat().length > SCREENFUL) below.push(...stanzasOf(block));
  }
  return [...stanzas(header), ...below]
    .flatMap((lines) => (lines.length > 0 ? `${lines.join('\n')}\n` : []))
    .join('\n');
}

/** One line of output that is printed as it comes. */
export function terminalLine(fields: readonly string[]): string {
  return `${fields.map(plain).join(GAP)}\n`;
}

/** Anyone's text as safe lines that fit. `indent` goes before each line but the first. */
export function wrap(text: string, indent = ''): string[] {
  // An equation such as "ε = 8/255" stays on one line. A word is broken only if no line could hold it.
  const words = new RegExp(`\\S{1,20} = \\S{1,20}(?!\\S)|\\S{1,${WIDTH - indent.length}}`, 'gu');
  const lines: string[] = [];
  for (const word of plain(text).match(words) ?? []) {
    const last = lines.at(-1);
    if (last === undefined) lines.push(word);
    else if (last.length + 1 + word.length > WIDTH) lines.push(indent + word);
    else lines[lines.length - 1] = `${last} ${word}`;
  }
  return lines;
}

function stanzas(blocks: Blocks): Stanza[] {
  return shownIn('terminal', blocks).flatMap(stanzasOf);
}

function hanging(texts: readonly string[]): Stanza {
  return texts.flatMap((text) => wrap(text, INDENT));
}

function stanzasOf(block: Shown): Stanza[] {
  switch (block.kind) {
    case 'finding':
      return [hanging([block.text, block.more ?? ''])];
    case 'gate':
      return [hanging([`${block.flag} ${block.verdict}. ${block.reason}`])];
    case 'heading':
      return [wrap(`${block.text}:`)];
    case 'paragraph':
      return [wrap(textOf(block.text), block.style === 'aside' || block.style === 'footnote' ? '' : INDENT)];
    case 'callout':
      return [hanging([`${block.label}: ${block.text}`])];
    case 'step':
      return [
        [
          ...hanging([`What to do: ${block.text}`]),
          // Not wrapped, so that it can be copied.
          ...(block.command ? [INDENT + plain(block.command)] : []),
          ...hanging(block.measured.map((entry) => entry.join(': '))),
        ],
      ];
    case 'list': {
      const title = block.title && block.items.length > 0 ? [`${block.title}:`] : [];
      return [hanging([...title, ...block.items.map((item) => `- ${item}`)])];
    }
    case 'lines':
      return [block.items.map(plain)];
    case 'definitions':
      return [hanging(block.entries.map((entry) => entry.join(': ')))];
    case 'warnings':
      return [hanging(block.items.map((warning) => `Warning: ${warning}`))];
    case 'table':
      return tableStanzas(block);
    case 'section':
      return [block.titledIn?.includes('terminal') ? wrap(`${block.title}:`) : [], ...stanzas(block.blocks)];
    case 'group':
      return block.tight ? [stanzas(block.blocks).flat()] : stanzas(block.blocks);
    case 'recap':
      return [stanzas(block.blocks).flat()];
    case 'fold':
      return stanzas(block.blocks);
    case 'legend':
    case 'bars':
    case 'charts':
    case 'gallery':
    case 'example':
    case 'cards':
      return [];
  }
}

/** Two lines of titles and then a line for each row, all of one width. */
type TextColumn = readonly string[];

/** As many tables as the width calls for, each of which repeats the names. */
function tableStanzas(table: Table): Stanza[] {
  const { title, titledIn, columns, groups, footnote = '' } = table;
  const rows = groups.flatMap((group) => group.rows);
  if (rows.length === 0) return [];
  const runs = columnRuns(columns)
    .slice(1)
    .map((places) => ({ part: at(columns, at(places, 0)).part, column: runColumn(table, rows, places) }));
  const inPart = (wanted: number | 'key') => runs.filter(({ part }) => part === wanted).map(({ column }) => column);
  const keys = [...nameColumns(table, rows), ...inPart('key')];
  const numbers = [...new Set(runs.flatMap(({ part }) => (typeof part === 'number' ? part : [])))].sort(
    (a, b) => a - b,
  );
  const parts = [...numbers.map(inPart), ...runs.flatMap(({ part, column }) => (part === undefined ? [[column]] : []))];

  const joined = (some: readonly TextColumn[], gap = GAP) =>
    beside([...keys, ...some], gap).map((line) => line.trimEnd());
  const fits = (lines: readonly string[]): boolean => widest(lines) <= WIDTH;
  // A numbered part cannot be split, so its columns move closer where that makes them fit.
  const laidOut = (some: readonly TextColumn[]) =>
    fits(joined(some)) || numbers.length === 0 ? joined(some) : joined(some, ' ');
  if (table.style === 'listing') {
    return [
      joined(parts.flat())
        .slice(1)
        .map((line) => INDENT + line),
    ];
  }
  // Once a table is split, each numbered part stands alone, and other columns fill the width.
  const isWhole = fits(laidOut(parts.flat()));
  const pieces: TextColumn[][] = [];
  for (const part of parts) {
    const last = pieces.at(-1);
    if (last && (isWhole || (numbers.length === 0 && fits(joined([...last, ...part]))))) last.push(...part);
    else pieces.push([...part]);
  }
  return pieces.map((piece, place) => [
    ...(titledIn?.includes('terminal') ? wrap(`${title}${place > 0 ? ' (continued)' : ''}:`) : []),
    ...withHeadings(table, laidOut(piece)),
    ...(place === pieces.length - 1 ? wrap(footnote) : []),
  ]);
}

/** Adds what has a line of its own: the groups' titles, long names, and a rule above a worst case. */
function withHeadings(table: Table, [above = '', titles = '', ...lines]: readonly string[]): Stanza {
  const rule = '-'.repeat(widest([titles, ...lines]));
  let next = 0;
  const body = table.groups.flatMap(({ title, rows }) => [
    ...(!title ? [] : table.style === 'nested' ? wrap(title) : ['', ...wrap(`${title}:`)]),
    ...rows.flatMap((row) => [
      ...(row.mark === 'worst-case' ? [rule] : []),
      ...(isLong(nameOf(row, table), table) ? wrap(nameOf(row, table)) : []),
      at(lines, next++),
    ]),
  ]);
  return [...(above ? [above] : []), titles, ...body];
}

function noteOf({ cells }: TableRow, place: number): string {
  return plain(cells[place]?.shortNote ?? cells[place]?.note ?? '');
}

function nameOf(row: TableRow, { style }: Table): string {
  const name = plain(textOf(row.cells[0]?.text));
  return style === 'matrix' ? name : `${name} ${noteOf(row, 0)}`.trimEnd();
}

function isLong(name: string, { style, longestName = LONGEST_NAME }: Table): boolean {
  return style !== 'listing' && name.length > longestName;
}

/** The notes of a matrix's names have a column of their own. */
function nameColumns(table: Table, rows: readonly TableRow[]): TextColumn[] {
  const { style, columns, groups } = table;
  const indent = style === 'nested' && groups.some(({ title }) => title) ? INDENT : '';
  const names = rows.map((row) => nameOf(row, table)).map((name) => (isLong(name, table) ? '' : indent + name));
  const first = alignLeft(['', plain(at(columns, 0).title), ...names]);
  return style === 'matrix' ? [first, alignLeft(['', '', ...rows.map((row) => noteOf(row, 0))])] : [first];
}

/** A lone column, or those of a group behind a bar. */
function runColumn(table: Table, rows: readonly TableRow[], places: readonly number[]): TextColumn {
  const { group } = at(table.columns, at(places, 0));
  const [above = '', ...lines] = beside(places.map((place) => figureColumn(table, rows, place)));
  if (group === undefined) return [above, ...lines];
  return alignLeft([shortened(plain(group), LONGEST_GROUP), ...lines]).map((line) => `| ${line}`);
}

/** Figures end in one place, and each is followed by its note. */
function figureColumn({ columns, style }: Table, rows: readonly TableRow[], place: number): TextColumn {
  const { title, group, wraps, words } = at(columns, place);
  const name = plain(title);
  const isRaised = style === 'matrix' && group === undefined;
  const titles = isRaised ? [name, ''] : ['', ...(wraps ? name.split(' ') : [name])].slice(-2);
  const texts = rows.map(({ cells }) => plain(textOf(cells[place]?.text)));
  const hasNotes = rows.some(({ cells }) => cells[place]?.note !== undefined);
  if (!hasNotes && !words) return alignRight([...titles, ...texts]);
  const figures = words ? alignLeft(texts) : alignRight(texts);
  return alignLeft([...titles, ...rows.map((row, line) => `${at(figures, line)} ${noteOf(row, place)}`.trimEnd())]);
}

function beside(columns: readonly TextColumn[], gap = GAP): string[] {
  return at(columns, 0).map((_, line) => columns.map((column) => at(column, line)).join(gap));
}

function widest(lines: readonly string[]): number {
  return lines.reduce((most, line) => Math.max(most, line.length), 0);
}

function alignLeft(lines: readonly string[]): string[] {
  const width = widest(lines);
  return lines.map((line) => line.padEnd(width));
}

function alignRight(lines: readonly string[]): string[] {
  const width = widest(lines);
  return lines.map((line) => line.padStart(width));
}
