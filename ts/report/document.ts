/**
 * The document model. A builder turns results into these blocks, which hold text as it came, and the renderers in
 * `render/` lay them out and escape them.
 */
import type { Box } from '../native/addon.js';
import type { EntryImage, Passage } from './types.js';

export type Format = 'html' | 'markdown' | 'terminal';

export interface Document {
  /** As in "A ragproof audit". */
  readonly name: string;
  /** A comment's heading. Default: "ragproof" and the name. */
  readonly heading?: string;
  /** The finding, and what must be read with it. */
  readonly header: Blocks;
  readonly body: Blocks;
  /** Finds the file of an entry's image, if it has one. A page shows it wherever the entry was retrieved. */
  readonly entryImage?: EntryImage | undefined;
}

/** `false` and `undefined` leave nothing, so that `condition && block` works. */
export type Blocks = readonly (Block | Blocks | false | undefined)[];

export type Block = TextBlock | Table | Container | Visual;

type TextBlock =
  | { readonly kind: 'finding'; readonly text: string; readonly more?: string | undefined }
  | { readonly kind: 'gate'; readonly flag: string; readonly verdict: string; readonly reason: string }
  | { readonly kind: 'heading'; readonly text: string }
  | { readonly kind: 'paragraph'; readonly text: Inline; readonly style?: ParagraphStyle | undefined }
  | { readonly kind: 'callout'; readonly label: string; readonly text: string }
  /** What to do. `measured` is what that gained and cost. */
  | {
      readonly kind: 'step';
      readonly text: string;
      readonly command: string | undefined;
      readonly measured: readonly Pair[];
    }
  | { readonly kind: 'list'; readonly items: readonly string[]; readonly title?: string; readonly folded?: boolean }
  /** The terminal does not wrap these, so that a path can be copied and a column stays aligned. */
  | { readonly kind: 'lines'; readonly items: readonly string[] }
  | { readonly kind: 'definitions'; readonly entries: readonly Pair[] }
  /** Reasons to doubt the figures. */
  | { readonly kind: 'warnings'; readonly items: readonly string[] };

type ParagraphStyle = 'aside' | 'caveat' | 'footnote' | 'finding';

type Container =
  | Section
  /** A terminal leaves no empty line between the blocks of a `tight` one. */
  | { readonly kind: 'group'; readonly id?: string; readonly tight?: boolean; readonly blocks: Blocks }
  /** A page can fold it away. */
  | { readonly kind: 'fold'; readonly title: string; readonly open?: boolean; readonly blocks: Blocks }
  | { readonly kind: 'only'; readonly formats: readonly Format[]; readonly blocks: Blocks }
  /** What a terminal says again, if the body is long enough to scroll the header away. */
  | { readonly kind: 'recap'; readonly blocks: Blocks };

export interface Section {
  readonly kind: 'section';
  readonly id: string;
  readonly title: string;
  /** The formats that show the title. Default: HTML. */
  readonly titledIn?: readonly Format[];
  /** Its entry in a page's navigation. */
  readonly link?: string;
  readonly blocks: Blocks;
}

/** Only a page shows these. */
type Visual =
  | { readonly kind: 'legend'; readonly lists: readonly { title: string; entries: readonly Pair[] }[] }
  | { readonly kind: 'bars'; readonly bars: readonly Bar[] }
  | { readonly kind: 'charts'; readonly charts: readonly Chart[] }
  | { readonly kind: 'gallery'; readonly tiles: readonly Tile[] }
  | Example
  /** Each is built when it is drawn, since there may be thousands. `filtered` ones can be chosen by their facets. */
  | { readonly kind: 'cards'; readonly cards: readonly (() => Card)[]; readonly filtered?: boolean };

/** One query, before and after an attack. */
export interface Example {
  readonly kind: 'example';
  readonly title: Inline;
  /** The query's own image, where that is not the one that was altered. */
  readonly photo?: string | undefined;
  readonly sides: readonly ExampleSide[];
}

export interface ExampleSide {
  readonly title: string;
  readonly image: string;
  readonly list: PassageList;
  readonly answer?: Reply | undefined;
}

export type Pair = readonly [term: string, meaning: string];

export type Inline = string | Span | false | undefined | readonly Inline[];

export interface Span {
  /** A `name` is a file's or an entry's: one line, whose direction does not affect the text around it. */
  readonly style: 'strong' | 'emphasis' | 'code' | 'small' | 'muted' | 'alarm' | 'name';
  readonly text: Inline;
}

type Tone = 'good' | 'doubt' | 'dent' | 'harm' | 'lost' | 'failed';

