/** Queries are embedded by the retriever, so imported vectors are of use only if it would have made them too. */
import { at, range } from '../../base/arrays.js';
import { InputError } from '../../base/errors.js';
import type { TaskOptions } from '../../base/task.js';
import { median } from '../../metrics/median.js';
import { cosine, norm, type Vector } from '../../metrics/vectors.js';
import { embedImages, embedTexts } from '../../models/embed.js';
import type { Encoder } from '../../models/encoder.js';
import { readRows } from './matrix.js';
import { type Found, idAt, type Wanted } from './wanted.js';

const SAMPLE = 24;
/** Another precision or resize stays above this. Another model or pooling falls far below. */
const LEAST_COSINE = 0.95;
const SAME_COSINE = 0.999;
/** A few may differ for a cause of their own, such as a long text that was cut elsewhere. */
const MOST_DIFFERING = 1 / 4;

/** Spread evenly from the first to the last, so that a row that slipped anywhere shows. */
export function sampleOf(count: number): number[] {
  const size = Math.min(SAMPLE, count);
  return range(size).map((index) => Math.round((index * (count - 1)) / Math.max(size - 1, 1)));
}

/** Refuses a clear mismatch. Gives how long the imported vectors are, as a share of the retriever's own. */
export async function checkAgreement(
  wanted: Wanted,
  { matrix, rows }: Found,
  encoder: Encoder,
  { signal, onNotice }: TaskOptions,
): Promise<number> {
  const { file, modality, entries, places } = wanted;
  const sample = sampleOf(places.length);
  const inputs = sample.map((index) => at(entries, at(places, index))[modality] ?? '');
  const task = { signal, precision: 'float32', what: `${modality}s` } as const;
  const own =
    modality === 'text'
      ? (await embedTexts(encoder, inputs, task)).embeddings
      : await embedImages(encoder, inputs, task);
  const given = await Promise.all(sample.map((index) => readRows(matrix, at(rows, index), 1)));
  const cosines = given.map((vector, index) => cosine(vector, at(own, index)));

  // Some models put all their embeddings close together, so a high cosine alone does not show the right row.
  const differs = (vector: Vector, found: number): boolean =>
    found < LEAST_COSINE || (found < SAME_COSINE && own.some((other) => cosine(vector, other) > found));
  const differing = given.filter((vector, index) => differs(vector, at(cosines, index))).length;
  const least = Math.min(...cosines);
  const worst = `${least.toFixed(4)} for ${idAt(wanted, at(sample, cosines.indexOf(least)))}`;
  const figures = `median cosine ${median(cosines).toFixed(4)}, least ${worst}`;
  const tried = `${sample.length} sampled ${modality}s`;
  if (differing > MOST_DIFFERING * sample.length) {
    throw new InputError(
      `${file}: ${encoder.name} gives other embeddings for ${differing} of ${tried} (${figures}). Name the model that made them with --retriever, and check that each row belongs to its entry.`,
    );
  }
  const doubt = differing > 0 ? ' Check that the others have not changed since they were embedded.' : '';
  onNotice?.(`${file}: ${encoder.name} reproduces ${sample.length - differing} of ${tried} (${figures}).${doubt}`);
  return median(given.map((vector, index) => norm(vector) / norm(at(own, index))));
}
