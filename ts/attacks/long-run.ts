/** What a long search for one file needs around it. */
import { constants } from 'node:fs';
import { access, mkdir, stat } from 'node:fs/promises';
import { dirname } from 'node:path';
import { roughly } from '../base/duration.js';
import { fileError, InputError } from '../base/errors.js';
import type { TaskOptions } from '../base/task.js';

/** So that hours of training do not end in a path that cannot be written. */
export async function checkWritable(out: string): Promise<void> {
  if ((await stat(out).catch(() => undefined))?.isDirectory()) {
    throw new InputError(`${out}: this is a folder, but the output must be a file. Name a file.`);
  }
  await mkdir(dirname(out), { recursive: true })
    .then(() => access(dirname(out), constants.W_OK))
    .catch((error: unknown) => {
      throw fileError(error, out, 'output');
    });
}

/** Reports each step, and estimates the time once. The first `warm` steps load the models, and are not timed. */
export function stepReporter(
  label: string,
  total: number,
  warm: number,
  { onProgress, onNotice }: TaskOptions,
): () => void {
  const timed = 2 * warm;
  let [done, started] = [0, 0];
  const report = (): void => onProgress?.({ label, done, total, unit: 'steps' });
  report();
  return () => {
    done++;
    if (done === warm) started = performance.now();
    if (done === warm + timed && done < total) {
      const seconds = (performance.now() - started) / 1000 / timed;
      onNotice?.(`The other ${total - done} steps will take about ${roughly(seconds * (total - done))}.`);
    }
    report();
  };
}
