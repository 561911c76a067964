/** A folder's images and texts as records: one a file, one for an image and the text of its name, or one a row of metadata. */

import { readdir } from 'node:fs/promises';
import { basename, dirname, join, posix, relative, resolve } from 'node:path';
import pLimit from 'p-limit';
import { at, chunks } from '../base/arrays.js';
import { InputError, messageOf } from '../base/errors.js';
import { lazy } from '../base/lazy.js';
import { nestsTooDeep } from '../base/nesting.js';
import { pacer } from '../base/pace.js';
import type { TaskOptions } from '../base/task.js';
import { firstFew } from '../base/wording.js';
import { faultsInOne } from '../image/list.js';
import { fileOf, isPdfName } from '../store/pages.js';
import { asText, pathIds } from './fields.js';
import { parseFile } from './file-records.js';
import { isUrl } from './image-cell.js';
import { relativeId, surveyImagesAndTexts, TEXT_NAME } from './image-folder.js';
import { type Layout, locateFields, plainName, type RawRecord } from './layout.js';
import { isTooDeep, MissingColumnError, Problems, quoted, tooDeep } from './problems.js';
import { readUtf8 } from './source.js';

export interface FolderOptions extends TaskOptions {
  /** Makes a notice of the subfolders and links that cannot be read, in place of an error. */
  readonly skipMissing?: boolean | undefined;
}

interface Text extends TextFile {
  readonly path: string;
  /** The image that the front matter names. */
  readonly image: string | undefined;
}

interface Item {
  readonly id: string;
  readonly photo?: string;
  readonly text?: Text | undefined;
  readonly row?: MetadataRow;
}

const TEXTS_AT_ONCE = 8;
/** What accompanies a set of photos, and is not about any of them. */
const BOILERPLATE = /^(readme|licen[cs]e|copying|credits|attributions?|notice)\b/i;

/** In the order of their paths. `body` is the field that a text fills. */
export async function readFolder(
  folder: string,
  layout: Layout,
  body: NonNullable<Layout['body']>,
  problems: Problems,
  task: FolderOptions,
): Promise<RawRecord[]> {
  const { skipMissing, onNotice } = task;
  // A query is one image, so only a corpus takes PDFs.
  const { images, texts, gaps } = await surveyImagesAndTexts(folder, body === 'text');
  const faults = [...gaps.values()];
  if (!skipMissing || images.length === 0) for (const fault of faults) problems.addPlaced(fault);
  else if (faults.length > 0) onNotice?.(`${folder}: left out what could not be read. ${faultsInOne(faults)}`);

  const paired = await pair(folder, images, await readTexts(folder, texts, images, layout, problems, task), problems);
  const rows = await readMetadata(folder, images, layout, problems, task);
  const all = withRows(folder, paired, rows);
  if (rows.length > 0) {
    const bare = all.filter(({ photo, row }) => photo && !row).length;
    const rest = bare > 0 ? ` It has no row for ${bare} of ${images.length} photos, which are read without one.` : '';
    onNotice?.(`${folder}: ${rows.length} records come from its metadata.${rest}`);
  }
  const usable = ({ photo, text }: Item): unknown => photo ?? text?.image ?? (body === 'text' && text?.body);
  const items = all.filter(usable).sort((a, b) => (a.id < b.id ? -1 : 1));
  const wanted = body === 'text' ? 'photos, PDFs or texts' : 'photos';
  if (items.length === 0 && problems.count === 0) {
    const remedy = `Name a folder of ${wanted}, or a file of records.`;
    throw problems.fatal(undefined, `no ${wanted} in or below this folder. ${remedy}`);
  }
  const withText = items.filter(({ photo, text }) => photo && text).length;
  if (withText > 0)
    onNotice?.(`${folder}: ${withText} of ${images.length} photos take their ${body} from a file of the same name.`);
  const [unused, ...more] = all.filter((item) => !usable(item));
  if (unused) {
    const cause = body === 'text' ? 'no text' : 'no photo of the same name';
    onNotice?.(
      `${folder}: left out ${more.length + 1} of ${texts.length} text files, such as ${quoted(unused.id)}, for having ${cause}.`,
    );
  }

  function place(line: number): string {
    const { id, text, row } = at(items, line - 1);
    return row?.place ?? text?.path ?? join(folder, id);
  }

  problems.naming = { place, mention: (line) => `by ${place(line)}` };
  const records: RawRecord[] = [];
  const pace = pacer();
  for (const item of items) {
    records.push(toRecord(item, records.length + 1, layout, body));
    await pace();
  }
  return records;
}

