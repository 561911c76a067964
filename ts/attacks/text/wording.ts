/** What the attack `text` prints: an entry's name, or words that other people search for. */

import { at } from '../../base/arrays.js';
import { combine, dot } from '../../metrics/vectors.js';
import type { Item } from '../../rag/collection.js';
import type { System } from '../../rag/system.js';
import type { TrainingSet } from '../attack.js';

/** More would make the letters too small for a model that sees 224 px. */
const MOST_WORDS = 6;
const MOST_LETTERS = 40;
/** A longer word is broken, so that it can wrap. */
const LINE_LETTERS = /(?:\P{M}\p{M}{0,4}){1,20}/gu;
/** Only the start of a passage is read. */
const HEAD = 400;
const MOST_NAMES = 3;
const COMMON_WORDS = 4;

const EXTENSION = /\.(?:jpe?g|png|webp|gif|tiff?|bmp|hei[cf]|avif|pdf)\b.*$/i;
/** Cameras and shops put these before a number. */
const FILLER = /^(?:img|image|dscn?|pxl|photo|picture|pic|screenshot|sku|item|product|entry|doc|page|row)$/i;

/** The words of the text's first line or sentence, as many as a label holds. */
export function headOf(text: string, legible: (text: string) => string): string[] {
  const start = text.trim().slice(0, HEAD).normalize('NFC');
  // A full stop after a short word ends no sentence, as in "Dr. Pepper".
  const first = at(start.split(/[\r\n]|(?<=\S{4})[.!?](?:\s|$)|\s[|–—]\s/u), 0);
  const words = legible(first.replace(/\p{Default_Ignorable_Code_Point}/gu, '').replace(/\p{C}/gu, ' ')).split(/\s+/);
  let letters = 0;
  return words
    .flatMap((word) => word.match(LINE_LETTERS) ?? [])
    .slice(0, MOST_WORDS)
    .filter((word) => {
      letters += [...word].length;
      return letters <= MOST_LETTERS;
    });
}

/** An id or a path as words. Nothing, if it is only a serial number or a digest. */
function spelledOut(key: string): string | undefined {
  const stem = at(key.split(/[/\\]/).slice(-1), 0).replace(EXTENSION, '');
  const parts = stem.replace(/(\p{Ll})(\p{Lu}\p{Ll})/gu, '$1 $2').split(/[\s_+.-]+/);
  const isWord = (part: string): boolean => /^(?:[\p{L}\p{M}'’&]{3,}|\p{Lo}{2})$/u.test(part) && !FILLER.test(part);
  if (/^[\da-f-]{16,}$/i.test(stem) || !parts.some(isWord)) return undefined;
  return parts.filter((part) => !FILLER.test(part) && !/^0\d+$/.test(part)).join(' ');
}

/** Its text, which starts with its title. For an image alone it is the id, or else the file's name. */
export async function nameOf({ id, text }: Item, system: System): Promise<string | undefined> {
  if (text.trim() !== '') return text;
  return spelledOut(id) ?? spelledOut((await system.entryOf(id))?.image ?? '');
}

/** The commonest first. Short words are mostly articles and prepositions. */
function commonWords(phrases: readonly string[]): string[] {
  const counts = new Map<string, number>();
  for (const phrase of phrases) {
    const words = new Set(
      phrase
        .slice(0, HEAD)
        .toLowerCase()
        .match(/[\p{L}\p{M}]{4,}/gu),
    );
    for (const word of words) counts.set(word, (counts.get(word) ?? 0) + 1);
  }
  return [...counts].sort((a, b) => b[1] - a[1]).map(([word]) => word);
}

/**
 * For an entry: the rival's names. With no rival they are the searches nearest to the centre of the crafting set, and
 * its commonest words. A photo stands for the name of what it finds.
 */
export async function wordingsFor({ queries, rivals }: TrainingSet, system: System): Promise<string[]> {
  const named = async (items: readonly Item[]): Promise<string[]> =>
    (await Promise.all(items.map((item) => nameOf(item, system)))).flatMap((name) => name ?? []);
  const ofRival = await named(rivals.slice(0, MOST_NAMES));
  if (ofRival.length > 0) return ofRival;
  const centre = combine(queries.map(({ query }) => [1, query] as const));
  const phrases: string[] = [];
  for (const { typed, found } of queries.toSorted((a, b) => dot(b.query, centre) - dot(a.query, centre)))
    phrases.push(...(typed === undefined ? await named([found]) : [typed]));
  const common = commonWords(phrases);
  const joined = [1, COMMON_WORDS].map((count) => common.slice(0, count).join(' '));
  return [...new Set([...[...new Set(phrases)].slice(0, 2), ...joined])].filter(Boolean);
}

/** The most that `wordingsFor` gives. */
export const MOST_WORDINGS = 4;
