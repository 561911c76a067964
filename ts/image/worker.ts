/** A decoding thread. It answers each job with its result, or with the cause of its failure as a text. */
import { parentPort } from 'node:worker_threads';
import { messageOf } from '../base/errors.js';
import { decodeBmp } from './formats/bmp.js';
import { decodeHeic } from './formats/libheif.js';
import { countPages, drawPage, type Refusal } from './formats/pdfium.js';
import type { Raster } from './image.js';

export type Job =
  | {
      readonly format: 'bmp' | 'heic';
      readonly bytes: Uint8Array;
      readonly page: number | undefined;
      readonly maxPixels: number;
    }
  | { readonly format: 'pdf'; readonly file: string }
  | { readonly format: 'page'; readonly file: string; readonly page: number };

export interface Results {
  readonly bmp: Raster;
  readonly heic: Raster;
  readonly pdf: { readonly pages: number } | Refusal;
  readonly page: Raster | Refusal;
}

async function run(job: Job): Promise<Results[Job['format']]> {
  if (job.format === 'pdf') return await countPages(job.file);
  if (job.format === 'page') return await drawPage(job.file, job.page);
  const file = Buffer.from(job.bytes.buffer, job.bytes.byteOffset, job.bytes.length);
  return job.format === 'bmp' ? decodeBmp(file) : await decodeHeic(file, job.maxPixels, job.page);
}

parentPort?.on('message', async (job: Job) => {
  try {
    const result = await run(job);
    parentPort?.postMessage(result, 'data' in result ? [result.data.buffer as ArrayBuffer] : []);
  } catch (error) {
    parentPort?.postMessage(messageOf(error));
  }
});