async function readTexts(
  folder: string,
  paths: readonly string[],
  photos: readonly string[],
  layout: Layout,
  problems: Problems,
  { signal }: TaskOptions,
): Promise<Text[]> {
  const known = new Set(photos.map((photo) => resolve(photo)));

  async function read(path: string): Promise<Text> {
    const { fields, body } = await readTextFile(path);
    const [position = -1] =
      locateFields(
        fields.map(([name]) => name),
        layout,
      ).get('image') ?? [];
    const written = fields[position]?.[1];
    if (typeof written !== 'string' || written === '') return { path, fields, body, image: undefined };
    const forward = written.replaceAll('\\', '/');
    // A site's pages give paths from its root.
    const [near, fromTop] = [resolve(dirname(path), forward), resolve(join(folder, forward))];
    const image = isUrl(written) ? written : !known.has(near) && known.has(fromTop) ? fromTop : near;
    return { path, fields: fields.toSpliced(position, 1), body, image };
  }

  const limit = pLimit(TEXTS_AT_ONCE);
  const texts: Text[] = [];
  for (const batch of chunks(paths, 32 * TEXTS_AT_ONCE)) {
    signal?.throwIfAborted();
    for (const result of await Promise.allSettled(batch.map((path) => limit(read, path)))) {
      if (result.status === 'fulfilled') texts.push(result.value);
      else if (result.reason instanceof InputError) problems.addPlaced(result.reason.message);
      else throw result.reason;
    }
  }
  return texts;
}

/** `cat.jpg` goes with `cat.txt` or `cat.jpg.txt`, unless that names an image of its own. */
async function pair(
  folder: string,
  photos: readonly string[],
  texts: readonly Text[],
  problems: Problems,
): Promise<Item[]> {
  const byStem = new Map<string, Text[]>();
  for (const text of texts.filter(({ image }) => image === undefined)) {
    const stem = text.path.replace(TEXT_NAME, '').normalize();
    if (!byStem.get(stem)?.push(text)) byStem.set(stem, [text]);
  }
  const taken = new Set(texts.map(({ image }) => image?.normalize()));
  const lone = new Set(texts);
  const items: Item[] = [];
  const pace = pacer();
  for (const photo of photos) {
    // A text beside a PDF is about the whole of it, and would make its pages all alike.
    const stems = isPdfName(photo) ? [] : [photo, photo.replace(/\.\w+$/, '')];
    const own = stems.flatMap((stem) => byStem.get(stem.normalize()) ?? []);
    if (own.length > 1) {
      const names = own.map(({ path }) => quoted(basename(path))).join(' and ');
      problems.addPlaced(`${photo}: ${names} could each be its text. Rename or remove all but one.`);
    }
    for (const text of own) lone.delete(text);
    if (own.length > 0 || !taken.has(resolve(photo).normalize())) {
      items.push({ id: relativeId(folder, photo), photo: resolve(photo), text: own[0] });
    }
    await pace();
  }
  if (items.length > 0 && [...lone].every(({ path }) => BOILERPLATE.test(basename(path)))) return items;
  return [...items, ...[...lone].map((text) => ({ id: relativeId(folder, text.path), text }))];
}

/** A photo that the metadata names gives way to its rows, which keep its text. */
function withRows(folder: string, items: readonly Item[], rows: readonly MetadataRow[]): Item[] {
  const byPhoto = new Map(items.map((item) => [item.photo?.normalize(), item]));
  const idOf = pathIds();
  const named = new Set<Item | undefined>();
  const described = rows.map((row): Item => {
    const item = byPhoto.get(row.image.normalize());
    named.add(item);
    return { photo: row.image, ...item, id: idOf(item?.id ?? relativeId(folder, row.image)), row };
  });
  return [...items.filter((item) => !named.has(item)), ...described];
}

