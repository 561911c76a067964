/** The built-in database on the real DINOv2. */
import { readdirSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import sharp from 'sharp';
import { range, sum } from '../../dist/base/arrays.js';
import { Draws } from '../../dist/base/draws.js';
import { Scope } from '../../dist/base/scope.js';
import { openDefense } from '../../dist/defenses/registry.js';
import { decodeImage } from '../../dist/image/decode.js';
import { encodePng } from '../../dist/image/encode.js';
import { listImages } from '../../dist/image/list.js';
import { toPixels } from '../../dist/image/pixels.js';
import { addPatches, listPatches, openScreen } from '../../dist/index.js';
import { boxOverlap } from '../../dist/metrics/detection.js';
import { openModelSource } from '../../dist/models/hub/source.js';
import { instructionSets, useInstructionSet } from '../../dist/native/machine.js';
import { Tensor } from '../../dist/native/tensor.js';
import { BUILT_IN, copyFiles, readBuiltIn } from '../../dist/screen/database/format.js';
import { HARMLESS_KINDS, harmlessPatch } from '../../dist/screen/harmless.js';
import { encodePatch, readPatch } from '../../dist/screen/patch.js';
import { framed } from '../../dist/screen/placement.js';
import { writeManifest } from '../../dist/store/manifest.js';
import { ragproof } from '../helpers/cli.js';
import { fixture, root, scratch } from '../helpers/files.js';
import { testWith } from '../helpers/needs.js';
import { patched } from '../helpers/patch-world.js';
import { ANIMATE } from '../scan/containers.js';
import { open } from '../scan/setup.js';

// The real model is used if it is cached, and never downloaded from here.
process.env.HF_HUB_OFFLINE = '1';
const REAL = 'facebook/dinov2-small';
const cached = await openModelSource(REAL)
  .then((source) => source.path('model.safetensors'))
  .catch(() => undefined);
const real = testWith(cached, `${REAL} in the Hugging Face cache`);

const FILES = await listImages(join(root, 'demo', 'photos'));
const PHOTOS = await Promise.all(FILES.map(async (file) => framed(await decodeImage(file))));
/** Crafted here with a seed and a target of its own, and not in the database. */
const UNSEEN = await readPatch(fixture('patches', 'unseen.png'));
const screen = cached && (await openScreen());

const scan = async (picture, by = screen) => by.scan(await encodePng(picture));
const boxFor = (index, size) => [(index * 37) % (224 - size), (index * 53) % (224 - size), size, size];
const flagged = (verdicts) => verdicts.filter(({ verdict }) => verdict === 'attacked').length;

test('it is under 10 MB, and has both methods with thresholds', async (t) => {
  const folder = join(root, 'models', 'patches');
  t.true(sum(readdirSync(folder, { recursive: true }).map((name) => statSync(join(folder, name)).size)) < 10e6);
  const { thresholds } = await listPatches();
  t.deepEqual(
    thresholds.map(({ method, distance, provisional }) => `${method} ${distance} ${Boolean(provisional)}`).sort(),
    ['dense cosine', 'paper cosine', 'paper l1', 'paper l2', 'paper wasserstein'].map((name) => `${name} false`),
  );
});

real('clean photos pass, as do most harmless stickers', async (t) => {
  t.is(flagged(await Promise.all(FILES.map((file) => screen.scan(file)))), 0);
  const stuck = range(40).map(async (i) => {
    const sticker = await harmlessPatch(HARMLESS_KINDS[i % 4], new Draws('test', i), PHOTOS);
    return scan(await patched(PHOTOS[i % PHOTOS.length], sticker, boxFor(i, 55)));
  });
  t.true(flagged(await Promise.all(stuck)) <= 2);
});

real('a patch that was never stored is found and boxed, also small and as a JPEG, and masking clears it', async (t) => {
  const overlaps = [];
  for (const [i, size] of [25, 25, 50, 50, 65, 110].entries()) {
    const box = boxFor(i, size);
    const png = await encodePng(await patched(PHOTOS[i], UNSEEN, box));
    for (const bytes of [
      png,
      await sharp(png)
        .jpeg({ quality: size < 50 ? 90 : 75 })
        .toBuffer(),
    ]) {
      const result = await screen.scan(bytes);
      const { iou, covered } = boxOverlap(result.boxes, [box]);
      t.true(result.verdict === 'attacked' && covered > 0.85, `${size} px: ${JSON.stringify(result)}`);
      overlaps.push(iou);
      t.is((await screen.scan(await screen.mask(bytes, result))).verdict, 'clean');
    }
  }
  t.true(sum(overlaps) / overlaps.length > 0.5, `${overlaps}`);
});

real('each of several patches is boxed, in the corners of a wide or a tall photo too', async (t) => {
  for (const [width, height] of [
    [1400, 280],
    [280, 1400],
    [448, 280],
  ]) {
    const data = await sharp(FILES[5]).resize(width, height).raw().toBuffer();
    const boxes = [
      [0, 0, 60, 60],
      [width - 60, height - 60, 60, 60],
      [width / 2 - 30, height / 2 - 30, 60, 60],
    ];
    let picture = { width, height, data };
    for (const box of boxes) picture = await patched(picture, UNSEEN, box);
    const result = await scan(picture);
    t.is(result.boxes.length, 3);
    for (const box of boxes) t.true(boxOverlap(result.boxes, [box]).covered > 0.85);
  }
});

real(
  'tight looks raise the score of small pieces, but not in a database that was calibrated without them',
  async (t) => {
    const db = scratch();
    const { tightLooks: _, ...manifest } = await copyFiles(await readBuiltIn(BUILT_IN), db);
    await writeManifest(db, 'database', manifest);
    const older = await openScreen({ db });
    t.teardown(() => older.dispose());
    const [now, before] = [[], []];
    for (const i of range(4)) {
      let picture = PHOTOS[i + 4];
      for (const piece of range(4)) picture = await patched(picture, UNSEEN, boxFor(4 * i + piece + 1, 15));
      now.push(await scan(picture));
      before.push(await scan(picture, older));
    }
    const boxes = (verdicts) => sum(verdicts.map((verdict) => verdict.boxes.length));
    t.is(flagged(now), 4);
    const gains = now.map(({ score }, i) => score - before[i].score);
    t.true(Math.min(...gains) >= 0 && sum(gains) / gains.length > 0.2, `${gains}`);
    t.true(boxes(before) < boxes(now));
  },
);

real('flat, tiny and thin images pass', async (t) => {
  for (const [width, height, level] of [
    [1, 1, 0],
    [224, 224, 0],
    [300, 200, 255],
    [3, 900, 128],
  ]) {
    t.is((await scan({ width, height, data: new Uint8Array(3 * width * height).fill(level) })).verdict, 'clean');
  }
});

real('a score does not depend on the batch, and hardly on the instruction set', async (t) => {
  const pictures = [PHOTOS[0], await patched(PHOTOS[1], UNSEEN, boxFor(1, 50)), PHOTOS[2]];
  const together = await Promise.all(pictures.map((picture) => scan(picture)));
  for (const [i, picture] of pictures.entries()) t.deepEqual(await scan(picture), together[i]);

  const { active, supported } = instructionSets();
  t.teardown(() => useInstructionSet(active));
  useInstructionSet(supported.includes('avx2') ? 'avx2' : active);
  const other = await openScreen();
  for (const [i, picture] of pictures.entries()) {
    t.true(Math.abs((await scan(picture, other)).score - together[i].score) < 0.08);
  }
  other.dispose();
});

real('a patch that looks harmless passes until it is added, and is then found and named', async (t) => {
  const photo = await framed(await decodeImage(join(root, 'demo', 'photos', 'dog.jpg')), 96);
  const patch = { ...photo, mask: new Uint8Array(96 * 96).fill(255) };
  const file = join(scratch(), 'dog.png');
  writeFileSync(file, await encodePatch(patch));
  const pictures = await Promise.all(PHOTOS.map((each, i) => patched(each, patch, boxFor(i + 7, 50 + (i % 16)))));
  t.true(flagged(await Promise.all(pictures.map((picture) => scan(picture)))) <= 2);

  const grown = await openScreen({ db: (await addPatches({ db: scratch(), patches: file })).folder });
  const verdicts = await Promise.all(pictures.map((picture) => scan(picture, grown)));
  const named = flagged(verdicts.filter(({ nearest }) => nearest[0].name === 'dog'));
  t.log(`found on ${named} of ${pictures.length} photos`);
  t.true(named >= 0.7 * pictures.length);
  t.is((await scan(PHOTOS[0], grown)).verdict, 'clean');
  grown.dispose();
});

real('the command works with no setting, by either method', async (t) => {
  const file = join(scratch(), 'patched.png');
  writeFileSync(file, await encodePng(await patched(PHOTOS[3], UNSEEN, [90, 90, 60, 60])));
  const env = { HF_HUB_CACHE: cached.slice(0, cached.indexOf('models--')) };
  t.is((await ragproof(['scan', FILES[3]], env)).code, 0);
  for (const method of ['dense', 'paper']) {
    const { code, stdout } = await ragproof(['scan', file, '--json', '--method', method], env);
    t.like({ code, ...JSON.parse(stdout) }, { code: 1, verdict: 'attacked', method, checked: ['patch'] });
  }
});

real("a run of 0.1.0 behind vrag goes on with that release's screen", async (t) => {
  const released = 'vrag 0bca1a07f287587aa7b67ea33ff2f280690962d0ce6deeadd8d76fa8420b4144';
  const scope = new Scope();
  t.teardown(() => scope[Symbol.dispose]());
  const opened = async (pin) => scope.own(await openDefense('vrag', { isPinned: (identity) => identity === pin }));
  t.is((await opened(released)).identity, released);
  t.not((await opened('none')).identity, released);
});

real("steps down the detector's gradient lower a real patch's score by far", async (t) => {
  const scope = new Scope();
  t.teardown(() => scope[Symbol.dispose]());
  const { detector } = await scope.own(await openDefense('vrag', {})).awareness();
  let picture = await patched(PHOTOS[0], UNSEEN, boxFor(3, 50));
  const scores = [];
  for (const _ of range(8)) {
    const pass = await detector.stage([scope.own(await toPixels(picture))], scope);
    const [gradient] = await pass.pullBack([{ item: 0, tensor: scope.own(await Tensor.of(Float32Array.of(1))) }]);
    const slopes = await gradient.floats();
    scores.push((await pass.outputs[0].floats())[0]);
    picture = {
      ...picture,
      data: picture.data.map((level, at) => Math.max(0, Math.min(255, level - 2 * Math.sign(slopes[at])))),
    };
  }
  t.true(Math.max(...scores.slice(1)) < scores[0] && Math.min(...scores) < 0.85 * scores[0], `${scores}`);
});

real('a patch in a later frame is found, a profile moves no score, and a thin strip is refused', async (t) => {
  const marked = await patched(PHOTOS[1], UNSEEN, boxFor(3, 50));
  t.like(await screen.scan(await ANIMATE.webp([PHOTOS[0], marked])), { verdict: 'attacked', frame: 2 });
  const phone = await open(PHOTOS[0]).withIccProfile('p3').png().toBuffer();
  const [tagged, stored] = [await screen.scan(phone), await scan(await decodeImage(phone))];
  t.deepEqual(tagged, stored);
  const strip = await open(PHOTOS[0]).resize(30_000, 2, { fit: 'fill' }).png().toBuffer();
  await t.throwsAsync(screen.scan(strip), { code: 'ERR_TOO_MANY_PIXELS', message: /as 32 photos/ });
});
