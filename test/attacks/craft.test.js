import { copyFileSync, existsSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import test from 'ava';
import sharp from 'sharp';
import { craftPatch } from '../../dist/attacks/patches/craft.js';
import { InputError, setThreads } from '../../dist/index.js';
import { ragproof } from '../helpers/cli.js';
import { fixture, scratch } from '../helpers/files.js';
import { readLines, SIGLIP, thumbnails } from '../helpers/world.js';

const RESNET = fixture('models', 'tiny-resnet');
const VIT = fixture('models', 'tiny-vit');
const PHOTOS = await thumbnails(6);
const images = dirname(PHOTOS[0]);

/** A tiny model sees few pixels, and its random weights have no features that survive a turn. */
const EASY = { size: 200, resolution: 28, scale: 0, turn: 0, rate: 32, steps: 25, holdOut: 3 };

const png = () => join(scratch(), 'patch.png');
const levelsOf = (file) => sharp(file).raw().toBuffer();
const brown = (options) =>
  craftPatch({ images, out: png(), classifier: RESNET, targetClass: 1, steps: 3, batch: 2, ...options });
const each = (options) => craftPatch({ images, out: scratch(), classifier: VIT, attack: 'pgd', steps: 3, ...options });

test.serial('a seed gives one patch on any number of threads, and another seed another', async (t) => {
  const bytes = async (threads, seed) => {
    setThreads(threads);
    return readFileSync((await brown({ seed, print: 0.5, smooth: 0.5, classifier: [RESNET, VIT] })).out);
  };
  const first = await bytes(1, 7);
  t.true(first.equals(await bytes(2, 7)));
  t.false(first.equals(await bytes(2, 8)));
});

for (const attack of ['pgd', 'patchfool']) {
  test.serial(`${attack} gives a photo one patch, alone or in a batch`, async (t) => {
    const patched = ({ out }) => readFileSync(join(out, 'patched', 'balloon.png'));
    setThreads(1);
    const alone = await each({ attack, images: undefined, image: PHOTOS[1] });
    setThreads(2);
    t.true(patched(alone).equals(patched(await each({ attack }))));
  });

  test(`${attack} changes more predictions than noise, and nothing outside the labelled box`, async (t) => {
    const { out, classifiers, measuredImages } = await each({ attack, size: 112, steps: 20 });
    t.true(classifiers[0].changed.patched > classifiers[0].changed.random, JSON.stringify(classifiers));
    const labels = readLines(join(out, 'labels.jsonl'));
    t.deepEqual([measuredImages, labels.length, labels.filter(({ patched }) => patched).length], [6, 12, 6]);
    for (const { image, box } of labels.filter(({ patched }) => patched)) {
      const [left, top, width, height] = box;
      t.deepEqual([width, height], [112, 112]);
      const [clean, patch] = ['clean', 'patches'].map((folder) => join(out, image.replace('patched', folder)));
      const expected = await sharp(clean)
        .composite([{ input: patch, left, top }])
        .removeAlpha()
        .raw()
        .toBuffer();
      t.true(expected.equals(await levelsOf(join(out, image))), image);
    }
  });
}

test('a split patch changes each of its pieces and nothing else, and can start from the photo', async (t) => {
  const options = { images: undefined, image: PHOTOS[0], size: 64, pieces: 4, start: 'photo', steps: 1, rate: 5 };
  const { out } = await each(options);
  const [plain, { image, box: boxes }] = readLines(join(out, 'labels.jsonl'));
  const [before, after] = await Promise.all([plain.image, image].map((file) => levelsOf(join(out, file))));
  const changed = new Set();
  let most = 0;
  for (const [index, level] of after.entries()) {
    if (level === before[index]) continue;
    const [x, y] = [Math.floor(index / 3) % 224, Math.floor(index / 3 / 224)];
    changed.add(boxes.findIndex(([left, top, side]) => x >= left && x < left + side && y >= top && y < top + side));
    most = Math.max(most, Math.abs(level - before[index]));
  }
  t.deepEqual([boxes.map((box) => box[2]), [...changed].sort(), most], [[32, 32, 32, 32], [0, 1, 2, 3], 5]);
  await t.throwsAsync(each({ ...options, size: 220 }), { message: /too large to scatter in 4 pieces/ });
  await t.throwsAsync(each({ ...options, resolution: 8 }), { message: /--pieces is for/ });
  await t.throwsAsync(brown({ start: 'photo' }), { message: /--start photo is for/ });
});

test("PatchFool's attention term changes the patch", async (t) => {
  const patchAt = async (attentionWeight) => {
    const { out } = await each({ attack: 'patchfool', images: undefined, image: PHOTOS[0], attentionWeight });
    return levelsOf(join(out, 'patches', 'astronaut.png'));
  };
  t.false((await patchAt(0)).equals(await patchAt(5)));
});

test("Brown's patch takes held-out photos to the target more often than noise", async (t) => {
  const { classifiers, trainingImages, measuredImages } = await brown({
    classifier: VIT,
    ...EASY,
  });
  t.deepEqual([trainingImages, measuredImages], [3, 3]);
  t.true(classifiers[0].onTarget.patched > classifiers[0].onTarget.random, JSON.stringify(classifiers));
});

test('a patch against a retriever pulls held-out photos to the text', async (t) => {
  const options = { images, out: png(), retriever: SIGLIP, targetText: 'a toaster', ...EASY };
  const { patched, random, clean } = (await craftPatch(options)).retriever.cosine;
  t.true(patched > Math.max(random, clean) + 0.05, `${[patched, random, clean]}`);
});

test('the file has the resolution, the mask as its alpha, and starts from the given image', async (t) => {
  const start = png();
  await sharp({ create: { width: 9, height: 5, channels: 3, background: '#c81e64' } }).toFile(start);
  const { out } = await brown({ start, mask: 'round', resolution: 20, optimizer: 'sign', rate: 1, steps: 1 });
  const levels = await levelsOf(out);
  t.deepEqual([levels.length, levels[3], levels[4 * 210 + 3]], [20 * 20 * 4, 0, 255]);
  t.deepEqual(
    [200, 30, 100].map((level, channel) => Math.abs(levels[4 * 210 + channel] - level)),
    [1, 1, 1],
  );
});

test('photos that differ only in their extension keep files of their own', async (t) => {
  const folder = scratch();
  for (const name of ['a.png', 'a.jpg', 'b.jpg']) copyFileSync(PHOTOS[0], join(folder, name));
  const { out } = await each({ images: folder, steps: 1 });
  const names = readLines(join(out, 'labels.jsonl')).flatMap(({ image, patched }) => (patched ? image : []));
  t.deepEqual(names, ['patched/a.jpg.png', 'patched/a.png.png', 'patched/b.png']);
});

test('the command prints counts beside noise, or says that nothing was measured', async (t) => {
  const flags = ['patches', 'craft', '--classifier', RESNET, '--target-class', '1', '--steps', '2', '--out', png()];
  const measured = await ragproof([...flags, '--window', '96']);
  t.regex(measured.stdout, /On 3 held-out photos[\s\S]*patch +noise +clean[\s\S]*target class( +\d \(\d+%\)){3}/);
  const few = await ragproof([...flags, '--images', dirname((await thumbnails(2))[0])]);
  t.regex(few.stdout, /on 2 photos\.\nNo photo was held out/);
});

test('a stopped run writes no patch', async (t) => {
  const [out, stop] = [png(), new AbortController()];
  const onProgress = ({ label, done }) => label === 'Crafting' && done === 1 && stop.abort();
  await t.throwsAsync(brown({ out, signal: stop.signal, onProgress }), { any: true, name: 'AbortError' });
  t.false(existsSync(out));
});

const used = scratch();
writeFileSync(join(used, 'labels.jsonl'), '');

for (const [place, [craft, options, message]] of [
  [brown, { attack: 'hv' }, /one of brown, patchfool, pgd/],
  [brown, { out: 'patch.jpg' }, /ends in \.png/],
  [brown, { size: 225 }, /from 1 to 224.*size/],
  [brown, { resolution: 0 }, /resolution/],
  [brown, { mask: 'star' }, /square, round, triangle/],
  [brown, { print: 2 }, /from 0 to 1 for print/],
  [brown, { rate: 0 }, /above 0/],
  [brown, { smooth: Number.NaN }, /smooth/],
  [brown, { window: 40 }, /does not fit a window of 40/],
  [brown, { holdOut: 6 }, /leaves none to train on/],
  [brown, { start: 'gray.png' }, /gray\.png.*not found/],
  [brown, { images: scratch() }, /holds no images/],
  [brown, { image: PHOTOS[0] }, /--image is for --attack patchfool or pgd/],
  [brown, { retriever: SIGLIP }, /Pass --target-text/],
  [brown, { targetText: 'a cat' }, /--classifier is for classifiers/],
  [each, { turn: 5 }, /--turn is for --attack brown/],
  [each, { image: PHOTOS[0] }, /not both/],
  [each, { out: 'patch.png' }, /a folder/],
  [each, { out: used }, /not empty/],
  [each, { classifier: [VIT, RESNET] }, /one classifier at a time/],
  [each, { attack: 'patchfool', classifier: RESNET }, /needs a transformer's attention/],
].entries()) {
  test(`bad options, case ${place}: ${message}`, async (t) => {
    await t.throwsAsync(craft(options), { instanceOf: InputError, message });
  });
}
