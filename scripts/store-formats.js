// Has a released ragproof write small stores, which test/stored-*.test.js open with today's code.
// Usage: node scripts/store-formats.js BUILT_CHECKOUT OUT [first|shop|screen]
// test/fixtures/format-1 is `first` from commit aad3c58, and its folders `shop` and `screen` are from b7d980c.
// Never make one again: a new format gets a new folder.
import { cpSync, existsSync, mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { first } from './stored/first.js';
import { at, place } from './stored/place.js';
import { screen } from './stored/screen.js';
import { shop } from './stored/shop.js';

const [checkout = '', out = '', name = 'first'] = process.argv.slice(2);
const make = new Map(Object.entries({ first, shop, screen })).get(name);
if (!make || !out) throw new Error('Usage: node scripts/store-formats.js BUILT_CHECKOUT OUT [first|shop|screen]');
if (existsSync(out)) throw new Error(`${out} exists. Name a new folder.`);

mkdirSync(place);
try {
  for (const folder of ['models', 'perturbations']) {
    cpSync(join(checkout, 'test', 'fixtures', folder), at('fixtures', folder), { recursive: true });
  }
  writeFileSync(at('made.json'), `${JSON.stringify({ place, ...(await make(checkout)) }, null, 2)}\n`);
  // The files are checked by hash, so Git must not change their line ends.
  writeFileSync(at('.gitattributes'), '* -text\n');
  for (const path of [at('fixtures'), at('run', 'report.html')]) rmSync(path, { recursive: true, force: true });
  cpSync(place, out, { recursive: true });
} finally {
  rmSync(place, { recursive: true });
}
