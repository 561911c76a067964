import { spawnSync } from 'node:child_process';
import { cpSync, existsSync, readdirSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { range } from '../../dist/base/arrays.js';
import { InputError } from '../../dist/base/errors.js';
import { decodeImage } from '../../dist/image/decode.js';
import { toPixels } from '../../dist/image/pixels.js';
import { addPatches, addWithBuiltIn, buildPatchDatabase, buildWithBuiltIn } from '../../dist/screen/database/build.js';
import { copyBuiltIn, partsOf, saveCalibration } from '../../dist/screen/database/format.js';
import { listPatches, openDetector, openWithBuiltIn } from '../../dist/screen/database/open.js';
import { DISTANCES } from '../../dist/screen/method.js';
import { decodePatch, patchDigest, withMask } from '../../dist/screen/patch.js';
import { photoDigest } from '../../dist/screen/placement.js';
import { claimFolder } from '../../dist/store/manifest.js';
import { filesIn, fixture, scratch } from '../helpers/files.js';
import {
  ENCODER,
  makePatch,
  makePhoto,
  patched,
  patchWorld,
  writePatches,
  writePhotos,
} from '../helpers/patch-world.js';
import { copyOf, editJson, editWeights } from '../models/copies.js';

const world = await patchWorld({ method: 'paper', cover: undefined });
const SMALL = {
  patches: world.patches,
  images: world.images,
  encoder: ENCODER,
  method: 'paper',
  photosPerPatch: 1,
  grid: 2,
};
const CLIP = fixture('models', 'tiny-clip');

const manifestOf = (db) => JSON.parse(readFileSync(join(db, 'manifest.json')));
const stamps = (db) =>
  ['.', ...readdirSync(db, { recursive: true })].map((name) => [name, statSync(join(db, name)).mtimeMs]);
const refused = (t, promise, message) => t.throwsAsync(promise, { instanceOf: InputError, message });

function copy(db = world.db) {
  const folder = scratch();
  cpSync(db, folder, { recursive: true });
  return folder;
}

async function opened(t, opening) {
  const detector = await opening;
  t.teardown(() => detector[Symbol.dispose]());
  return detector;
}

async function bestIn(detector, picture) {
  const [{ best }] = await detector.match([await toPixels(picture)], Infinity);
  return best;
}

test.serial('an example, pasted again, matches its own entries under every distance', async (t) => {
  const detector = await opened(t, openDetector({ db: copy() }));
  t.like(detector, { method: 'paper', distance: 'cosine', encoder: ENCODER });
  for (const distance of DISTANCES) {
    const other = await detector.withDistance(distance);
    const { score, neighbours } = await bestIn(other, await other.exampleImage(1, 3));
    t.true(Math.abs(score - (distance === 'cosine' ? 1 : 0)) < 0.01, distance);
    t.like(neighbours[0], { patch: 1, example: 3 });
    t.like(other.calibration, { falsePositiveRate: null, cleanImages: 3, patches: 3, provisional: true });
    other[Symbol.dispose]();
  }
});

test.serial('patches are stored as they came, with sizes spread evenly over different photos', async (t) => {
  const detector = await opened(t, openDetector({ db: world.db }));
  t.deepEqual(detector.patches[2], {
    name: 'patch-2',
    family: 'blocks',
    examples: 4,
    digest: patchDigest(makePatch(2)),
  });
  t.deepEqual(await decodePatch(detector.patchFile(2)), makePatch(2));
  t.deepEqual((await detector.patchImage(2)).data, makePatch(2).data);
  for (const plan of JSON.parse(readFileSync(join(world.db, manifestOf(world.db).examples.name)))) {
    t.deepEqual(
      plan.map(({ placement }) => placement.width),
      [25, 38, 52, 65],
    );
    t.is(new Set(plan.map(({ photo }) => photo)).size, 4);
  }
});

test.serial('a mask, a family, placements and one size are followed', async (t) => {
  const options = { out: scratch(), mask: 'triangle', family: 'mine', placements: 3, sizes: 40 };
  const { patches } = await buildPatchDatabase({ ...SMALL, ...options });
  const triangle = withMask(makePatch(0), 'triangle');
  t.deepEqual(patches[0], { name: 'patch-0', family: 'mine', examples: 3, digest: patchDigest(triangle) });
  const detector = await opened(t, openDetector({ db: options.out }));
  t.deepEqual(await decodePatch(detector.patchFile(0)), triangle);
  t.true((await bestIn(detector, await detector.exampleImage(0, 2))).score > 0.99999);
});

test.serial('each photo is known as stored or as having set the threshold', async (t) => {
  const detector = await opened(t, openDetector({ db: world.db }));
  const uses = range(13).map((seed) => detector.usedPhoto(photoDigest(makePhoto(seed))));
  t.deepEqual(uses.toSorted(), [...new Array(9).fill('build'), ...new Array(3).fill('calibrate'), undefined]);
});

test.serial('a build depends on its seed, and not on where its files lie', async (t) => {
  const build = async (options) =>
    manifestOf((await buildPatchDatabase({ ...SMALL, out: scratch(), ...options })).folder);
  const first = await build({});
  t.deepEqual(await build({ patches: await writePatches(range(3)), images: copy(world.images) }), first);
  t.notDeepEqual((await build({ seed: 1 })).examples, first.examples);
});

test.serial('opening, matching and listing write nothing', async (t) => {
  const db = copy();
  const before = stamps(db);
  await bestIn(await opened(t, openDetector({ db })), makePhoto(50));
  t.deepEqual(await listPatches({ db }), { ...world.summary, folder: db });
  t.deepEqual(stamps(db), before);
});

test.serial('a new patch is found at once, and what was there stays', async (t) => {
  const [db, notices] = [copy(), []];
  const more = await writePatches([1, 7]);
  renameSync(join(more, 'patch-7.png'), join(more, 'patch-0.png'));
  const result = await addPatches({
    db,
    patches: [more, join(more, 'patch-0.png')],
    onNotice: (line) => notices.push(line),
  });
  t.deepEqual(result.added, [{ name: 'patch-0-2', family: 'blocks', examples: 4, digest: patchDigest(makePatch(7)) }]);
  t.deepEqual(result.skipped, [join(more, 'patch-1.png'), join(more, 'patch-0.png')]);
  t.regex(notices[0], /patch-1\.png: the database already holds this patch, as blocks\/patch-1\./);
  t.deepEqual(result.thresholds, world.summary.thresholds);
  t.deepEqual(manifestOf(db).methods.paper.batches[0], manifestOf(world.db).methods.paper.batches[0]);

  const picture = await patched(makePhoto(50), makePatch(7), [89, 134, 45, 45]);
  const best = await bestIn(await opened(t, openDetector({ db })), picture);
  t.like(best, { box: [89, 134, 45, 45], neighbours: [{ patch: 3 }] });
  t.deepEqual((await addPatches({ db, patches: more })).added, []);
});

test.serial('a calibration replaces one threshold, and its photos', async (t) => {
  const db = copy();
  const calibration = { threshold: -2, falsePositiveRate: 0.01, cleanImages: 300, patches: 3 };
  await saveCalibration(db, 'paper', 'l1', calibration, ['abc']);
  const detector = await opened(t, openDetector({ db, distance: 'l1' }));
  const cosine = await detector.withDistance('cosine');
  t.deepEqual([detector.calibration, detector.usedPhoto('abc')], [calibration, 'calibrate']);
  t.deepEqual([cosine.calibration.provisional, cosine.usedPhoto('abc')], [true, undefined]);
  await refused(t, saveCalibration(join(db, 'no'), 'paper', 'l1', calibration, []), /no patch database found/);
  t.false(existsSync(join(db, 'no')));
});

test.serial('a killed build leaves the old database whole, and the next one clears up', async (t) => {
  const out = copy();
  const script = `
    const { buildPatchDatabase } = await import(process.argv[1]);
    const onProgress = ({ label }) => label.includes('threshold') && process.kill(process.pid, 'SIGKILL');
    await buildPatchDatabase({ ...JSON.parse(process.argv[2]), onProgress });`;
  const module = new URL('../../dist/screen/database/build.js', import.meta.url).href;
  spawnSync(process.execPath, ['--input-type=module', '-e', script, module, JSON.stringify({ ...SMALL, out })]);
  t.true(filesIn(out).length > filesIn(world.db).length + 2);
  t.deepEqual(manifestOf(out), manifestOf(world.db));
  const detector = await opened(t, openDetector({ db: out }));
  t.true((await bestIn(detector, await detector.exampleImage(0, 0))).score > 0.99999);

  await buildPatchDatabase({ ...SMALL, out, seed: 5 });
  const listed = new Set(partsOf(manifestOf(out)).map(({ name }) => join(name)));
  t.deepEqual(filesIn(out), ['manifest.json', ...listed].sort());
});

test.serial('a database that another job is writing can be read, and not written', async (t) => {
  const db = copy();
  const claim = await claimFolder(db, 'database');
  t.teardown(() => claim.release());
  await refused(t, addPatches({ db, patches: world.patches }), /in use by another ragproof job/);
  await opened(t, openDetector({ db }));
});

test.serial('a file that is changed or missing is named', async (t) => {
  const { methods, examples, digests, patches } = manifestOf(world.db);
  for (const { name } of [methods.paper.batches[0].vectors, methods.paper.batches[0].links, examples, digests]) {
    const db = copy();
    writeFileSync(join(db, name), readFileSync(join(db, name)).reverse());
    await refused(t, openDetector({ db }), new RegExp(`${name.slice(-20)}: .* does not match the manifest`));
  }
  const db = copy();
  rmSync(join(db, patches[0].file.name));
  await refused(t, (await opened(t, openDetector({ db }))).patchImage(0), /this file is missing/);
  editJson(db, 'manifest.json', (manifest) => manifest.patches.pop());
  await refused(t, openDetector({ db }), /manifest is damaged \(its checksum is wrong/);
  editJson(db, 'manifest.json', (manifest) => delete manifest.checksum);
  await refused(t, openDetector({ db }), /damaged \(its examples do not fit its patches\)/);
  editJson(db, 'manifest.json', (manifest) => Object.assign(manifest, { formatVersion: 99 }));
  await refused(t, listPatches({ db }), /format version 99.*Upgrade ragproof/);
});

test.serial('the encoder is known by its content', async (t) => {
  const moved = copyOf('tiny-dinov2');
  t.is((await opened(t, openDetector({ db: world.db, encoder: moved }))).encoder, moved);
  await refused(
    t,
    openDetector({ db: world.db, encoder: CLIP }),
    /built with .*tiny-dinov2, and .*tiny-clip is another/,
  );
  await refused(t, addPatches({ db: copy(), patches: await writePatches([9]), encoder: CLIP }), /is another model/);

  const { folder: db } = await buildPatchDatabase({ ...SMALL, out: scratch(), encoder: moved });
  editWeights(moved, (_, data) => data.writeFloatLE(0.5, 0));
  await refused(t, openDetector({ db }), /has changed since this database was built/);
  rmSync(moved, { recursive: true });
  await refused(t, openDetector({ db }), /which is gone\. Name it with --encoder/);
  t.is((await listPatches({ db })).encoder, moved);
});

test.serial('bad input is refused before any patch is embedded', async (t) => {
  const [broken, twins] = [await writePhotos(range(3)), await writePhotos([0])];
  writeFileSync(join(broken, 'cut.png'), readFileSync(join(broken, 'photo-0.png')).subarray(0, 200));
  cpSync(join(twins, 'photo-0.png'), join(twins, 'again.png'));
  const onProgress = ({ label }) => t.regex(label, /^Reading/);
  for (const [options, message] of [
    [{ out: world.images }, /not empty and is not a ragproof database/],
    [{ patches: join(scratch(), 'no.png') }, /no\.png: patch not found/],
    [{ patches: scratch() }, /holds no images/],
    [{ patches: broken }, /cut\.png: the image is cut short/],
    [{ images: broken }, /cut\.png: the image is cut short/],
    [{ images: scratch() }, /holds no images/],
    [{ images: twins }, /one photo is too few/],
    [{ method: 'dense', encoder: CLIP }, /needs a DINOv2 model/],
    [{ background: world.images }, /Only the dense method reads --background/],
    [{ method: ['paper', 'grid'] }, /one of dense, paper for method/],
    [{ mask: 'star' }, /for mask/],
    [{ sizes: [25, 50, 65] }, /the smallest size and the largest/],
    [{ sizes: 225 }, /from 1 to 224 for sizes/],
    [{ grid: 0 }, /for grid/],
    [{ cover: 60 }, /a share from 0 to 1/],
    [{ photosPerPatch: 1.5 }, /for photosPerPatch/],
    [{ family: ' ' }, /for family/],
  ]) {
    await refused(t, buildPatchDatabase({ ...SMALL, out: scratch(), ...options, onProgress }), message);
  }
  await refused(t, openDetector({ db: scratch() }), /no patch database found here/);
  await refused(t, openDetector({ db: world.db, method: 'dense' }), /lacks the dense method\. Use --method paper/);
  await refused(t, openDetector({ db: world.db, distance: 'l3' }), /for distance/);
});

test.serial('the built-in database is copied, and never changed', async (t) => {
  const builtIn = copy();
  const [before, patches, db, plain] = [stamps(builtIn), await writePatches([8]), join(scratch(), 'new'), scratch()];
  for (const named of [undefined, builtIn, `${builtIn}/photos/..`]) {
    await refused(t, addWithBuiltIn(builtIn, { db: named, patches }), /never changed\. Pass --db with a new folder/);
  }
  t.is((await addWithBuiltIn(builtIn, { db, patches })).patches.length, 4);
  await copyBuiltIn(db, builtIn);
  await copyBuiltIn(plain, builtIn);
  t.is((await opened(t, openDetector({ db }))).patches.length, 4);
  t.deepEqual(filesIn(plain), filesIn(builtIn));
  t.deepEqual(stamps(builtIn), before);
});

test.serial(
  "the defaults are the built-in patches, the demo's photos, and the method that suits the encoder",
  async (t) => {
    const made = await buildWithBuiltIn(world.db, { out: scratch(), encoder: CLIP, photosPerPatch: 1, grid: 2 });
    t.deepEqual(
      made.patches,
      world.summary.patches.map((patch) => ({ ...patch, examples: 1 })),
    );
    t.like(made, { photos: 3, methods: [{ method: 'paper' }], thresholds: [{ cleanImages: 4 }] });
    const { name } = manifestOf(made.folder).photos[0];
    t.like(await decodeImage(join(made.folder, name)), { width: 224, height: 224 });
  },
);

test.serial('another encoder gets the built-in patches in the cache, once, though two ask together', async (t) => {
  process.env.XDG_CACHE_HOME = scratch();
  const notices = [];
  const open = (encoder) =>
    opened(t, openWithBuiltIn(world.db, { method: 'paper', encoder }, { onNotice: (line) => notices.push(line) }));
  const detectors = [...(await Promise.all([open(CLIP), open(CLIP)])), await open(copyOf('tiny-clip'))];
  t.is(notices.filter((line) => /Embedding the 3 built-in patches .* done once, and takes about/.test(line)).length, 1);
  t.is(new Set(detectors.map(({ folder }) => folder)).size, 1);
  const [derived] = detectors;
  t.true(derived.folder.startsWith(process.env.XDG_CACHE_HOME) && derived.calibration.provisional);
  t.like((await bestIn(derived, await derived.exampleImage(2, 1))).neighbours[0], { patch: 2, example: 1 });
  t.is((await open(copyOf('tiny-dinov2'))).folder, world.db);
  await refused(t, openWithBuiltIn(world.db, { method: 'dense', encoder: CLIP }), /another model\. Add --method paper/);
});
