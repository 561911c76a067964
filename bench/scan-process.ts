/** Scans uploads in a process of its own, and prints its resident memory after each of the given counts. */
import { readFile } from 'node:fs/promises';
import { at, range } from '../dist/base/arrays.js';
import { setThreads } from '../dist/index.js';
import { openScreen } from '../dist/screen/screen.js';

export interface Uploads {
  readonly db: string;
  readonly threads: number;
  readonly files: readonly string[];
  /** Ascending. */
  readonly counts: readonly number[];
}

const { db, threads, files, counts } = JSON.parse(process.argv[2] ?? '') as Uploads;
setThreads(threads);
const screen = await openScreen({ db });
const resident: number[] = [];
let started = 0;
for (const count of counts) {
  // As in a service: several at once, each in a buffer of its own, and no garbage collection forced.
  await Promise.all(
    range(2 * threads).map(async () => {
      while (started < count) await screen.scan(await readFile(at(files, started++ % files.length)));
    }),
  );
  resident.push(process.memoryUsage.rss());
}
screen.dispose();
console.log(JSON.stringify(resident));
