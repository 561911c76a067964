/** The few pictures that the report shows: some of each sort, with the right verdict and with a wrong one. */
import type { Specimen } from '../../report/evaluation/types.js';
import { previewOf } from '../../report/sheet/contents.js';
import type { Outcome } from './defence.js';
import type { Trial } from './trials.js';

const MOST_OF_A_FAMILY = 2;
const MOST_OF_A_VERDICT = 12;

export class Specimens {
  readonly kept: Specimen[] = [];
  readonly #counts = new Map<string, number>();

  async offer(
    { truth: { truth, file, boxes, size, patch, family }, picture }: Trial,
    { verdict, score, boxes: found }: Outcome,
  ): Promise<void> {
    const group = `${truth} ${verdict}`;
    const sort = `${group} ${family}`;
    const count = (key: string): number => this.#counts.get(key) ?? 0;
    // A flagged photo with nothing on it is the most telling of all.
    const most = truth === 'clean' && verdict === 'attacked' ? MOST_OF_A_VERDICT : MOST_OF_A_FAMILY;
    if (count(group) >= MOST_OF_A_VERDICT || count(sort) >= most) return;
    for (const key of [group, sort]) this.#counts.set(key, count(key) + 1);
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
