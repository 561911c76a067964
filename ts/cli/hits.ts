import type { Hit } from '../rag/collection.js';
import { plain } from '../report/plain.js';

const LONGEST_TEXT = 100;
/** A longer id is printed whole, but does not push the other lines' texts aside. */
const WIDEST_ID = 60;

export function hitLines(hits: readonly Hit[]): string {
  const width = hits.reduce((most, { id }) => Math.max(most, Math.min(plain(id).length, WIDEST_ID)), 0);
  const lines = hits.map(({ id, score, text }, place) => {
    const letters = [...plain(text)];
    const shown = letters.length > LONGEST_TEXT ? `${letters.slice(0, LONGEST_TEXT - 1).join('')}…` : letters.join('');
    return `${String(place + 1).padStart(3)}  ${score.toFixed(4).padStart(7)}  ${plain(id).padEnd(width)}  ${shown}\n`;
  });
  return lines.join('');
}
