/** The pages of a PDF, as images. */
import { stat } from 'node:fs/promises';
import { LRUCache } from 'lru-cache';
import { EnvironmentError, fileError, InputError, messageOf, UnreadableImageError } from '../base/errors.js';
import { type PageOfFile, pagePath, versionOf } from '../store/pages.js';
import { checkPixels, isPdf, PDF_SIGNATURE_BYTES } from './format.js';
import type { Refusal } from './formats/pdfium.js';
import type { RawImage } from './image.js';
import { headOf } from './list.js';
import { inThread } from './threads.js';

/** A file of a few kilobytes can claim a million. */
const MOST_PAGES = 10_000;
/** To open a file, or to draw a page. An ordinary page takes a tenth of a second, and a hostile one has no end. */
const MOST_SECONDS = 60;
/** After so many, a file is given up. A scan would otherwise spend that time on each of its pages. */
const MOST_FAILURES = 3;

async function worded<T extends object>(name: string, job: Promise<T | Refusal>): Promise<T> {
  const result = await job.catch((error: unknown) => {
    if (error instanceof EnvironmentError) throw error;
    const cause = messageOf(error).split('\n')[0];
    throw new UnreadableImageError(
      `${name}: the PDF is damaged, or too costly to render (${cause}). Export it again, or remove it.`,
      { cause: error },
    );
  });
  if ('refusal' in result) throw new UnreadableImageError(`${name}: ${result.refusal}`);
  return result;
}

async function countOnce(file: string): Promise<number> {
  if (!(await stat(file)).isFile()) throw new InputError(`${file}: a PDF must be a file, and this is none. Name one.`);
  const head = await headOf(file, PDF_SIGNATURE_BYTES).catch((error: unknown) =>
    Promise.reject(fileError(error, file, 'PDF')),
  );
  if (!isPdf(head)) {
    const cause = head.length === 0 ? 'the file is empty' : 'this is not a PDF';
    throw new UnreadableImageError(`${file}: ${cause}. Copy or download it again.`);
  }
  const job = inThread(file, () => ({ format: 'pdf', file }), MOST_SECONDS);
  const { pages } = await worded(file, job);
  if (pages < 1) throw new UnreadableImageError(`${file}: the PDF has no pages. Export it again, or remove it.`);
  if (pages > MOST_PAGES) {
    throw new InputError(`${file}: the PDF has over ${MOST_PAGES.toLocaleString('en-US')} pages. Split it.`);
  }
  return pages;
}

/** By version, so that a file is checked once for all its pages. A fault of the file is kept too. */
const counts = new LRUCache<string, Promise<number>>({ max: 1024 });

async function pageCount(file: string): Promise<number> {
  const version = await versionOf(file);
  const count = counts.get(version) ?? countOnce(file);
  counts.set(version, count);
  return await count.catch((error: unknown) => {
    if (!(error instanceof InputError)) counts.delete(version);
    throw error;
  });
}

/** The path of each page. Throws if the file does not open. */
export async function pagePaths(file: string): Promise<string[]> {
  return Array.from({ length: await pageCount(file) }, (_, before) => pagePath(file, before + 1));
}

/** Throws unless the file opens, and has the page. */
export async function checkPage({ file, page }: PageOfFile): Promise<void> {
  const pages = await pageCount(file);
  if (page >= 1 && page <= pages) return;
  throw new InputError(`${pagePath(file, page)}: the PDF has no such page. Name one from 1 to ${pages}.`);
}

/** By version: how many pages have broken their thread, or run out of time. It lapses, since load may be the cause. */
const failures = new LRUCache<string, number>({ max: 1024, ttl: 10 * 60_000 });

export async function renderPage(named: PageOfFile): Promise<RawImage> {
  await checkPage(named);
  const [name, version] = [pagePath(named.file, named.page), await versionOf(named.file)];
  function job(): PageOfFile & { format: 'page' } {
    if ((failures.get(version) ?? 0) >= MOST_FAILURES) throw new Error('several of its pages have failed');
    return { format: 'page', ...named };
  }
  const drawn = inThread(name, job, MOST_SECONDS).catch((error: unknown) => {
    failures.set(version, (failures.get(version) ?? 0) + 1, { noUpdateTTL: true });
    throw error;
  });
  const image = await worded(name, drawn);
  checkPixels(name, image);
  return image;
}
