import { InputError } from '../../base/errors.js';
import { quoted } from '../../data/problems.js';
import { readManifest } from '../../store/manifest.js';
import { MANIFEST, type Pinned } from '../pins.js';

/** A baseline that altered another thing would differ for that alone. What is no run at all is refused elsewhere. */
export async function checkSameEntry(folder: string, pinned: Pinned): Promise<void> {
  const earlier = await readManifest(folder, 'run', MANIFEST).catch(() => undefined);
  const [before, now] = [earlier?.pinned['--entry'], pinned['--entry']];
  if (!earlier || before === now) return;
  const altered = (entry: typeof now): string =>
    entry === undefined ? 'the queries' : `the entry ${quoted(String(entry))}`;
  const flag = before === undefined || now === undefined ? '--threat' : '--entry';
  throw new InputError(
    `--baseline ${folder}: it altered ${altered(before)}, and this run alters ${altered(now)}. Give the same ${flag}, or make a new baseline.`,
  );
}
