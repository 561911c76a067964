/** A comment's parts, and how they are cut to the length that GitHub accepts. */
import { sum } from '../../base/arrays.js';
import type { Grid, GridCell } from '../grid.js';
import { inert, inertCell } from './text.js';

/** GitHub refuses over 65,536 characters. The rest is left for what a workflow adds. */
const MOST_CHARACTERS = 60_000;
/** A longer table or list starts folded. */
const MOST_OPEN_LINES = 14;
const CUT = '\n_The rest is left out, to fit a comment._';

/** Ready Markdown. `lines` may be cut from the end, and `head` never is. */
export interface Block {
  readonly head?: string;
  readonly lines: readonly string[];
  readonly foot?: string;
}

export function paragraph(text: string): Block {
  return { lines: [inert(text)] };
}

export function footnote(text: string): Block {
  return { lines: [`<sub>${inert(text)}</sub>`] };
}

export function bullets(items: readonly string[]): Block {
  return { lines: items.map((item) => `- ${inert(item)}`) };
}

export function table({ titles, lines }: Grid): Block {
  const row = (cells: readonly string[]): string => `| ${cells.join(' | ')} |`;
  const cell = ({ text, note }: GridCell): string =>
    `${inertCell(text)}${note ? `<br><sub>${inertCell(note)}</sub>` : ''}`;
  const rule = row(titles.map((_, place) => (place === 0 ? ':--' : ':-:')));
  // The titles may be cut too, since any number of defences can be among them.
  return { lines: [`${row(titles.map(inertCell))}\n${rule}`, ...lines.map((line) => row(line.map(cell)))] };
}

/** Puts a title over a block, and folds it if it is long. The title must be ragproof's own words. */
export function titled(title: string, { lines }: Block, folded = lines.length > MOST_OPEN_LINES): Block {
  if (!folded) return { head: `**${title}**\n`, lines };
  return { head: `<details><summary>${title}</summary>\n`, lines, foot: '\n</details>' };
}

function textOf({ head, lines, foot }: Block): string {
  return [head ?? [], lines, foot ?? []].flat().join('\n');
}

function within(block: Block, room: number): string {
  if (textOf(block).length <= room) return textOf(block);
  let left = room - textOf({ ...block, lines: [CUT] }).length;
  const lines = block.lines.filter((line) => {
    left -= line.length + 1;
    return left >= 0;
  });
  return textOf({ ...block, lines: [...lines, CUT] });
}

/** Short blocks stay whole, and the long ones share the room that is left. It ends with a newline. */
export function comment(all: readonly Block[]): string {
  const blocks = all.filter(({ lines }) => lines.length > 0);
  const texts = new Map<Block, string>();
  for (const block of blocks.toSorted((a, b) => textOf(a).length - textOf(b).length)) {
    const room = MOST_CHARACTERS - sum([...texts.values()].map((text) => text.length));
    texts.set(block, within(block, room / (blocks.length - texts.size)));
  }
  return `${blocks.map((block) => texts.get(block)).join('\n\n')}\n`;
}
