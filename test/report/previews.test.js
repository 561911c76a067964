import { join } from 'node:path';
import test from 'ava';
import sharp from 'sharp';
import { amplification, amplifiedDifference, photoPreview, readSample, sameSize } from '../../dist/report/previews.js';
import { scratch } from '../helpers/files.js';

function pixels(width, height, value) {
  const input = Buffer.from(Uint8Array.from({ length: width * height * 3 }, (_, index) => value(index)));
  return { input, raw: { width, height, channels: 3 } };
}

test('the factor stretches ±ε over the range, and never shrinks', (t) => {
  t.deepEqual([0, 1, 3, 8, 200].map(amplification), [128, 128, 42, 16, 1]);
});

test('the difference is signed and exact at every brightness', async (t) => {
  const before = (index) => 8 + (index % 240);
  const change = (index) => (index % 17) - 8;
  const attacked = pixels(80, 17, (index) => before(index) + change(index));
  t.deepEqual(
    await amplifiedDifference(pixels(80, 17, before), attacked, 15),
    pixels(80, 17, (index) => 128 + 15 * change(index)),
  );
});

test('shrinking does not average fine noise away', async (t) => {
  const attacked = pixels(1500, 750, (index) => (index % 2 ? 102 : 98));
  const { input, raw } = await amplifiedDifference(
    pixels(1500, 750, () => 100),
    attacked,
    50,
  );
  t.like(raw, { width: 224, height: 112 });
  t.deepEqual([...new Set(input.toSorted())], [28, 228]);
});

test('a large image is thinned as it is read, and the same pixels of two are subtracted', async (t) => {
  const saved = async (width, change) => {
    const { input, raw } = pixels(width, 1500, (index) => 8 + (index % 239) + change(index));
    const path = join(scratch(), 'large.png');
    await sharp(input, { raw }).png({ compressionLevel: 0 }).toFile(path);
    return readSample(path);
  };
  const [clean, attacked] = [await saved(3000, () => 0), await saved(3000, (index) => (index % 2 ? 2 : -2))];
  t.like(clean.raw, { width: 1280, height: 640 });
  t.deepEqual([...new Set((await amplifiedDifference(clean, attacked, 50)).input.toSorted())], [28, 228]);
  t.deepEqual([sameSize(clean, attacked), sameSize(clean, await saved(3001, () => 0))], [true, false]);
});

test('a preview keeps the shape, and is never enlarged', async (t) => {
  t.like(await photoPreview(pixels(400, 800, () => 9)), { width: 160, height: 320 });
  t.like(await photoPreview(pixels(30, 20, () => 9)), { width: 30, height: 20 });
});