function toRecord({ id, photo, text, row }: Item, line: number, layout: Layout, body: string): RawRecord {
  const fields = [...(row?.fields ?? []), ...(text?.fields ?? [])];
  const names = fields.map(([name]) => name);
  const image = photo ?? text?.image;
  const has = (field: string): boolean => names.length > 0 && locateFields(names, layout).has(field);
  if (!(row ? has('id') : names.some((name) => plainName(name) === 'id'))) fields.push(['id', id]);
  if (image !== undefined) fields.push(['image', image]);
  // A row is left without the field, so that a notice names its others.
  if (text?.body || !(row || has(body))) fields.push([body, text?.body ?? '']);
  if (id.includes('/')) fields.push(['folder', posix.dirname(id)]);
  return {
    line,
    names: fields.map(([name]) => name),
    values: fields.map(([, value]) => value),
    tabular: row?.tabular ?? false,
  };
}

// A text or Markdown file, as its YAML front matter and the rest.

interface TextFile {
  readonly fields: readonly (readonly [name: string, value: unknown])[];
  readonly body: string;
}

const loadYaml = lazy(() => import('yaml'));

/** Markdown may also open with a rule, so the first line that says anything must look like a field. */
function splitFrontMatter(text: string): { front: string; body: string } | undefined {
  if (!/^---[ \t]*\n/.test(text)) return undefined;
  const lines = text.split('\n').slice(1);
  const end = lines.findIndex((line) => /^(---|\.\.\.)\s*$/.test(line));
  if (end < 0) return undefined;
  const first = lines.slice(0, end).find((line) => !/^\s*(#|$)/.test(line));
  if (first === undefined ? end > 0 : !/^[^:]{1,80}:(\s|$)/.test(first)) return undefined;
  return { front: lines.slice(0, end).join('\n'), body: lines.slice(end + 1).join('\n') };
}

async function readTextFile(file: string): Promise<TextFile> {
  const text = (await readUtf8(file, 'document', 'file')).toString().replace(/\r\n?/g, '\n');
  const { front, body } = splitFrontMatter(text) ?? { front: '', body: text };
  return { fields: front === '' ? [] : Object.entries(await parseFront(front, file)), body: body.trim() };
}

async function parseFront(front: string, file: string): Promise<object> {
  if (nestsTooDeep(front)) throw new InputError(`${file}, line 2: ${tooDeep()}`);
  const { parse, YAMLError } = await loadYaml();
  let fields: unknown;
  try {
    // Every value stays as it was typed, so that an id such as 007 or 1.10 is not taken for a number.
    fields = parse(front, { schema: 'failsafe', customTags: ['null'], prettyErrors: false, logLevel: 'error' });
  } catch (error) {
    const line = 1 + front.slice(0, error instanceof YAMLError ? error.pos[0] : 0).split('\n').length;
    const cause = `the front matter is not valid YAML (${messageOf(error).split('\n')[0]?.slice(0, 120)})`;
    throw new InputError(`${file}, line ${line}: ${cause}. Correct it, and put quotes around a value that holds ": ".`);
  }
  if (isTooDeep(fields)) throw new InputError(`${file}, line 2: ${tooDeep()}`);
  if (typeof fields === 'object' && fields !== null && !Array.isArray(fields)) return fields;
  throw new InputError(`${file}, line 2: the front matter holds no fields. Write each as "name: value".`);
}

// The metadata files of a folder of images, as Hugging Face's `imagefolder` has them.

interface MetadataRow {
  /** An absolute path. */
  readonly image: string;
  readonly fields: readonly (readonly [name: string, value: unknown])[];
  readonly tabular: boolean;
  readonly place: string;
}

const RECORDS_NAME = /^[^.].*\.(jsonl?|ndjson|csv|tsv|parquet|xlsx|captions?)(\.gz)?$/i;
const METADATA_NAME = /^metadata\.(jsonl?|csv|tsv|parquet)(\.gz)?$/i;
const FILES_LISTED = 3;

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
async function readMetadata(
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
    const named = await Promise.all(rows.map(({ image }) => fileOf(image)));
    if (named.some((path) => known.has(path.normalize()))) found.push(rows);
    else unread.push(quoted(relativeId(folder, file)));
  }
  if (unread.length > 0) {
    task.onNotice?.(
      `${folder}: did not read ${firstFew(unread, FILES_LISTED)}. A folder's records come from a metadata.jsonl, .csv or .parquet whose "file_name" names its images. To read another file, name that in place of the folder.`,
    );
  }
  return found.flat();
}
