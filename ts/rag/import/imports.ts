/** Embeddings that the user has already, in place of the retriever's. */
import { rmSync } from 'node:fs';
import { stat } from 'node:fs/promises';
import { fileError, InputError } from '../../base/errors.js';
import { nonEmpty } from '../../base/options.js';
import type { Scope } from '../../base/scope.js';
import type { TaskOptions } from '../../base/task.js';
import type { Entry } from '../../data/corpus.js';
import { isNpy, NPY_HEAD_BYTES } from '../../data/npy.js';
import { isParquet } from '../../data/source.js';
import type { Vector } from '../../metrics/vectors.js';
import type { Encoder } from '../../models/encoder.js';
import { sha256File } from '../../store/checksum.js';
import { unfinishedPath } from '../../store/write.js';
import type { Fusion } from '../fusion.js';
import { checkAgreement } from './agreement.js';
import { fromNpy } from './from-npy.js';
import { fromParquet } from './from-parquet.js';
import { readBytes, vectorsAt } from './matrix.js';
import type { Found, Modality, Wanted } from './wanted.js';

const WHAT = 'embeddings file';
const OPTIONS = { text: 'embeddings', image: 'imageEmbeddings' } as const;
const FLAGS = { text: '--embeddings', image: '--image-embeddings' } as const;

export interface ImportOptions {
  /** The texts' embeddings, if you have them: NPY with rows in the corpus's order, or Parquet with ids. */
  readonly embeddings?: string | undefined;
  /** The same for the images. */
  readonly imageEmbeddings?: string | undefined;
}

export interface Imported {
  /** Of the file. */
  readonly sha256: string;
  /** One for each entry that has the modality, in the corpus's order. */
  vectors(): AsyncGenerator<Vector, undefined>;
}

export type Imports = { readonly [Kind in Modality]?: Imported };

export interface ImportFile {
  readonly modality: Modality;
  readonly file: string;
  readonly head: Buffer;
  readonly size: number;
}

/** Needs neither the corpus nor the model, so a wrong path is named at once. */
export async function findImportFiles(options: ImportOptions): Promise<ImportFile[]> {
  const files: ImportFile[] = [];
  for (const modality of ['text', 'image'] as const) {
    const given = options[OPTIONS[modality]];
    if (given === undefined) continue;
    const file = nonEmpty(OPTIONS[modality], given);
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
        `${file}: the corpus has no ${modality}s for it to stand for. Leave out ${FLAGS[modality]}.`,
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
