/** How an index's cost grows with its corpus. */
import { readdir, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { range, sum } from '../dist/base/arrays.js';
import { Draws } from '../dist/base/draws.js';
import { packagePath } from '../dist/base/package.js';
import { readCorpus } from '../dist/data/corpus.js';
import { type Context, short } from './context.js';
import { inProcess } from './process.js';

const TINY = packagePath('test', 'fixtures', 'models', 'tiny-siglip');
const WORDS_A_PASSAGE = 20;

/** Of the demo's words, drawn at random, so that no two passages are alike. */
async function writeCorpus(file: string, count: number): Promise<void> {
  const words = (await readCorpus(packagePath('demo', 'passages.jsonl'))).flatMap(({ text }) => text.split(' '));
  const draws = new Draws('scale');
  const text = (): string =>
    range(WORDS_A_PASSAGE)
      .map(() => draws.pick(words))
      .join(' ');
  await writeFile(
    file,
    range(count)
      .map((id) => `${JSON.stringify({ id: `p${id}`, text: text() })}\n`)
      .join(''),
  );
}

/** On a tiny model, so that what grows with the corpus is not hidden under the weights. Search is exact at each size. */
export async function indexGrowth(
  { scratch, threads, print }: Pick<Context, 'scratch' | 'threads' | 'print'>,
  counts: readonly number[] = [30_000, 300_000],
): Promise<void> {
  for (const count of counts) {
    const [corpus, out] = [join(scratch, `corpus-${count}.jsonl`), join(scratch, `index-${count}`)];
    await writeCorpus(corpus, count);
    const job = { corpus, out, retriever: TINY, search: 'exact', threads };
    const cost = await inProcess<{ seconds: number; cpuSeconds: number; bytes: number }>('index-process.js', job);
    const indexBytes = sum(
      await Promise.all((await readdir(out)).map(async (name) => (await stat(join(out, name))).size)),
    );
    print({
      name: `index on a tiny model, ${count.toLocaleString('en')} passages`,
      text: `${short(cost.seconds)} s, ${short(cost.cpuSeconds)} CPU s, ${short(cost.bytes / 1e6)} MB at most, for ${short(indexBytes / 1e6)} MB on disk`,
      figures: { ...cost, indexBytes },
    });
  }
}
