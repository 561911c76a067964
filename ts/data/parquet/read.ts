/** Parquet's records. A worker decodes them, since a row group takes seconds, and a damaged one can fill any heap. */
import { on } from 'node:events';
import { Worker } from 'node:worker_threads';
import { asyncBufferFromFile, parquetMetadata, parquetMetadataAsync } from 'hyparquet';
import { codeOf, EnvironmentError, fileError, InputError, messageOf } from '../../base/errors.js';
import { limits } from '../../base/limits.js';
import { mostUnpacked, tooLong, tooPacked } from '../bounds.js';
import type { Layout, RawRecord } from '../layout.js';
import type { Problems } from '../problems.js';
import type { Source } from '../source.js';
import { picturesInside, planParquet, UNPACK } from './plan.js';
import { failIfStuck } from './watch.js';
import type { Job, Report, Stop } from './worker.js';

function damaged(cause: string): string {
  return `the Parquet data is cut short, damaged or of a kind that cannot be read (${cause}). Copy or export it again.`;
}

/** Shared, so that the worker needs no copy. */
async function wholeOf({ chunks }: Source): Promise<Uint8Array> {
  const parts: Buffer[] = [];
  for await (const chunk of chunks) parts.push(chunk);
  const whole = new Uint8Array(new SharedArrayBuffer(parts.reduce((size, { length }) => size + length, 0)));
  let offset = 0;
  for (const part of parts) {
    whole.set(part, offset);
    offset += part.length;
  }
  return whole;
}

export async function readParquet(
  file: string,
  source: Source,
  layout: Layout,
  problems: Problems,
  signal: AbortSignal | undefined,
): Promise<AsyncIterable<RawRecord>> {
  problems.naming = { place: (row) => `${file}, row ${row}`, mention: (row) => `in row ${row}` };
  const bytes = source.seekable ? undefined : await wholeOf(source);
  try {
    const stored = bytes ?? (await asyncBufferFromFile(file));
    const metadata = stored instanceof Uint8Array ? parquetMetadata(stored) : await parquetMetadataAsync(stored);
    const plan = planParquet(metadata, stored.byteLength, layout, problems);
    const most = { row: limits().maxLineBytes, file: mostUnpacked(stored.byteLength) };
    return decode({ input: bytes ?? file, metadata, plan, most }, problems, signal);
  } catch (error) {
    if (error instanceof InputError) throw error;
    if (error instanceof Error && 'syscall' in error) throw fileError(error, file, layout.what);
    throw problems.fatal(undefined, damaged(messageOf(error).slice(0, 120)));
  }
}

function wording(stop: Stop, { plan }: Job): string {
  if (stop.cause === 'long') return tooLong('the row');
  if (stop.cause === 'packed') return tooPacked(UNPACK);
  return stop.cause === 'pictures' ? picturesInside(plan.image ?? '') : damaged(stop.detail.slice(0, 120));
}

async function* decode(job: Job, problems: Problems, signal: AbortSignal | undefined): AsyncIterable<RawRecord> {
  signal?.throwIfAborted();
  const worker = new Worker(new URL('./worker.js', import.meta.url), {
    workerData: job,
    execArgv: [],
    resourceLimits: { maxOldGenerationSizeMb: Math.ceil(job.plan.heapBytes / 2 ** 20) },
  });
  // A failure while it stops has no reader left.
  worker.on('error', () => {});
  let line = 0;
  failIfStuck(worker, job.plan.seconds, () => problems.fatal(undefined, damaged('a page has no end')));
  try {
    for await (const [report] of on(worker, 'message', { signal }) as AsyncIterable<[Report]>) {
      for (const values of report.rows) yield { line: ++line, names: job.plan.names, values, tabular: true };
      if (report.end === 'done') return;
      if (report.end) throw problems.fatal(line + 1, wording(report.end, job));
    }
  } catch (error) {
    signal?.throwIfAborted();
    if (error instanceof InputError) throw error;
    if (codeOf(error) === 'ERR_WORKER_OUT_OF_MEMORY') {
      throw problems.fatal(line + 1, damaged('it holds far more than its footer says'));
    }
    throw new EnvironmentError(`The Parquet reader failed (${messageOf(error)}). Install ragproof again.`, {
      cause: error,
    });
  } finally {
    await worker.terminate();
  }
}
