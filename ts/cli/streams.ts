/** Everything that the command line prints goes through here, so that no call site can let a control code out. */
import { inertJson, plainLines } from '../report/plain.js';

export function writeOut(text: string): void {
  process.stdout.write(plainLines(text));
}

export function writeErr(text: string): void {
  process.stderr.write(plainLines(text));
}

/** One line, which parses back to the same value. */
export function writeJson(value: unknown): void {
  process.stdout.write(`${inertJson(value)}\n`);
}
