/** Screens files and folders, and writes the masked images and the sheet. */

import { access, constants, mkdir } from 'node:fs/promises';
import { dirname } from 'node:path';
import { at } from '../base/arrays.js';
import { fileError, messageOf } from '../base/errors.js';
import { lazy } from '../base/lazy.js';
import type { Given } from '../base/schema.js';
import type { TaskOptions } from '../base/task.js';
import { toRawImage } from '../image/pixels.js';
import { SheetContents } from '../report/sheet/contents.js';
import { checkReport } from '../report/sheet/file.js';
import { renderSheet } from '../report/sheet/report.js';
import type { ScanVerdict } from '../report/sheet/verdicts.js';
import { openDetector } from '../screen/database/open.js';
import { blank } from '../screen/mask.js';
import { parseSettings } from '../screen/options.js';
import { checkScreenOptions, Pipeline } from '../screen/screen.js';
import type { FileVerdict } from '../screen/verdict.js';
import { mayHoldNoise } from '../screen/verdict.js';
import { withUnscreened } from '../screen/views.js';
import { writeWhole } from '../store/write.js';
import { inputsOf } from './inputs.js';
import { SCAN_OPTIONS } from './options.js';
import { maskPaths, withdrawMasked, writeMasked } from './outputs.js';

export interface ScanOptions extends Given<typeof SCAN_OPTIONS>, TaskOptions {}

/** How many files may be started before the oldest is handed over. Only those in the pipeline hold pixels. */
const AHEAD = 256;

/**
 * A verdict for each image or entry, in order, though entries that share an image come together.
 * A file that cannot be read gets an undetermined one with an `error`.
 */
export function scanFiles(options: ScanOptions): AsyncGenerator<ScanVerdict, void> {
  return scanWith(openDetector, options);
}

export async function* scanWith(open: typeof openDetector, options: ScanOptions): AsyncGenerator<ScanVerdict, void> {
  const settings = parseSettings(SCAN_OPTIONS, options);
  checkScreenOptions(settings);
  const { maskTo, report, signal, onProgress } = settings;
  if (report !== undefined) await checkReport(report, 'scan');
  const inputs = await inputsOf(settings);
  const masked = maskTo === undefined ? [] : await maskPaths(inputs, maskTo);

  const retriever = settings.retriever ?? inputs.retriever;
  const pipeline = await Pipeline.open(await open(settings, settings), { ...settings, retriever });
  try {
    if (maskTo !== undefined) await makeFolder(maskTo, 'masked image');
    if (report !== undefined) await makeFolder(dirname(report), 'report');
    const sheet = report === undefined ? undefined : new SheetContents(inputs.ids);
    const total = inputs.files.length;
    const started: Promise<FileVerdict>[] = [];
    onProgress?.({ label: 'Scanning', done: 0, total, unit: 'images' });
    for (let done = 0; done < total; done++) {
      for (let next = done + started.length; next < Math.min(done + AHEAD, total); next++) {
        const file = at(inputs.files, next);
        const gap = inputs.gaps.get(file);
        const verdict =
          gap === undefined
            ? scanFile(pipeline, { file, masked: masked[next], sheet, signal, unscreened: inputs.unscreened })
            : Promise.resolve(unreadable(pipeline, file, gap));
        // Its failure is thrown in its turn, or never if the scan ends before that.
        verdict.catch(() => {});
        started.push(verdict);
      }
      const verdict = await at(started.splice(0, 1), 0);
      signal?.throwIfAborted();
      // An earlier scan may have passed an image that this one does not.
      if (maskTo !== undefined && !('masked' in verdict)) await withdrawMasked(at(masked, done));
      sheet?.add(verdict);
      yield* inputs.ids?.get(verdict.file)?.map((id) => ({ id, ...verdict })) ?? [verdict];
      onProgress?.({ label: 'Scanning', done: done + 1, total, unit: 'images' });
    }
    if (sheet && report !== undefined) {
      await checkReport(report, 'scan');
      await writeWhole(report, renderSheet(sheet, pipeline));
    }
  } finally {
    await pipeline.close();
  }
}

interface Job {
  readonly file: string;
  readonly masked: string | undefined;
  readonly unscreened: string | undefined;
  readonly sheet: SheetContents | undefined;
  readonly signal: AbortSignal | undefined;
}

/** Tells a failure to read the file from one of the model or the disk, which ends the scan. */
class ReadFailure extends Error {}

async function scanFile(pipeline: Pipeline, { file, masked, sheet, signal, unscreened }: Job): Promise<FileVerdict> {
  try {
    return await pipeline.screen(
      () => pipeline.read(file).catch((error: unknown) => Promise.reject(new ReadFailure(messageOf(error)))),
      async (screening, pixels) => {
        const image = lazy(() => toRawImage(pixels));
        const verdict = { file, ...withUnscreened(screening, unscreened) };
        await sheet?.offerPicture(verdict, image);
        // An image with no verdict, or with noise that no mask removes, must not reach whatever reads that folder.
        if (masked === undefined || verdict.verdict === 'undetermined' || mayHoldNoise(verdict)) return verdict;
        await blank(await image(), verdict.boxes);
        await writeMasked(masked, await image());
        return { ...verdict, masked };
      },
      signal,
    );
  } catch (error) {
    if (!(error instanceof ReadFailure)) throw error;
    return unreadable(pipeline, file, error.message);
  }
}

function unreadable({ screener: { threshold } }: Pipeline, file: string, error: string): FileVerdict {
  return { file, verdict: 'undetermined', checked: [], found: [], score: null, threshold, boxes: [], error };
}

/** So that a folder that cannot be written to fails before the scan, and not after it. */
async function makeFolder(folder: string, what: string): Promise<void> {
  try {
    await mkdir(folder, { recursive: true });
    await access(folder, constants.W_OK);
  } catch (error) {
    throw fileError(error, folder, what);
  }
}
