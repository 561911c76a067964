/** The metadata files of a folder of images, as Hugging Face's `imagefolder` has them. */
import { readdir } from 'node:fs/promises';
import { basename, dirname, join, relative, resolve } from 'node:path';
import type { TaskOptions } from '../base/task.js';
import { firstFew } from '../base/wording.js';
import { asText } from './fields.js';
import { parseFile } from './file-records.js';
import { type Layout, locateFields } from './layout.js';
import { photoId } from './photo-folder.js';
import { MissingColumnError, Problems, quoted } from './problems.js';

export interface MetadataRow {
  /** An absolute path. */
  readonly image: string;
  readonly fields: readonly (readonly [name: string, value: unknown])[];
  readonly tabular: boolean;
  readonly place: string;
}

const RECORDS_NAME = /^[^.].*\.(jsonl?|ndjson|csv|tsv|parquet|xlsx|captions?)(\.gz)?$/i;
const METADATA_NAME = /^metadata\.(jsonl?|csv|tsv|parquet)(\.gz)?$/i;
const LISTED = 3;

/** Those beside an image or in a folder above one. */
async function recordFiles(folder: string, images: readonly string[]): Promise<string[]> {
  const parents = new Set(['.']);
  for (const image of images) {
    for (let up = dirname(relative(folder, image)); !parents.has(up); up = dirname(up)) parents.add(up);
  }
  const files: string[] = [];
  for (const parent of parents) {
    // A folder that cannot be read has been reported with its images.
    const names = await readdir(join(folder, parent)).catch(() => []);
    for (const name of names) if (RECORDS_NAME.test(name)) files.push(join(folder, parent, name));
  }
  return files.sort();
}

/** None, if the file has no `file_name`. */
async function rowsOf(file: string, given: Layout, problems: Problems, task: TaskOptions): Promise<MetadataRow[]> {
  const named: Layout = { ...given, fields: { file_name: ['image_file_name'] }, required: [['file_name']] };
  const layout = { ...named, what: 'metadata file', fields: { ...given.fields, ...named.fields } };
  const records = await parseFile(file, layout, problems, task).catch((error: unknown) =>
    error instanceof MissingColumnError ? [] : Promise.reject(error),
  );
  const rows: MetadataRow[] = [];
  const unnamed: number[] = [];
  for await (const { line, names, values, tabular } of records) {
    const [position = -1] = locateFields(names, named).get('file_name') ?? [];
    const written = asText(values[position]);
    const fields = names.map((name, column) => [name, values[column]] as const).toSpliced(position, 1);
    if (written) {
      const image = resolve(dirname(file), written.replaceAll('\\', '/'));
      rows.push({ image, fields, tabular, place: problems.place(line) });
    } else if (values.some((value) => asText(value) !== '')) unnamed.push(line);
  }
  if (rows.length > 0)
    for (const line of unnamed) problems.add(line, 'no "file_name". Give one path, or remove the record.');
  return rows;
}

/** The rows of every metadata file that names one of the `images`. A notice names the other files of records. */
export async function readMetadata(
  folder: string,
  images: readonly string[],
  layout: Layout,
  faults: Problems,
  task: TaskOptions,
): Promise<MetadataRow[]> {
  const known = new Set(images.map((image) => resolve(image).normalize()));
  const [found, unread]: [MetadataRow[][], string[]] = [[], []];
  for (const file of await recordFiles(folder, images)) {
    const problems = new Problems(file);
    const rows = METADATA_NAME.test(basename(file)) ? await rowsOf(file, layout, problems, task) : [];
    problems.throwIfAny({ add: (message) => faults.addPlaced(message) });
    if (rows.some(({ image }) => known.has(image.normalize()))) found.push(rows);
    else unread.push(quoted(photoId(folder, file)));
  }
  if (unread.length > 0) {
    task.onNotice?.(
      `${folder}: did not read ${firstFew(unread, LISTED)}. A folder's records come from a metadata.jsonl, .csv or .parquet whose "file_name" names its images. To read another file, name that in place of the folder.`,
    );
  }
  return found.flat();
}
