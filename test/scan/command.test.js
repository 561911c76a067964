/** The command and the public functions, on a real database with the tiny DINOv2. */
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { encodePng } from '../../dist/image/encode.js';
import { openScreen } from '../../dist/screen/screen.js';
import { ragproof } from '../helpers/cli.js';
import { serveEndpoint } from '../helpers/endpoint-server.js';
import { scratch } from '../helpers/files.js';
import { makePatch, makePhoto, patched, patchWorld } from '../helpers/patch-world.js';
import { folderOf, orientations, png } from './setup.js';

const { db } = await patchWorld();
/** One cell of the grid. */
const BOX = [180, 40, 60, 40];
const photo = makePhoto(100, 300, 200);
const attacked = await patched(photo, makePatch(1), BOX);
const folder = folderOf({
  'in/attacked.png': await encodePng(attacked),
  'in/clean.png': await encodePng(photo),
  'in/cut.png': (await encodePng(photo)).subarray(0, 900),
  'empty/notes.txt': '',
});
const at = (name) => join(folder, name);

// The weights are random, so the threshold is put halfway between the two images' scores.
const probe = await openScreen({ db, threshold: 9 });
const scores = await Promise.all(
  ['in/attacked.png', 'in/clean.png'].map(async (name) => (await probe.scan(at(name))).score),
);
probe.dispose();
const threshold = (scores[0] + scores[1]) / 2;

const scan = (names, ...flags) =>
  ragproof(['scan', ...names.map(at), '--db', db, '--threshold', `${threshold}`, ...flags]);
const lines = (stdout) => stdout.trimEnd().split('\n').map(JSON.parse);

async function opened(t) {
  const screen = await openScreen({ db, threshold });
  t.teardown(() => screen.dispose());
  return screen;
}

test.serial('a folder gets a line an image, a summary, masked images and a sheet', async (t) => {
  const [out, report] = [scratch(), join(scratch(), 'sheet.html')];
  const junit = join(scratch(), 'scan.xml');
  const { code, stdout } = await scan(['in'], '--mask-to', out, '--report', report, '--junit', junit);
  t.regex(
    readFileSync(junit, 'utf8'),
    /tests="3" failures="1" errors="1".*attacked\.png"><failure .*AML\.T0015.*cut\.png"><error /s,
  );
  t.is(code, 1);
  t.regex(
    stdout,
    /^attacked +\S+attacked.png {2}score \S+ ≥ \S+; 60×40 at 180,40.*\nclean +\S+clean.png {2}score \S+ < \S+\n/,
  );
  t.regex(
    stdout,
    /\nundetermined +\S+cut.png {2}the image is cut short.*\n\n3 images: 1 attacked, 1 unreadable, 1 clean\n/,
  );
  t.deepEqual(readdirSync(out).sort(), ['attacked.png', 'clean.png']);
  t.true(existsSync(report));
});

test.serial("--json is a line an image, with the library's verdict", async (t) => {
  const { code, stdout } = await scan(['in/clean.png', 'gone.png'], '--json');
  const [clean, gone, ...rest] = lines(stdout);
  t.deepEqual(clean, await (await opened(t)).scan(at('in/clean.png')));
  t.like(gone, { verdict: 'undetermined', score: null });
  t.deepEqual([code, rest], [3, []]);
});

test.serial('a clean image exits with 0, and one that the judge leaves open with 3', async (t) => {
  t.is((await scan(['in/clean.png'])).code, 0);
  const { url, requests } = await serveEndpoint(t, () => '');
  const { code, stdout } = await scan(['in/clean.png'], '--vlm', url, '--json');
  t.deepEqual([code, lines(stdout)[0].verdict, requests.length], [3, 'undetermined', 1]);
  t.is(requests[0].pictures.length, 1 + lines(stdout)[0].vlm.shots);
});

test.serial("a new database's provisional threshold is used, with a notice", async (t) => {
  const { code, stdout, stderr } = await ragproof(['scan', at('in/attacked.png'), '--db', db, '--json']);
  t.deepEqual([code, lines(stdout)[0].verdict], [1, 'attacked']);
  t.regex(stderr, /provisional.*patches calibrate/);
});

test.serial('a lone bad file, an empty folder or a bad flag exits with 2 and one line', async (t) => {
  for (const [run, message] of [
    [() => scan(['gone.png'], '--json'), /gone.png: image not found/],
    [() => scan(['in/cut.png']), /cut.png: the image is cut short/],
    [() => scan(['empty']), /empty: no images in this folder/],
    [() => scan(['in'], '--vlm', 'local', '--shots', '9'), /from 0 to 6 for --shots/],
  ]) {
    const { code, stdout, stderr } = await run();
    t.deepEqual([code, stdout], [2, '']);
    t.regex(stderr, /^ragproof: .*\n$/);
    t.regex(stderr, message);
  }
});

test.serial('EXIF orientations 1 to 8 give the same verdict, with boxes upright', async (t) => {
  const screen = await opened(t);
  const [upright, ...turned] = await Promise.all((await orientations(attacked)).map((bytes) => screen.scan(bytes)));
  t.deepEqual([upright.verdict, upright.boxes[0], upright.width], ['attacked', BOX, 300]);
  for (const verdict of turned) t.deepEqual(verdict, upright);
});

test.serial('a single pixel and very long images get a score, and boxes inside them', async (t) => {
  const screen = await openScreen({ db, threshold: -9 });
  t.teardown(() => screen.dispose());
  for (const [width, height] of [
    [1, 1],
    [20_000, 1],
    [3, 20_000],
  ]) {
    const { score, boxes } = await screen.scan(await png([], width, height));
    t.true(Number.isFinite(score) && boxes.length > 0);
    t.true(boxes.every(([x, y, wide, high]) => x >= 0 && y >= 0 && x + wide <= width && y + high <= height));
  }
});

test.serial("--distance is the paper method's, and not a table's", async (t) => {
  const { stdout } = await scan(['in/clean.png'], '--distance', 'l2', '--json');
  t.true(lines(stdout)[0].score < 0);
});
