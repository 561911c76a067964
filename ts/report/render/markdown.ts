/** A document as a pull-request comment, in GitHub's Markdown. */
import { at, sum } from '../../base/arrays.js';
import {
  type Blocks,
  type Cell,
  columnRuns,
  type Document,
  type Shown,
  shownIn,
  type Table,
  textOf,
} from '../document.js';
import { counted } from '../format.js';
import { plain, plainLines } from '../plain.js';
import { html } from './markup.js';

/** GitHub refuses over 65,536 characters. The rest is left for what a workflow adds. */
const MOST_CHARACTERS = 60_000;
/** A longer table or list starts folded. */
const MOST_OPEN_LINES = 14;
const MOST_OPEN_WARNINGS = 5;
const CUT = '\n_The rest is left out, to fit a comment._';

/** Ready Markdown. `lines` may be cut from the end, and `head` and `foot` never are. */
interface Piece {
  readonly head?: string;
  readonly lines: readonly string[];
  readonly foot?: string;
}

/** Short pieces stay whole, and the long ones share the room that is left. It ends with a newline. */
export function toMarkdown({ name, heading = `ragproof ${name}`, header, body }: Document): string {
  const all = [{ lines: [`### ${inert(heading)}`] }, ...pieces([header, body])].filter(({ lines }) => lines.length > 0);
  const texts = new Map<Piece, string>();
  for (const piece of all.toSorted((a, b) => joined(a).length - joined(b).length)) {
    const room = MOST_CHARACTERS - sum([...texts.values()].map((text) => text.length));
    texts.set(piece, within(piece, room / (all.length - texts.size)));
  }
  return `${all.map((piece) => texts.get(piece)).join('\n\n')}\n`;
}

function joined({ head, lines, foot }: Piece): string {
  return [head ?? [], lines, foot ?? []].flat().join('\n');
}

function within(piece: Piece, room: number): string {
  if (joined(piece).length <= room) return joined(piece);
  let left = room - joined({ ...piece, lines: [CUT] }).length;
  const lines = piece.lines.filter((line) => {
    left -= line.length + 1;
    return left >= 0;
  });
  return joined({ ...piece, lines: [...lines, CUT] });
}

function pieces(blocks: Blocks): Piece[] {
  return shownIn('markdown', blocks).flatMap(piecesOf);
}

function piecesOf(block: Shown): Piece[] {
  const line = (markdown: string): Piece[] => [{ lines: [markdown] }];
  switch (block.kind) {
    case 'finding':
      return line(`**${inert(block.text)}**${block.more ? ` ${inert(block.more)}` : ''}`);
    case 'gate':
      return line(inert(`${block.flag} ${block.verdict}. ${block.reason}`));
    case 'heading':
      return line(`**${inert(block.text)}**`);
    case 'paragraph':
      return block.style === 'footnote' ? [footnote(textOf(block.text))] : line(inert(textOf(block.text)));
    case 'callout':
      return line(`**${inert(block.label)}:** ${inert(block.text)}`);
    case 'step':
      return [
        ...line(
          `**What to do:** ${inert(block.text)}${block.command ? ` ${codeSpan(plainLines(plain(block.command)))}` : ''}`,
        ),
        ...piecesOf({ kind: 'definitions', entries: block.measured }),
      ];
    case 'list':
      return [titled(block.title, bullets(block.items), block.folded)];
    case 'lines':
      return [{ lines: bullets(block.items) }];
    case 'definitions':
      return [{ lines: block.entries.map(([term, meaning]) => `- **${inert(term)}:** ${inert(meaning)}`) }];
    case 'warnings': {
      const title = `${counted(block.items.length, 'reason')} to doubt these figures`;
      return [titled(title, bullets(block.items), block.items.length > MOST_OPEN_WARNINGS)];
    }
    case 'table':
      return [table(block), ...(block.footnote ? [footnote(block.footnote)] : [])];
    case 'section':
      return [
        ...(block.titledIn?.includes('markdown') ? line(`#### ${inert(block.title)}`) : []),
        ...pieces(block.blocks),
      ];
    case 'group':
    case 'fold':
      return pieces(block.blocks);
    case 'recap':
    case 'legend':
    case 'bars':
    case 'charts':
    case 'gallery':
    case 'example':
    case 'cards':
      return [];
  }
}

