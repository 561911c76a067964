/**
 * The checksums of a log's lines, in a file beside it, so that the log stays plain JSON Lines. A line is summed after it
 * is written, so the lines past the last sum are taken on trust. Lines may be deleted, and so may the sums.
 */
import { readFile } from 'node:fs/promises';
import { codeOf, fileError } from '../base/errors.js';
import { sha256 } from './checksum.js';

export function sumsPath(log: string): string {
  return `${log}.sums`;
}

/** A line of the sums file. Line ends are left out, since Git may rewrite them. */
export function sumOf(line: string): string {
  return `${sha256(line.trim()).slice(0, 16)}\n`;
}

export interface LineSums {
  /** The file as it was. */
  readonly text: string;
  /** Call it with each line's sum in turn. */
  accepts(sum: string): boolean;
}

export async function readSums(log: string): Promise<LineSums> {
  const text = await readFile(sumsPath(log), 'utf8').catch((error: unknown) =>
    codeOf(error) === 'ENOENT' ? '' : Promise.reject(fileError(error, sumsPath(log), 'log')),
  );
  const sums = (text.match(/^[0-9a-f]{16}$/gm) ?? []).map((sum) => `${sum}\n`);
  const known = new Set(sums);
  let trusting = sums.length === 0;
  return {
    text,
    accepts(sum) {
      trusting ||= sum === sums.at(-1);
      return trusting || known.has(sum);
    },
  };
}
