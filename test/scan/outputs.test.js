/** A scan replaces and deletes only what a scan wrote. */
import { copyFileSync, existsSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { decodeImage } from '../../dist/image/decode.js';
import { listPatches } from '../../dist/index.js';
import { filesIn, scratch } from '../helpers/files.js';
import { BOX, fakeDetector, folderOf, picture, png, scanAll } from './setup.js';

const [clean, patched] = [await png(), await png([BOX])];
const REFUSAL = { name: 'InputError', message: /b\.png: a masked image would replace this, which no scan wrote/ };

test("a user's file in the way stops the scan before anything is written", async (t) => {
  const [paths, earlier] = [folderOf({ 'a.jpg': clean, 'b.jpg': patched }), scratch()];
  await scanAll({ paths, maskTo: earlier });
  const edited = readFileSync(join(earlier, 'b.png')).fill(1, 60, 61);
  for (const put of [
    (path) => writeFileSync(path, clean),
    (path) => writeFileSync(path, edited),
    (path) => copyFileSync(join(earlier, 'a.png'), path),
    (path) => symlinkSync(join(earlier, 'b.png'), path),
  ]) {
    const maskTo = scratch();
    put(join(maskTo, 'b.png'));
    const before = readFileSync(join(maskTo, 'b.png'));
    await t.throwsAsync(scanAll({ paths, maskTo }, null), REFUSAL);
    t.deepEqual([existsSync(join(maskTo, 'a.png')), readFileSync(join(maskTo, 'b.png'))], [false, before]);
  }
});

test('a file that appears during the scan is neither replaced nor deleted', async (t) => {
  const scan = (bytes, maskTo) => {
    const onProgress = ({ done }) => done === 0 && writeFileSync(join(maskTo, 'b.png'), 'mine');
    return scanAll({ paths: folderOf({ 'b.jpg': bytes }), maskTo, onProgress });
  };
  const folders = [scratch(), scratch()];
  await t.throwsAsync(scan(clean, folders[0]), REFUSAL);
  await scan('', folders[1]);
  for (const folder of folders) t.is(readFileSync(join(folder, 'b.png'), 'utf8'), 'mine');
});

test('a rerun replaces its own images, and withdraws one that no longer passes', async (t) => {
  const [paths, maskTo] = [folderOf({ 'a.jpg': patched, 'b.jpg': clean }), folderOf({ 'notes.txt': 'mine' })];
  await scanAll({ paths, maskTo });
  writeFileSync(join(paths, 'a.jpg'), clean);
  writeFileSync(join(paths, 'b.jpg'), '');
  await scanAll({ paths, maskTo });
  t.deepEqual(filesIn(maskTo), ['a.png', 'notes.txt']);
  t.deepEqual(await decodeImage(join(maskTo, 'a.png')), picture());
});

test("a user's image in the output folder is screened with the rest", async (t) => {
  const paths = folderOf({ 'a.png': clean, 'out/mine.png': patched });
  for (const _ of ['first', 'second']) {
    const verdicts = await scanAll({ paths, maskTo: join(paths, 'out') });
    t.deepEqual(
      verdicts.map(({ verdict }) => verdict),
      ['clean', 'attacked'],
    );
  }
});

test('the report replaces a sheet or an empty file, and no other page', async (t) => {
  const [paths, page] = [folderOf({ 'a.png': patched }), '<!doctype html><title>My shop</title>'];
  const folder = folderOf({ 'index.html': page, 'sheet.html': '' });
  await t.throwsAsync(scanAll({ paths, report: join(folder, 'index.html') }, null), { message: /not a scan's sheet/ });
  t.is(readFileSync(join(folder, 'index.html'), 'utf8'), page);
  const report = join(folder, 'sheet.html');
  await scanAll({ paths, report });
  await scanAll({ paths: folderOf({ 'a.png': clean }), report });
  t.regex(readFileSync(report, 'utf8'), /No patch was found/);
});

test('at the built-in threshold, the sheet gives the false alarms that were measured', async (t) => {
  const calibration = (await listPatches()).thresholds.find(({ method }) => method === 'dense');
  const report = join(scratch(), 'sheet.html');
  await scanAll({ paths: folderOf({ 'a.png': patched }), report }, fakeDetector({ calibration }));
  const [header] = readFileSync(report, 'utf8').match(/<header>.*<\/header>/s);
  t.regex(header, /About 1 harmless image in 100 reaches the threshold/);
  t.notRegex(header, /0\.5%/);
});
