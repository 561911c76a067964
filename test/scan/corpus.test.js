/** Scans of a corpus and an index, and of folders with parts that cannot be read. */
import { execFile } from 'node:child_process';
import { chmodSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import test from 'ava';
import { ragproof } from '../helpers/cli.js';
import { scratch } from '../helpers/files.js';
import { patchWorld } from '../helpers/patch-world.js';
import { CLIP, indexOf, SIGLIP, writeLines } from '../helpers/world.js';
import { BOX, fakeDetector, folderOf, png, scanAll } from './setup.js';

const [clean, patched] = [await png(), await png([BOX])];
const ROWS = ['<b>1,,img/bad.png', '2,,img/gone.png', '3,words,', '4,,img/ok.png', '5,,img/bad.png', '6,,s3://b/a.png'];
const shop = folderOf({ 'c.csv': `id,text,image\n${ROWS.join('\n')}`, 'img/bad.png': patched, 'img/ok.png': clean });
const corpus = join(shop, 'c.csv');
const brief = (verdicts) => verdicts.map(({ id, verdict }) => `${id} ${verdict}`);

test('every entry gets a verdict, a shared image is screened once, and a missing one stops nothing', async (t) => {
  const [detector, notices, maskTo, report] = [fakeDetector(), [], scratch(), join(scratch(), 'sheet.html')];
  const verdicts = await scanAll({ corpus, maskTo, report, onNotice: (notice) => notices.push(notice) }, detector);
  t.deepEqual(brief(verdicts), ['<b>1 attacked', '5 attacked', '2 undetermined', '4 clean', '6 undetermined']);
  t.like(verdicts[1], { file: join(shop, 'img', 'bad.png'), boxes: [BOX], masked: join(maskTo, 'bad.png') });
  t.regex(verdicts[2].error, /gone\.png: image not found/);
  t.regex(verdicts[4].error, /is a URL/);
  t.is(
    detector.batches.reduce((sum, size) => sum + size),
    2,
  );
  t.deepEqual(notices, [`${corpus}: left out 1 of 6 entries, for having no image.`]);
  t.deepEqual(readdirSync(maskTo), ['bad.png', 'ok.png']);
  t.regex(readFileSync(report, 'utf8'), /<h3><bdi>&#60;b&#62;1<\/bdi>, <bdi>5<\/bdi>/);
});

test('a path is a corpus only if it is alone, and no image', async (t) => {
  t.deepEqual(await scanAll({ paths: corpus }), await scanAll({ corpus }));
  const among = await scanAll({ paths: [corpus, join(shop, 'img', 'ok.png')] });
  t.deepEqual(brief(among), ['undefined undetermined', 'undefined clean']);
  t.deepEqual(brief(await scanAll({ paths: join(folderOf({ 'a.json': patched }), 'a.json') })), ['undefined attacked']);
});

test('a folder as a corpus gives ids, and leaves out its own masked images', async (t) => {
  const folder = folderOf({ 'mug/1.png': patched, 'pan/1.png': clean });
  await scanAll({ corpus: folder, maskTo: join(folder, 'masked') });
  const verdicts = await scanAll({ corpus: folder, maskTo: join(folder, 'masked') });
  t.deepEqual(brief(verdicts), ['mug/1.png attacked', 'pan/1.png clean']);
});

test('an index is scanned with its own retriever, and says when its images have changed', async (t) => {
  const folder = folderOf({ 'a.png': patched, 'b.png': clean });
  const index = await indexOf(['a', 'b'].map((id) => ({ id, image: join(folder, `${id}.png`), shop: 'x' })));
  const notices = [];
  const scan = (options) => scanAll({ index, onNotice: (notice) => notices.push(notice), ...options });
  const noise = { noise: true, noiseThreshold: 2 };
  const verdicts = await scan(noise);
  t.deepEqual(brief(verdicts), ['a attacked', 'b clean']);
  t.deepEqual(verdicts, await scan({ ...noise, retriever: SIGLIP }));
  t.notDeepEqual(verdicts, await scan({ ...noise, retriever: CLIP }));
  t.deepEqual(notices, []);
  writeFileSync(join(folder, 'a.png'), clean);
  t.deepEqual(brief(await scan()), ['a undetermined', 'b undetermined']);
  t.regex(notices.join(), /an image has changed since it was indexed/);
  rmSync(join(folder, 'a.png'));
  t.deepEqual(brief(await scan()), ['a undetermined', 'b clean']);
});

test('a source that gives nothing to screen is refused', async (t) => {
  const elsewhere = writeLines([{ id: 1, image: 'img/ok.png' }]);
  for (const [options, message] of [
    [{}, /nothing to scan/],
    [{ paths: shop, corpus }, /one source/],
    [{ paths: shop, images: shop }, /--images is only/],
    [{ corpus: writeLines([{ id: 1, text: 'a' }]) }, /no entry has an image/],
    [{ corpus: elsewhere }, /"img\/ok.png" not found/],
    [{ index: shop }, /no index found/],
  ]) {
    await t.throwsAsync(scanAll(options), { name: 'InputError', message });
  }
  t.deepEqual(brief(await scanAll({ corpus: elsewhere, images: shop })), ['1 clean']);
});

test('a broken link and a closed subfolder each get a verdict, and the scan goes on', async (t) => {
  const folder = folderOf({ 'closed/a.png': clean, 'z.png': patched });
  symlinkSync(join(folder, 'absent'), join(folder, 'link.png'));
  chmodSync(folder, 0o755);
  chmodSync(join(folder, 'closed'), 0);
  t.teardown(() => chmodSync(join(folder, 'closed'), 0o755));
  // No folder is closed to root, so the scan runs as nobody.
  const script = `import { scanAll } from ${JSON.stringify(import.meta.resolve('./setup.js'))};
    await scanAll({ paths: ${JSON.stringify(join(folder, 'z.png'))} });
    if (process.geteuid() === 0) process.seteuid(65534);
    console.log(JSON.stringify(await scanAll({ paths: ${JSON.stringify(folder)} })));`;
  const { stdout } = await promisify(execFile)(process.execPath, ['--input-type=module', '-e', script]);
  const [closed, link, last] = JSON.parse(stdout);
  t.regex(closed.error, /closed: no permission/);
  t.regex(link.error, /link\.png: this link leads nowhere/);
  t.is(last.verdict, 'attacked');
});

test('the command names entries, and counts a shared image once', async (t) => {
  const flags = ['--db', (await patchWorld()).db, '--threshold', '9'];
  const { code, stdout } = await ragproof(['scan', corpus, ...flags]);
  t.is(code, 3);
  t.regex(stdout, /^clean {9}5 {2}\S+bad\.png {2}score/m);
  t.regex(stdout, /4 images, of 5 entries: 0 attacked, 2 unreadable, 2 clean/);
  const json = await ragproof(['scan', '--corpus', join(shop, 'img'), '--json', ...flags]);
  t.deepEqual(brief(json.stdout.trim().split('\n').map(JSON.parse)), ['bad.png clean', 'ok.png clean']);
  t.is(json.code, 0);
});