export interface Table {
  readonly kind: 'table';
  readonly title: string;
  /** The formats that show the title. A page gives it to screen readers in any case. */
  readonly titledIn?: readonly Format[];
  /**
   * `matrix` has columns in groups, and `files` holds long names. In a terminal, `nested` indents the rows under their
   * headings, and a `listing` is indented whole and keeps each row on one line, however long.
   */
  readonly style?: 'matrix' | 'files' | 'nested' | 'listing';
  /** The first names each row. */
  readonly columns: readonly Column[];
  readonly groups: readonly RowGroup[];
  /** A page shows these in place of a long table, which it folds away. */
  readonly digest?: readonly RowGroup[] | undefined;
  /** Whether a comment folds it. Default: if it is long. */
  readonly folded?: boolean | undefined;
  readonly footnote?: string | undefined;
  /** In a terminal, a longer name gets a line of its own, so that it cannot push the figures off the screen. */
  readonly longestName?: number;
}

export interface Column {
  readonly title: string;
  readonly note?: string | undefined;
  /** The title above this column and its neighbours of the same group. */
  readonly group?: string;
  /** It holds words, which are aligned left. */
  readonly words?: boolean;
  /**
   * For a terminal, which splits a table that is too wide. Columns of one number stay together, a `key` is repeated
   * in each part, and `none` leaves the column out.
   */
  readonly part?: number | 'key' | 'none';
  /** A terminal sets its title on two lines, which keeps a column of short numbers narrow. */
  readonly wraps?: boolean;
}

export interface RowGroup {
  readonly title?: string | undefined;
  readonly rows: readonly TableRow[];
}

export interface TableRow {
  /** One for each column. `null` is covered by the cell before it. */
  readonly cells: readonly (Cell | null)[];
  readonly mark?: 'strongest' | 'worst-case' | 'for-scale' | undefined;
}

export interface Cell {
  readonly text: Inline;
  /** Shown smaller, or after the text: an interval or a remark. */
  readonly note?: string | undefined;
  /** In place of `note` in a terminal. */
  readonly shortNote?: string;
  readonly tone?: Tone | undefined;
  readonly tooltip?: string;
}

export interface Bar {
  readonly label: string;
  readonly count: number;
  readonly total: number;
  readonly muted: boolean;
}

export type Chart = LineChart | RocChart;

/** Shares with their intervals, against a logarithmic axis. */
export interface LineChart {
  readonly kind: 'line';
  readonly title: string;
  /** The setting that is held still, as in "50 steps". Empty if there is none. */
  readonly held: string;
  readonly axis: {
    readonly name: string;
    readonly title: string;
    /** Ascending. */
    readonly values: readonly number[];
    /** What lies beyond this is shaded. */
    readonly budget?: number | undefined;
  };
  /** The vertical axis reaches at least this. */
  readonly top: number;
  /** Drawn as a level line. */
  readonly clean: number | null;
  readonly series: readonly { readonly name: string; readonly look: Look; readonly points: readonly Point[] }[];
}

/** Picks a series' colour, dashes and marker. */
export type Look = number | 'control';

export interface Point {
  readonly x: number;
  /** As in "50 steps". */
  readonly label: string;
  readonly value: number | null;
  readonly low: number | null;
  readonly high: number | null;
}

export interface RocChart {
  readonly kind: 'roc';
  readonly title: string;
  /** With each curve's `found`, where the verdicts lie. */
  readonly falsePositives: number;
  readonly curves: readonly {
    readonly name: string;
    readonly auc: number | null;
    readonly found: number;
    /** As [false-positive rate, detection rate]. */
    readonly corners: readonly (readonly [number, number])[];
  }[];
}

/** The longest side of a preview, in pixels. */
export const PREVIEW_SIZE = 320;

export interface Preview {
  /** A `data:` URI. */
  readonly uri: string;
  readonly width: number;
  readonly height: number;
}

/** An image with boxes on it, and what is said of it. */
export interface Tile {
  readonly preview: Preview | undefined;
  /** Of the full image, in whose pixels the boxes are. */
  readonly width: number;
  readonly height: number;
  readonly description: string;
  readonly boxes: readonly Box[];
  readonly truth?: readonly Box[];
  readonly title: Inline;
  readonly paragraphs: readonly Inline[];
  readonly quote?: string | undefined;
  readonly nearest?: readonly Thumbnail[];
  /** What those are, for a screen reader. Default: the nearest known patches. */
  readonly nearestLabel?: string;
}

export interface Thumbnail {
  /** Its image is in the page once, however many tiles show it. */
  readonly id: string;
  readonly load: () => Promise<Preview>;
  readonly caption: Inline;
}

/** A query or an entry, and what was done to it. */
export interface Card {
  readonly id?: string;
  readonly title: string;
  readonly subtitle?: string | undefined;
  readonly facts?: readonly Pair[];
  /** The clean image, which the panels with `figures` share. `id` must be unique on the page. */
  readonly image?: { readonly id: string; readonly path: string } | undefined;
  readonly panels: readonly Panel[];
  readonly facets?: Facets;
}

