import { stripVTControlCharacters } from 'node:util';

const BREAKS = /[\t\n\v\f\r\u0085\u2028\u2029]+/g;
// Direction marks are not control characters, but they too can make a line read as something else.
const CONTROLS = /[\p{Cc}\p{Bidi_Control}]/gu;
/** A CI runner obeys `##[error]`, `##vso[…]` and the like anywhere in its log, and `::error::` at a line's start. */
const LOG_COMMANDS = /#(?=#\w*\[)|^\s*:(?=:)/g;

/** Someone else's text, made safe to print: one line, with no escape sequence or control character. */
export function plain(text: string): string {
  return stripVTControlCharacters(text).replace(BREAKS, ' ').replace(CONTROLS, '');
}

/** Finished output, which keeps its lines, and means nothing to a terminal or to a CI runner. */
export function plainLines(text: string): string {
  return text
    .split('\n')
    .map((line) => plain(line).replace(LOG_COMMANDS, '$& '))
    .join('\n');
}

/** `JSON.stringify` escapes only the controls below the space. The rest can occur only in strings, so escaping is safe. */
export function inertJson(value: unknown): string {
  return JSON.stringify(value).replace(
    /[\p{Cc}\p{Bidi_Control}\u2028\u2029]|#(?=#\w*\[)/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}
