/** The images of a knowledge base, as a scan's inputs. */
import { stat } from 'node:fs/promises';
import { dirname } from 'node:path';
import { InputError } from '../base/errors.js';
import type { TaskOptions } from '../base/task.js';
import { type CorpusOptions, type Entry, readCorpus } from '../data/corpus.js';
import { isUrl } from '../data/image-paths.js';
import { withoutFields } from '../data/other-fields.js';
import { isFolder, photoId, surveyPhotos } from '../data/photo-folder.js';
import { readIndexManifest } from '../rag/index-format.js';
import { readEntries } from '../rag/knowledge-base.js';
import type { OpenOptions } from '../rag/stores/options.js';
import { folderOf, listStore, openStore, type Source } from '../rag/stores/source.js';
import { counted, decimal } from '../report/format.js';
import { digestRecords } from '../store/digest.js';
import { type Inputs, listInputs } from './inputs.js';

export async function corpusInputs(
  corpus: string,
  maskTo: string | undefined,
  options: CorpusOptions,
): Promise<Inputs> {
  const { images, signal, onNotice } = options;
  if (!(await isFolder(corpus))) {
    return entryInputs(corpus, await readCorpus(corpus, { images, signal, onNotice }, 'keep'), options);
  }
  const inputs = await listInputs([corpus], maskTo, onNotice, surveyPhotos);
  return { ...inputs, ids: new Map(inputs.files.map((file) => [file, [photoId(corpus, file)]])) };
}

async function storeInputs(index: Source, options: OpenOptions): Promise<Inputs> {
  using store = await openStore(index, options);
  const entries = await listStore(store, ({ id, image }) => ({ id, text: '', ...(image !== undefined && { image }) }));
  const { retriever } = await store.describe();
  return { ...(await entryInputs(store.name, entries, options)), ...(retriever !== undefined && { retriever }) };
}

export async function indexInputs(source: Source, task: OpenOptions): Promise<Inputs> {
  const index = folderOf(source);
  if (index === undefined) return storeInputs(source, task);
  const manifest = await readIndexManifest(index);
  const entries = await readEntries(index, manifest);
  const inputs = await entryInputs(index, entries, task);
  // An image that cannot be read gets its own verdict.
  const now = await digestRecords(entries.map(withoutFields)).catch(() => manifest.corpus);
  const retriever = manifest.model.name;
  if (now === manifest.corpus) return { ...inputs, retriever };
  task.onNotice?.(
    `${index}: an image has changed since it was indexed, so the scan does not see what the index holds. Make the index again with "ragproof index".`,
  );
  // One digest covers them all, so any of them may be the one.
  return { ...inputs, retriever, unscreened: 'the index may hold an earlier version of this image' };
}

async function entryInputs(
  source: string,
  entries: readonly Entry[],
  { signal, onNotice }: TaskOptions,
): Promise<Inputs> {
  const ids = new Map<string, string[]>();
  let bare = 0;
  for (const { id, image } of entries) {
    if (image === undefined) bare++;
    else if (!ids.get(image)?.push(id)) ids.set(image, [id]);
  }
  if (ids.size === 0) {
    throw new InputError(`${source}: no entry has an image, so there is nothing to screen. Name a corpus with images.`);
  }
  if (bare > 0) {
    const all = counted(entries.length, 'entry', 'entries');
    onNotice?.(`${source}: left out ${decimal(bare)} of ${all}, for having no image.`);
  }
  const roots = new Set<string>();
  const gaps = new Map<string, string>();
  for (const file of ids.keys()) {
    signal?.throwIfAborted();
    if (isUrl(file)) gaps.set(file, `${file}: this is a URL. Download the image, and give the file's path.`);
    else if (!roots.has(dirname(file)) && (await stat(file).catch(() => undefined))) roots.add(dirname(file));
  }
  return { files: [...ids.keys()], folders: [], roots: [...roots], gaps, ids };
}
