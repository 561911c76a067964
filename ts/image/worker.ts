/** A decoding thread. It answers each job with its raster, or with the cause of its failure. */
import { parentPort } from 'node:worker_threads';
import { messageOf } from '../base/errors.js';
import { decodeBmp } from './formats/bmp.js';
import { decodeHeic } from './formats/libheif.js';
import type { Raster } from './image.js';

export interface Job {
  readonly format: 'bmp' | 'heic';
  readonly bytes: Uint8Array;
  readonly page: number | undefined;
  readonly maxPixels: number;
}

export type Reply = Raster | string;

parentPort?.on('message', async ({ format, bytes, page, maxPixels }: Job) => {
  const file = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  try {
    const raster = format === 'bmp' ? decodeBmp(file) : await decodeHeic(file, maxPixels, page);
    parentPort?.postMessage(raster satisfies Reply, [raster.data.buffer as ArrayBuffer]);
  } catch (error) {
    parentPort?.postMessage(messageOf(error) satisfies Reply);
  }
});
