import { stripVTControlCharacters } from 'node:util';

const BREAKS = /[\t\n\v\f\r\u0085\u2028\u2029]+/g;
// Direction marks are not control characters, but they too can make a line read as something else.
const CONTROLS = /[\p{Cc}\p{Bidi_Control}]/gu;

/** Someone else's text, made safe to print: one line, with no escape sequence or control character. */
export function plain(text: string): string {
  return stripVTControlCharacters(text).replace(BREAKS, ' ').replace(CONTROLS, '');
}