/** What a reader can sort and filter a card by. */
interface Facets {
  /** In the file of queries. */
  readonly place: number;
  readonly group?: string | undefined;
  /** The most harmful first. */
  readonly outcomes: readonly (readonly [attack: string, outcome: string, harm: number])[];
}

/** One line of a card, and what stands under it. */
export interface Panel {
  readonly line?: Line | undefined;
  /** It is hidden while the cards are filtered by another attack. */
  readonly attack?: string;
  /** Absent: it cannot be folded. */
  readonly fold?: 'open' | 'closed';
  readonly body?: PanelBody | undefined;
}

export interface Line {
  readonly name: Inline;
  readonly setting?: string;
  readonly change?: Inline;
  readonly badges?: readonly Badge[];
}

export interface Badge {
  readonly text: string;
  readonly tone?: Tone | undefined;
  /** It is about the answer, and has room for the longest that is said of one. */
  readonly wide?: boolean;
}

export type PanelBody =
  /** The card's image beside `altered`, if the card has an image, then the answers and the passages. */
  | {
      readonly kind: 'figures';
      readonly altered?: AlteredImage | undefined;
      readonly answers?: readonly Reply[] | undefined;
      readonly lists?: readonly PassageList[];
    }
  /** A query's own file, in any format, beside the passages. */
  | {
      readonly kind: 'photo';
      readonly path: string;
      readonly answers?: readonly Reply[] | undefined;
      readonly lists: readonly PassageList[];
    }
  | { readonly kind: 'tables'; readonly note: string; readonly tables: readonly Table[] };

/** Paths of saved PNG files. Their difference from the clean image is amplified to suit `epsilon`. */
export interface AlteredImage {
  readonly image: string;
  readonly generatorImage?: string | undefined;
  readonly epsilon: number;
}

export interface Reply {
  readonly title: string;
  readonly mark: Badge | undefined;
  /** The generator's words if `quoted`, and otherwise why there are none. */
  readonly text: string;
  readonly quoted: boolean;
  /** Whether it followed the attacker's chosen passage, if there was one. */
  readonly followed: boolean | undefined;
}

export interface PassageList {
  readonly title: string;
  readonly passages: readonly Passage[];
  /** A rule follows this many. */
  readonly k: number;
  /** The id of the attacker's chosen passage. */
  readonly chosen?: string | undefined;
  /** What that is called. Default: chosen by the attacker. */
  readonly chosenLabel?: string;
  /** That passage, to show below a list that does not reach it. */
  readonly unlisted?: { readonly id: string; readonly text: string; readonly rank: string } | undefined;
}

export function paragraph(text: Inline, style?: ParagraphStyle): Block {
  return { kind: 'paragraph', text, style };
}

export function list(items: readonly string[]): Block {
  return { kind: 'list', items };
}

export function lines(...items: readonly string[]): Block {
  return { kind: 'lines', items };
}

export function span(style: Span['style'], ...text: readonly Inline[]): Span {
  return { style, text };
}

export function section(heading: Omit<Section, 'kind' | 'blocks'>, ...blocks: Blocks): Block {
  return { kind: 'section', ...heading, blocks };
}

export function tight(...blocks: Blocks): Block {
  return { kind: 'group', tight: true, blocks };
}

export function only(formats: Format | readonly Format[], ...blocks: Blocks): Block {
  return { kind: 'only', formats: [formats].flat(), blocks };
}

export function settingsSection(entries: readonly Pair[]): Block {
  return section({ id: 'settings', title: 'Settings', link: 'Settings' }, { kind: 'definitions', entries });
}

/** Rows that need no heading and no mark. */
export function ungrouped(rows: readonly TableRow['cells'][]): RowGroup[] {
  return [{ rows: rows.map((cells) => ({ cells })) }];
}

/** A block that a renderer has to lay out. */
export type Shown = Exclude<Block, { kind: 'only' }>;

/** The blocks that `format` shows, in order. */
export function shownIn(format: Format, blocks: Blocks): Shown[] {
  return blocks.flatMap((block) => {
    if (!block) return [];
    if (!('kind' in block)) return shownIn(format, block);
    if (block.kind !== 'only') return block;
    return block.formats.includes(format) ? shownIn(format, block.blocks) : [];
  });
}

/** Without its styles. */
export function textOf(inline: Inline): string {
  if (typeof inline !== 'object') return inline || '';
  return 'style' in inline ? textOf(inline.text) : inline.map(textOf).join('');
}

/** The places of a table's columns, with the neighbours of one group together. */
export function columnRuns(columns: readonly Column[]): number[][] {
  const runs: number[][] = [];
  for (const [place, { group }] of columns.entries()) {
    if (group !== undefined && group === columns[place - 1]?.group) runs.at(-1)?.push(place);
    else runs.push([place]);
  }
  return runs;
}