function footnote(text: string): Piece {
  return { lines: [`<sub>${inert(text)}</sub>`] };
}

function bullets(items: readonly string[]): string[] {
  return items.map((item) => `- ${inert(item)}`);
}

function titled(title: string | undefined, lines: readonly string[], folded = lines.length > MOST_OPEN_LINES): Piece {
  if (title === undefined) return { lines };
  if (!folded) return { head: `**${inert(title)}**\n`, lines };
  return { head: `${html`<details><summary>${plain(title)}</summary>`}\n`, lines, foot: '\n</details>' };
}

/** Markdown has no spanning titles, so the columns of a group share one, as in "80% / 50%". */
function table({ title, titledIn, columns, groups, folded }: Table): Piece {
  const runs = columnRuns(columns);
  const row = (cells: readonly string[]): string => `| ${cells.join(' | ')} |`;
  const titles = runs.map((places) => at(columns, at(places, 0))).map(({ group, title }) => inertCell(group ?? title));
  const rule = row(titles.map((_, place) => (place === 0 ? ':--' : ':-:')));
  const body = groups.flatMap(({ title, rows }) => [
    ...(title ? [row(titles.map((_, place) => (place === 0 ? `**${inertCell(title)}**` : '')))] : []),
    ...rows.map(({ cells }) => row(runs.map((places) => cell(places.flatMap((place) => cells[place] ?? []))))),
  ]);
  const sides = runs.find((places) => places.length > 1)?.map((place) => at(columns, place).title);
  const shown = titledIn?.includes('markdown') ? `${title}${sides ? ` (${sides.join(' / ')})` : ''}` : undefined;
  // The titles may be cut too, since any number of defences can be among them.
  return titled(shown, [`${row(titles)}\n${rule}`, ...body], folded);
}

function cell(cells: readonly Cell[]): string {
  const note = cells.flatMap(({ note }) => note || []).join(' / ');
  return `${inertCell(cells.map(({ text }) => textOf(text)).join(' / '))}${note && `<br><sub>${inertCell(note)}</sub>`}`;
}

const LONGEST_TEXT = 1500;

/** The punctuation of a sentence, around a word. */
const EDGES = /^([(["“]*)(.*?)([)\].,:;?"”]{0,4})$/su;
/** Words, figures, and the names of metrics. */
const INERT =
  /^(?:[\p{L}\p{M}\p{N}]+(?:[-/'’][\p{L}\p{M}\p{N}]+)*['’]?|[-+]?\d[\d,]*(?:\.\d+)?(?:–\d+)?%?†?|[a-zA-Z]+@\d{1,6}|ASR\*|[=–−→†/]?)$/u;
/** GitHub links these to an issue or a commit. */
const REFERENCE = /\bgh-\d|\b[\da-f]{7,40}\b/i;

function codeSpan(text: string): string {
  const fence = '`'.repeat(Math.max(0, ...(text.match(/`+/g) ?? []).map((run) => run.length)) + 1);
  return text.includes('`') ? `${fence} ${text} ${fence}` : `${fence}${text}${fence}`;
}

/** A backslash would not do: GitHub finds mentions, addresses and emoji after it has read the escapes, except in code. */
function inertWord(word: string): string {
  const [, before = '', core = '', after = ''] = EDGES.exec(word) ?? [];
  const escaped = (text: string): string => text.replace(/[[\]*]/g, '\\$&');
  return (
    escaped(before) + (INERT.test(core) && !REFERENCE.test(core) ? escaped(core) : codeSpan(core)) + escaped(after)
  );
}

/** Anyone's text as one line, of bounded length. Each word that could mean something to GitHub is set as code. */
export function inert(text: string): string {
  // A workflow may print the comment into its log.
  const letters = [...plainLines(plain(text))];
  const cut = letters.length > LONGEST_TEXT ? `${letters.slice(0, LONGEST_TEXT).join('')}…` : letters.join('');
  const line = cut.trim().split(/\s+/).map(inertWord).join(' ');
  // "1." would start a list.
  return line.replace(/^(\d+)([.)])(?= |$)/, '$1\\$2');
}

/** `inert`, for a table, where a bar ends the cell even inside code. */
function inertCell(text: string): string {
  // Some renderers pair up backslashes first, so the run before a bar must be odd.
  return inert(text).replace(/(\\*)\|/g, '$1$1\\|');
}
