/** What every command shares: `--json`, `--threads`, progress, and Ctrl-C. */
import type { Command } from 'commander';
import type { TaskOptions } from '../base/task.js';
import { setThreads } from '../native/machine.js';
import { number } from './flags.js';
import { Display } from './progress.js';

export const EXIT = { done: 0, finding: 1, input: 2, environment: 3, interrupted: 130 } as const;

export interface Output {
  readonly json: unknown;
  readonly text: string;
  readonly exitCode?: number;
}

/** Commander names each flag as the public functions name their options, and those functions check the values. */
export function handle<Flags>(command: Command, run: (options: Flags & TaskOptions) => Promise<Output>): void {
  command
    .option('--threads <n>', 'threads to use (default: one a core)', number)
    .option('--json', 'print the result as JSON')
    .action(async (flags: Flags & { json?: boolean; threads?: number }) => {
      if (flags.threads !== undefined) setThreads(flags.threads);
      const display = new Display();
      const interrupt = new AbortController();
      // Only once: a second Ctrl-C ends the process at once, which is just as safe for its files.
      process.once('SIGINT', () => interrupt.abort());
      const { onProgress, onNotice } = display;
      const output = await run({ ...flags, signal: interrupt.signal, onProgress, onNotice }).finally(() =>
        display.close(),
      );
      process.stdout.write(flags.json ? `${JSON.stringify(output.json)}\n` : output.text);
      process.exitCode = output.exitCode ?? EXIT.done;
    });
}
