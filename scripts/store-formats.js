// Has a released ragproof write small stores, which test/stored-*.test.js open with today's code.
// Usage: node scripts/store-formats.js BUILT_RELEASE OUT
// test/fixtures/format-1 is from commit 853594e. Never make it again: a new format gets a new folder.
import { cpSync, existsSync, mkdirSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { at, place } from './stored/place.js';
import { storeRuns } from './stored/runs.js';
import { storeScreen } from './stored/screen.js';
import { storeShop } from './stored/shop.js';

const [release, out] = process.argv.slice(2);
if (!release || !out) throw new Error('Usage: node scripts/store-formats.js BUILT_RELEASE OUT');
if (existsSync(out)) throw new Error(`${out} exists. Name a new folder.`);

mkdirSync(place);
try {
  for (const folder of ['models', 'perturbations']) {
    cpSync(join(release, 'test', 'fixtures', folder), at('fixtures', folder), { recursive: true });
  }
  const made = {
    place,
    ...(await storeRuns(release)),
    shop: await storeShop(release),
    screen: await storeScreen(release),
  };
  writeFileSync(at('made.json'), `${JSON.stringify(made, null, 2)}\n`);
  rmSync(at('fixtures'), { recursive: true });
  // The pages are large, and no later run reads them.
  for (const name of readdirSync(place, { recursive: true, encoding: 'utf8' })) {
    if (/report\.(html|md)$/.test(name)) rmSync(at(name));
  }
  cpSync(place, out, { recursive: true });
} finally {
  rmSync(place, { recursive: true });
}
