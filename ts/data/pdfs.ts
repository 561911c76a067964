/** A corpus's PDFs: each page is an entry. */
import { basename, resolve } from 'node:path';
import { InputError } from '../base/errors.js';
import type { TaskOptions } from '../base/task.js';
import { faultsInOne } from '../image/list.js';
import { pagePaths } from '../image/pdf.js';
import { fileOf, isPdfName, pageOf, pagePath } from '../store/pages.js';
import type { OtherFields } from './fields.js';
import { isUrl } from './image-cell.js';
import { isFolder, relativeId } from './image-folder.js';
import { type FaultList, quoted } from './problems.js';

/** What is used here of a corpus's entry. */
interface Entry {
  readonly id: string;
  readonly text: string;
  readonly image?: string;
  readonly fields?: OtherFields;
}

/** A corpus that is a PDF, or one page, as an entry for `withPages`. Any other corpus gives `undefined`. */
export async function pdfCorpus(corpus: string): Promise<Entry[] | undefined> {
  if (!isPdfName(await fileOf(corpus)) || (await isFolder(corpus))) return undefined;
  return [{ id: basename(corpus), text: '', image: resolve(corpus) }];
}

interface PageOptions extends TaskOptions {
  readonly images?: string | undefined;
  /** Takes the error that names the PDFs that do not open. Their entries are then left without an image. */
  readonly faults?: FaultList | undefined;
}

/**
 * Puts an entry for each page in the place of one whose image is a whole PDF. Its id ends in `#page=3`, and it has the
 * record's text and fields. Every page gets the fields `file` and `page`, unless its record has its own.
 */
export async function withPages(entries: Entry[], corpus: string, options: PageOptions): Promise<Entry[]> {
  if (!entries.some(({ image = '' }) => /\.pdf$|#page=\d+$/i.test(image))) return entries;
  const root = (await isFolder(corpus)) ? corpus : (options.images ?? resolve(corpus, '..'));
  const described = (entry: Entry, file: string, page: number): Entry => ({
    ...entry,
    fields: { file: relativeId(root, file), page: String(page), ...entry.fields },
  });
  const given = new Map(entries.map(({ id, image }) => [id, image]));
  const all: Entry[] = [];
  const faults = new Set<string>();
  for (const entry of entries) {
    options.signal?.throwIfAborted();
    const { image: file = '', ...rest } = entry;
    if (!isPdfName(file) || isUrl(file)) {
      const named = isUrl(file) ? undefined : await pageOf(file);
      all.push(named ? described(entry, named.file, named.page) : entry);
      continue;
    }
    try {
      for (const [before, image] of (await pagePaths(file)).entries()) {
        const id = pagePath(entry.id, before + 1);
        if (!given.has(id)) all.push(described({ ...entry, id, image }, file, before + 1));
        // A page that has a record of its own needs no second entry.
        else if (given.get(id) !== image)
          faults.add(`${image}: its id ${quoted(id)} is another record's. Change that.`);
      }
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      faults.add(error.message);
      all.push(rest);
    }
  }
  if (faults.size === 0) return all;
  if (!options.faults) throw new InputError(faultsInOne([...faults]));
  options.faults.add(faultsInOne([...faults]));
  return all;
}
