import { existsSync } from 'node:fs';
import { basename, join } from 'node:path';
import test from 'ava';
import { maskPaths } from '../../dist/scan/outputs.js';
import { scratch } from '../helpers/files.js';
import { folderOf, png, scanAll } from './setup.js';

test('names as long as names can be are masked to names that fit, and differ', async (t) => {
  const [stem, image] = [`${'é'.repeat(125)}a`, await png()];
  const names = [`${stem}.png`, `${stem}.jpg`, `${stem}.gif`, `${stem}aaaa`];
  const folder = folderOf(Object.fromEntries(names.map((name) => [name, image])));
  const verdicts = await scanAll({ paths: names.map((name) => join(folder, name)), maskTo: scratch() });
  t.is(basename(verdicts[0].masked), names[0]);
  t.is(new Set(verdicts.map(({ masked }) => masked)).size, names.length);
  t.true(verdicts.every(({ masked }) => existsSync(masked) && masked.endsWith('.png')));
});

test('names that some file system takes for one are masked to different files', async (t) => {
  for (const [first, second] of [
    ['a', 'A'],
    ['caf\u00e9', 'cafe\u0301'],
    ['maß', 'MASS'],
    ['οδοσ', 'οδος'],
  ]) {
    const folder = scratch();
    const files = [first, second].map((name) => join(folder, `${name}.jpg`));
    const paths = await maskPaths({ files, folders: [], roots: [folder] }, scratch());
    t.deepEqual(
      paths.map((path) => basename(path)),
      [`${first}.png`, `${second}.jpg.png`],
    );
  }
});
