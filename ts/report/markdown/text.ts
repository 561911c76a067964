/** Anyone's text, as GitHub's Markdown that shows it and does nothing else. */
import { plain, plainLines } from '../plain.js';

const LONGEST = 1500;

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

/** One line, of bounded length. Each word that could mean something to GitHub is set as code. */
export function inert(text: string): string {
  // A workflow may print the comment into its log.
  const letters = [...plainLines(plain(text))];
  const cut = letters.length > LONGEST ? `${letters.slice(0, LONGEST).join('')}…` : letters.join('');
  const line = cut.trim().split(/\s+/).map(inertWord).join(' ');
  // "1." would start a list.
  return line.replace(/^(\d+)([.)])(?= |$)/, '$1\\$2');
}

/** `inert`, for a table, where a bar ends the cell even inside code. */
export function inertCell(text: string): string {
  // Some renderers pair up backslashes first, so the run before a bar must be odd.
  return inert(text).replace(/(\\*)\|/g, '$1$1\\|');
}
