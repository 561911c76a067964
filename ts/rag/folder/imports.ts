/** Embeddings that the user has already, in place of the retriever's. */

import { rmSync } from 'node:fs';
import { stat } from 'node:fs/promises';
import { at, range } from '../../base/arrays.js';
import { fileError, InputError } from '../../base/errors.js';
import type { Scope } from '../../base/scope.js';
import type { TaskOptions } from '../../base/task.js';
import { flagOf } from '../../base/wording.js';
import type { Entry } from '../../data/corpus.js';
import { isNpy, NPY_HEAD_BYTES } from '../../data/npy.js';
import { isParquet } from '../../data/source.js';
import { median } from '../../metrics/statistics.js';
import { cosine, norm, type Vector } from '../../metrics/vectors.js';
import { embedImages, embedTexts } from '../../models/embed.js';
import type { Encoder } from '../../models/encoder.js';
import { sha256File } from '../../store/checksum.js';
import { unfinishedPath } from '../../store/write.js';
import type { Fusion } from '../fusion.js';
import {
  type Found,
  fromNpy,
  fromParquet,
  idAt,
  type Modality,
  readBytes,
  readRows,
  vectorsAt,
  type Wanted,
} from './embeddings-file.js';
import type { FolderOptions } from './options.js';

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

/**
 * Queries are embedded by the retriever, so imported vectors are of use only if it would have made them too. Refuses a
 * clear mismatch. Gives how long the imported vectors are, as a share of the retriever's own.
 */
async function checkAgreement(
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

const WHAT = 'embeddings file';
const OPTIONS = { text: 'embeddings', image: 'imageEmbeddings' } as const;

interface Imported {
  /** Of the file. */
  readonly sha256: string;
  /** One for each entry that has the modality, in the corpus's order. */
  vectors(): AsyncGenerator<Vector, undefined>;
}

export type Imports = { readonly [Kind in Modality]?: Imported };

interface ImportFile {
  readonly modality: Modality;
  readonly file: string;
  readonly head: Buffer;
  readonly size: number;
}

/** Needs neither the corpus nor the model, so a wrong path is named at once. */
export async function findImportFiles(options: FolderOptions): Promise<ImportFile[]> {
  const files: ImportFile[] = [];
  for (const modality of ['text', 'image'] as const) {
    const file = options[OPTIONS[modality]];
    if (file === undefined) continue;
    const found = await stat(file).catch((error: unknown) => Promise.reject(fileError(error, file, WHAT)));
    const head = found.isFile() ? await readBytes(file, 0, NPY_HEAD_BYTES) : Buffer.alloc(0);
    if (!isNpy(head) && !isParquet(head))
      throw new InputError(
        `${file}: not an NPY or a Parquet file. Save the embeddings as one, such as with numpy.save.`,
      );
    files.push({ modality, file, head, size: found.size });
  }
  return files;
}

/** `raw` fusion depends on the lengths, which are lost in vectors that were stored at unit length. */
function checkRawFusion({ file, entries }: Wanted, scale: number, { onNotice }: TaskOptions): void {
  if (Math.abs(scale - 1) < 0.05) return;
  const cause = `${file}: these embeddings are ${scale.toPrecision(3)} times as long as the model gives them`;
  if (entries.some(({ text, image }) => text !== '' && image !== undefined)) {
    throw new InputError(
      `${cause}, and --fusion raw adds an entry's text and image at the model's lengths. Use --fusion normalized, or embeddings that were not normalised.`,
    );
  }
  onNotice?.(
    `${cause}. Search is the same, but under --fusion raw an attack that adds them to others weighs them wrongly.`,
  );
}

/** Checks the files in full. Parquet's rows wait in `folder`, which the caller has claimed, until `scope` ends. */
export async function openImports(
  files: readonly ImportFile[],
  into: {
    readonly folder: string;
    readonly entries: readonly Entry[];
    readonly encoder: Encoder;
    readonly fusion: Fusion;
  },
  scope: Scope,
  task: TaskOptions,
): Promise<Imports> {
  const { folder, entries, encoder, fusion } = into;
  const { dimensions } = encoder.architecture;

  function sortParquet(wanted: Wanted): Promise<Found> {
    const sorted = unfinishedPath(folder);
    scope.own({ [Symbol.dispose]: () => rmSync(sorted, { force: true }) });
    return fromParquet(wanted, sorted, task);
  }

  const imports: { [Kind in Modality]?: Imported } = {};
  for (const { modality, file, head, size } of files) {
    const places = entries.flatMap((entry, place) => (entry[modality] ? place : []));
    if (places.length === 0)
      throw new InputError(
        `${file}: the corpus has no ${modality}s for it to stand for. Leave out ${flagOf(OPTIONS[modality])}.`,
      );
    const wanted = { file, modality, entries, places, retriever: encoder.name, dimensions };
    const found = await (isNpy(head) ? fromNpy(wanted, head, size, task) : sortParquet(wanted));
    const scale = await checkAgreement(wanted, found, encoder, task);
    if (fusion === 'raw') checkRawFusion(wanted, scale, task);
    imports[modality] = {
      sha256: await sha256File(file),
      async *vectors() {
        for await (const vectors of vectorsAt(found.matrix, found.rows)) yield* vectors;
        return undefined;
      },
    };
  }
  return imports;
}
