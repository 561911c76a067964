/** A corpus's embeddings. They go into checkpoints as they come, and are read back from there, so few are in memory. */
import { at, sum } from '../base/arrays.js';
import { EnvironmentError } from '../base/errors.js';
import type { Entry } from '../data/corpus.js';
import type { Vector } from '../metrics/vectors.js';
import { type Batch, cutNotice, type EmbedTask, embedTexts, imageBatches, textBatches } from '../models/embed.js';
import type { Encoder } from '../models/encoder.js';
import type { KeptCheckpoints } from '../store/checkpoints.js';
import type { Journal } from '../store/journal.js';
import type { Imports } from './import/imports.js';

export interface Row {
  readonly entry: Entry;
  /** The entries that are an image alone share the empty text's, which is never searched for them. */
  readonly text: Vector;
  readonly image: Vector | undefined;
}

export interface Embedded {
  /** How many texts were longer than the model reads. */
  readonly cut: number;
  /** In the corpus's order. */
  rows(): AsyncIterable<Row>;
}

/** For each entry that has an image, the first entry that has the same file. Only that one is embedded. */
export function firstUses(entries: readonly Entry[]): number[] {
  const first = new Map<string, number>();
  return entries.flatMap(({ image }, row) => {
    if (image === undefined) return [];
    if (!first.has(image)) first.set(image, row);
    return first.get(image) ?? row;
  });
}

/** Appends what the journal lacks, and gives the count of cut texts. */
async function fill(journal: Journal<Batch>, batchesFrom: (done: number) => AsyncIterable<Batch>): Promise<number> {
  const cuts: number[] = [];
  let done = 0;
  for await (const { embeddings, cut } of journal.values()) {
    done += embeddings.length;
    cuts.push(cut);
  }
  try {
    for await (const batch of batchesFrom(done)) {
      await journal.append(batch);
      cuts.push(batch.cut);
    }
  } finally {
    await journal.close();
  }
  return sum(cuts);
}

async function* vectorsIn(journal: Journal<Batch>): AsyncGenerator<Vector, Vector | undefined> {
  for await (const { embeddings } of journal.values()) yield* embeddings;
  throw new EnvironmentError(`${journal.path}: this checkpoint changed while in use. Run the command again.`);
}

export async function embedEntries(
  encoder: Encoder,
  entries: readonly Entry[],
  checkpoints: KeptCheckpoints,
  task: Omit<EmbedTask, 'what'>,
  imports: Imports = {},
): Promise<Embedded> {
  const uses = new Map<string, number>();
  for (const { image } of entries) if (image !== undefined) uses.set(image, (uses.get(image) ?? 0) + 1);
  const passages = entries.map(({ text }) => text).filter((text) => text !== '');
  const [images, texts] = [checkpoints.journal<Batch>('images'), checkpoints.journal<Batch>('passages')];
  if (!imports.image)
    await fill(images, (done) => imageBatches(encoder, [...uses.keys()], { ...task, what: 'images' }, done));
  const cut = imports.text
    ? 0
    : await fill(texts, (done) => textBatches(encoder, passages, { ...task, what: 'passages' }, done));
  if (cut > 0) task.onNotice?.(cutNotice(encoder, cut, passages.length, 'passages'));

  const bare = entries.length - passages.length;
  if (bare > 0)
    task.onNotice?.(`Indexing ${bare} of ${entries.length} entries by the image alone, for having no text.`);
  const empty = await embedTexts(encoder, bare > 0 ? [''] : [], { ...task, what: 'passages', onProgress: undefined });

  async function* rows(): AsyncIterable<Row> {
    const [nextImages, nextTexts] = [
      imports.image?.vectors() ?? vectorsIn(images),
      imports.text?.vectors() ?? vectorsIn(texts),
    ];
    const next = async (vectors: typeof nextTexts): Promise<Vector> => (await vectors.next()).value as Vector;
    const shared = new Map<string, Vector>();
    async function imageAt(path: string): Promise<Vector> {
      const known = shared.get(path);
      if (known) return known;
      const vector = await next(nextImages);
      // A copy, since the vector is a view of a whole block of the journal.
      if (!imports.image && uses.get(path) !== 1) shared.set(path, vector.slice());
      return vector;
    }
    try {
      for (const entry of entries) {
        task.signal?.throwIfAborted();
        const text = entry.text === '' ? at(empty.embeddings, 0) : await next(nextTexts);
        yield { entry, text, image: entry.image === undefined ? undefined : await imageAt(entry.image) };
      }
    } finally {
      await nextImages.return(undefined);
      await nextTexts.return(undefined);
    }
  }
  return { cut, rows };
}
