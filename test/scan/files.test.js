import { existsSync, readFileSync, symlinkSync } from 'node:fs';
import { join, relative } from 'node:path';
import test from 'ava';
import { InputError } from '../../dist/base/errors.js';
import { decodeImage } from '../../dist/image/decode.js';
import { serveEndpoint } from '../helpers/endpoint-server.js';
import { filesIn, scratch } from '../helpers/files.js';
import { BOX, fakeDetector, folderOf, picture, png, scanAll, scanning } from './setup.js';

const [clean, patched] = await Promise.all([png(), png([BOX])]);

test('verdicts come in order, and a bad file stops nothing', async (t) => {
  const folder = folderOf({
    'in/a.png': await png([BOX], 2000, 1500),
    'in/b.jpg': '',
    'in/c/d.png': clean,
    'in/e.png': patched.subarray(0, 90),
    'in/notes.txt': 'not listed',
    upload: patched,
  });
  const progress = [];
  const paths = ['gone.png', 'in', 'upload', 'in/c/d.png'].map((name) => join(folder, name));
  const verdicts = await scanAll({ paths, onProgress: ({ done, total }) => progress.push(`${done}/${total}`) });
  t.deepEqual(
    verdicts.map(({ file, verdict }) => `${relative(folder, file)} ${verdict}`),
    [
      'gone.png undetermined',
      'in/a.png attacked',
      'in/b.jpg undetermined',
      'in/c/d.png clean',
      'in/e.png undetermined',
      'upload attacked',
    ],
  );
  t.deepEqual(verdicts[0], {
    file: paths[0],
    verdict: 'undetermined',
    checked: [],
    found: [],
    score: null,
    threshold: 0.5,
    boxes: [],
    error: `${paths[0]}: image not found. Check the path.`,
  });
  t.is(progress.join(' '), '0/6 1/6 2/6 3/6 4/6 5/6 6/6');
});

test('bad options fail before the database is opened', async (t) => {
  const paths = folderOf({ 'a.png': clean, 'sheet.html/x': '' });
  for (const [options, message] of [
    [{ paths: [] }, /at least one/],
    [{ paths: [paths, folderOf({ 'notes.txt': '' })] }, /no images in this folder/],
    [{ paths, threshold: '0.5' }, /a number for threshold/],
    [{ paths, report: join(paths, 'a.png') }, /ends in \.html/],
    [{ paths, report: join(paths, 'sheet.html') }, /this is a folder/],
  ]) {
    await t.throwsAsync(scanAll(options, null), { instanceOf: InputError, message });
  }
});

const many = folderOf(Object.fromEntries(Array.from({ length: 400 }, (_, index) => [`${index}.png`, clean])));

test('leaving the loop, or an abort, ends the work and frees the model', async (t) => {
  const [left, aborted] = [fakeDetector(), fakeDetector()];
  for await (const _ of scanning({ paths: many }, left)) break;
  const controller = new AbortController();
  const onProgress = ({ done }) => done === 3 && controller.abort();
  const report = join(scratch(), 'sheet.html');
  await t.throwsAsync(scanAll({ paths: many, signal: controller.signal, onProgress, report }, aborted), {
    name: 'AbortError',
    any: true,
  });
  t.false(existsSync(report));
  for (const { batches, disposed } of [left, aborted]) t.true(disposed === 1 && batches.length < 100);
});

test("the model's failure is thrown, and not blamed on a file", async (t) => {
  const match = () => Promise.reject(new InputError('The weights are damaged.'));
  await t.throwsAsync(scanAll({ paths: many }, fakeDetector({ match })), { message: /weights/ });
});

test('maskTo gets the clean and the masked images, under their relative paths', async (t) => {
  const paths = folderOf({ 'a.jpg': patched, 'deep/er/b.png': clean, 'c.png': '' });
  const maskTo = join(scratch(), 'out');
  const verdicts = await scanAll({ paths, maskTo });
  t.deepEqual(filesIn(maskTo), ['a.png', 'deep/er/b.png']);
  t.deepEqual(
    verdicts.map(({ masked }) => masked),
    [join(maskTo, 'a.png'), undefined, join(maskTo, 'deep/er/b.png')],
  );
  t.deepEqual(await decodeImage(verdicts[2].masked), picture());
  const { data } = await decodeImage(verdicts[0].masked);
  t.is(data.filter((level) => level === 0).length, 3 * BOX[2] * BOX[3]);
  t.false(data.includes(255));
});

test('an undetermined image is not written', async (t) => {
  const { url } = await serveEndpoint(t, () => 'hm');
  const maskTo = scratch();
  await scanAll({ paths: folderOf({ 'a.png': patched, 'b.png': clean }), maskTo, vlm: url });
  t.deepEqual(filesIn(maskTo), ['b.png']);
});

test('no two images get one name, even where case is ignored', async (t) => {
  const names = ['A.webp', 'a.jpg', 'a.jpg.png', 'a.png', 'b.gif', 'b.png/c.png'];
  const maskTo = scratch();
  const verdicts = await scanAll({ paths: folderOf(Object.fromEntries(names.map((name) => [name, clean]))), maskTo });
  t.deepEqual(
    verdicts.map(({ masked }) => relative(maskTo, masked)),
    ['A.webp.png', 'a.jpg-2.png', 'a.jpg.png', 'a.png', 'b.gif.png', 'b.png/c.png'],
  );
});

test('several paths are laid out from the folder that holds them all', async (t) => {
  const folder = folderOf({ 'x/a.png': clean, 'y/a.png': patched, 'y/z/a.png': clean });
  const written = async (...names) => {
    const maskTo = scratch();
    await scanAll({ paths: names.map((name) => `${relative('.', folder)}/${name}`), maskTo });
    return filesIn(maskTo);
  };
  t.deepEqual(await written('x', 'x/../y/a.png'), ['x/a.png', 'y/a.png']);
  t.deepEqual(await written('y/z/a.png', '../../gone.png'), ['a.png']);
});

test('a second scan leaves out what the first wrote', async (t) => {
  const paths = folderOf({ 'a.png': patched });
  const notices = [];
  const options = { paths, maskTo: join(paths, 'out'), onNotice: (message) => notices.push(message) };
  t.deepEqual(await scanAll(options), await scanAll(options));
  t.deepEqual(filesIn(paths), ['a.png', 'out/a.png']);
  t.deepEqual(notices, [`${options.maskTo}: left out 1 image, since --mask-to writes there.`]);
});

test('nothing is written over an input, or outside the folder', async (t) => {
  const folder = folderOf({ 'in/a.png': patched, 'in/in/b.png': patched, 'out/keep': '', 'other/keep': '', file: '' });
  const at = (name) => join(folder, name);
  symlinkSync(at('in'), at('alias'));
  symlinkSync(at('in/a.png'), at('other/a.png'));
  symlinkSync(at('other'), at('out/in'));
  const before = filesIn(folder);
  for (const [paths, maskTo, message] of [
    ['in', 'in', /is being scanned/],
    ['in', 'alias', /is being scanned/],
    ['in/a.png', 'in', /would replace/],
    ['other/a.png', 'in', /would replace/],
    ['other/a.png', 'other', /would replace/],
    ['in', '.', /in a folder that is being scanned/],
    ['in', 'out', /leads out of/],
    ['in', 'file', /a file stands where/],
  ]) {
    await t.throwsAsync(scanAll({ paths: at(paths), maskTo: at(maskTo) }), { instanceOf: InputError, message });
  }
  t.deepEqual(filesIn(folder), before);
  t.deepEqual(readFileSync(at('in/a.png')), patched);
});
