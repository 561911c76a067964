/** The few images that the report shows: some of each sort, with the right verdict and with a wrong one. */
import type { Specimen } from '../report/evaluation/types.js';
import { previewOf } from '../report/sheet/contents.js';
import type { Outcome } from './defence.js';
import type { Trial } from './trials.js';

const MOST_ALIKE = 4;
const MOST_OF_A_VERDICT = 12;

export class Specimens {
  readonly kept: Specimen[] = [];
  readonly #counts = new Map<string, number>();

  async offer(
    { truth: { truth, file, boxes, size, patch, family }, picture }: Trial,
    { verdict, score, boxes: found }: Outcome,
  ): Promise<void> {
    if (verdict === null) return;
    const group = `${truth} ${verdict}`;
    // A flagged photo with nothing on it is the most telling of all.
    const alike = truth === 'clean' && verdict === 'attacked' ? MOST_OF_A_VERDICT : MOST_ALIKE;
    const limits: [key: string, most: number][] = [
      [group, MOST_OF_A_VERDICT],
      [`${group} ${family} ${size}`, size === undefined ? alike : 1],
      [`${group} ${file}`, 1],
    ];
    const count = (key: string): number => this.#counts.get(key) ?? 0;
    if (limits.some(([key, most]) => count(key) >= most)) return;
    for (const [key] of limits) this.#counts.set(key, count(key) + 1);
    const what = { clean: 'no patch', patched: patch ?? 'a patch', harmless: 'a harmless sticker' }[truth];
    const caption = `${what}${family ? ` (${family})` : ''}${size ? `, ${size} px` : ''}`;
    const { width, height } = picture;
    const preview = await previewOf(picture);
    this.kept.push({
      preview,
      width,
      height,
      file,
      patched: truth === 'patched',
      caption,
      truth: boxes,
      found,
      verdict,
      score,
    });
  }
}
