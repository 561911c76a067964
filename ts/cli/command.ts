/** What every command shares: `--json`, `--threads`, the limits, progress, and Ctrl-C. */
import type { Command } from 'commander';
import { DEFAULT_LIMITS, type Limits, setLimits } from '../base/limits.js';
import type { TaskOptions } from '../base/task.js';
import { setThreads } from '../native/machine.js';
import { number } from './flags.js';
import { Display } from './progress.js';
import { writeJson, writeOut } from './streams.js';

export const EXIT = { done: 0, finding: 1, input: 2, environment: 3, interrupted: 130 } as const;

export interface Output {
  /** `undefined` prints nothing, as after a stream of lines. */
  readonly json: unknown;
  readonly text: string;
  readonly exitCode?: number;
}

/** Prints one of a stream of results now. With `--json`, each is a line. */
export type Print = (output: Pick<Output, 'json' | 'text'>) => void;

/** Commander names each flag as the public functions name their options, and those functions check the values. */
export function handle<Flags>(
  command: Command,
  run: (options: Flags & TaskOptions, print: Print) => Promise<Output>,
): void {
  command
    .option('--threads <n>', 'threads to use (default: one a core)', number)
    .option('--max-pixels <n>', `most pixels of an image (default: ${DEFAULT_LIMITS.maxPixels})`, number)
    .option(
      '--max-line-bytes <n>',
      `longest line or record of a file (default: ${DEFAULT_LIMITS.maxLineBytes})`,
      number,
    )
    .option('--max-nesting <n>', `deepest JSON (default: ${DEFAULT_LIMITS.maxNesting})`, number)
    .option('--json', 'print the result as JSON')
    .action(async () => {
      const flags = command.opts() as Flags & Partial<Limits> & { json?: boolean; threads?: number };
      if (flags.threads !== undefined) setThreads(flags.threads);
      const { maxPixels, maxLineBytes, maxNesting } = flags;
      setLimits({ maxPixels, maxLineBytes, maxNesting });
      const display = new Display();
      const interrupt = new AbortController();
      // Only once: a second Ctrl-C ends the process at once, which is just as safe for its files.
      process.once('SIGINT', () => interrupt.abort());
      const { onProgress, onNotice } = display;
      const print: Print = ({ json, text }) => {
        display.makeRoom();
        if (!flags.json) writeOut(text);
        else if (json !== undefined) writeJson(json);
      };
      const output = await run({ ...flags, signal: interrupt.signal, onProgress, onNotice }, print).finally(() =>
        display.close(),
      );
      print(output);
      process.exitCode = output.exitCode ?? EXIT.done;
    });
}
