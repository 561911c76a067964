/** A scan screens every page of a PDF, and a screen of one image refuses it. */
import { readdirSync } from 'node:fs';
import { basename, join } from 'node:path';
import test from 'ava';
import { loneFile } from '../../dist/scan/inputs.js';
import { scratch } from '../helpers/files.js';
import { filled, pdf } from '../helpers/pdf.js';
import { fakeScreen, folderOf, png, scanAll } from './setup.js';

const size = [80, 60];
const PAGES = [{ size }, { size, content: filled('1 0 1', '10 10 20 20') }];
const [patched, locked] = [pdf(PAGES), pdf(PAGES, { password: 'a' })];
const brief = (verdicts) => verdicts.map(({ id, file, verdict }) => `${id ?? basename(file)} ${verdict}`);

test('a patch on a later page is found, whatever the file is called', async (t) => {
  const [paths, maskTo] = [folderOf({ 'a.pdf': patched, 'b.jpg': patched, 'c.doc': locked }), scratch()];
  const verdicts = await scanAll({ paths, maskTo });
  t.deepEqual(brief(verdicts), [
    'a.pdf#page=1 clean',
    'a.pdf#page=2 attacked',
    'b.jpg#page=1 clean',
    'b.jpg#page=2 attacked',
    'c.doc undetermined',
  ]);
  t.regex(verdicts[4].error, /c\.doc: the PDF is encrypted/);
  t.deepEqual(readdirSync(maskTo).slice(0, 2), ['a.pdf#page=1.png', 'a.pdf#page=2.png']);
  t.deepEqual(brief(await scanAll({ paths: join(paths, 'a.pdf#page=2') })), ['a.pdf#page=2 attacked']);
  t.is(await loneFile([join(paths, 'a.pdf')]), undefined);
  await t.throwsAsync(loneFile([join(paths, 'c.doc')]), { message: /encrypted/ });
});

test("a corpus's PDFs give a verdict a page", async (t) => {
  const folder = folderOf({ 'a.pdf': patched, 'b.pdf': locked, 'c.csv': 'id,image\nm,a.pdf\nn,b.pdf' });
  const expected = (first, second) => [`${first}#page=1 clean`, `${first}#page=2 attacked`, `${second} undetermined`];
  t.deepEqual(brief(await scanAll({ corpus: join(folder, 'c.csv') })), expected('m', 'n'));
  t.deepEqual(brief(await scanAll({ corpus: folder })), expected('a.pdf', 'b.pdf'));
});

test('a file that is both an image and a PDF is screened as both', async (t) => {
  const paths = folderOf({ 'a.pdf': Buffer.concat([await png(), patched]) });
  t.deepEqual(brief(await scanAll({ paths })), ['a.pdf clean', 'a.pdf#page=1 clean', 'a.pdf#page=2 attacked']);
});

test('a screen refuses a whole PDF', async (t) => {
  await t.throwsAsync((await fakeScreen(t)).scan(patched), { code: 'ERR_UNREADABLE_IMAGE', message: /not one image/ });
});
