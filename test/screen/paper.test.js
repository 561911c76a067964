import test from 'ava';
import { range } from '../../dist/base/arrays.js';
import { Scope } from '../../dist/base/scope.js';
import { toPixels } from '../../dist/image/pixels.js';
import { cosine } from '../../dist/metrics/vectors.js';
import { loadSurrogate, UncroppedEncoder } from '../../dist/models/surrogate.js';
import { crop, gridCells, paste } from '../../dist/native/patches.js';
import { PaperMethod } from '../../dist/screen/paper.js';
import { toSticker } from '../../dist/screen/patch.js';
import { fixture } from '../helpers/files.js';
import { ENCODER, makePatch, makePhoto, patched } from '../helpers/patch-world.js';
import { copyOf, editJson } from '../models/copies.js';

const scope = new Scope();
const encoder = scope.own(await loadSurrogate(ENCODER));
const paper = (settings = {}, model = encoder) => scope.own(new PaperMethod(model, { grid: 5, ...settings }));
const pixelsOf = async (picture) => scope.own(await toPixels(picture));

/** Entries that give each cell the score named for it, or 0, and that keep what they were asked. */
function scoring(scores) {
  const asked = [];
  const nearest = async (queries) => {
    asked.push(queries);
    return queries.map((_, cell) => [{ patch: cell, similarity: scores[cell] ?? 0 }]);
  };
  return { asked, nearest };
}

for (const name of ['tiny-dinov2', 'tiny-clip', 'tiny-siglip']) {
  test.serial(`${name} sees the whole of each cell of a wide picture`, async (t) => {
    const model = scope.own(await loadSurrogate(fixture('models', name)));
    const stretching = copyOf(name);
    editJson(stretching, 'preprocessor_config.json', (config) => {
      Object.assign(config, { do_center_crop: false, size: model.preprocessing.crop });
    });
    const picture = await pixelsOf(await patched(makePhoto(0, 300, 80), makePatch(0), [120, 10, 60, 60]));
    const cells = scope.ownAll(await crop(gridCells([80, 300], 2, 2).map((box) => ({ tensor: picture, box }))));
    const expected = await scope.own(await loadSurrogate(stretching)).embedPixels(cells, 'int8');
    const entries = scoring({});
    await paper({ grid: 2 }, model).match([picture], entries, 1);
    t.deepEqual(entries.asked, [expected]);
  });
}

test.serial('the whole patch is stored, and each cell that it hides enough of', async (t) => {
  const [photo, sticker] = [await pixelsOf(makePhoto(0, 100, 100)), await toSticker(makePatch(1), scope)];
  // Of cells of 20 px, the first hides one wholly, two by a twentieth and one by a pixel. The second fills one.
  const pastings = [
    { photo, sticker, placement: { x: 30.5, y: 30.5, width: 21, height: 21, angle: 0 } },
    { photo, sticker, placement: { x: 90, y: 10, width: 20, height: 20, angle: 0 } },
  ];
  const examples = scope.ownAll(await paste(pastings)).map((pixels, index) => ({ pixels, pasting: pastings[index] }));
  const links = async (cover) => (await paper({ cover }).describe(sticker, examples)).map(({ example }) => example);
  t.deepEqual(await links(undefined), [undefined, 0, 0, 0, 0, 1]);
  t.deepEqual(await links(0.05), [undefined, 0, 0, 0, 1]);
  t.deepEqual(await links(1), [undefined, 0, 1]);

  const [whole] = await paper().describe(sticker, []);
  const [expected] = await scope.own(new UncroppedEncoder(encoder)).embedPixels([await pixelsOf(makePatch(1))]);
  t.true(cosine(whole.vector, expected) > 0.999999);
});

test.serial("flagged cells that touch are one region, in the image's own pixels", async (t) => {
  const picture = await pixelsOf(makePhoto(0, 500, 100));
  // Cells 4 and 5 follow each other, but lie at opposite edges.
  const entries = scoring({ 4: 0.7, 5: 0.5, 11: 0.9, 16: 0.6, 24: 0.49 });
  const [{ best, regions }] = await paper().match([picture], entries, 0.5);
  t.deepEqual(
    regions.map(({ box, score, neighbours }) => [box, score, neighbours.map(({ patch }) => patch)]),
    [
      [[0, 20, 200, 60], 0.9, [11, 16, 5]],
      [[400, 0, 100, 20], 0.7, [4]],
    ],
  );
  t.is(best, regions[0]);
  const [none] = await paper().match([picture], entries, Infinity);
  t.like(none, { best: { box: [100, 40, 100, 20], score: 0.9 } });
  t.deepEqual(none.regions, []);
});

test.serial('embeddings are the same in any batch, and are remembered', async (t) => {
  const pictures = await Promise.all(range(3).map((seed) => pixelsOf(makePhoto(seed, 60 + seed, 3))));
  const [method, together, again, alone] = [paper(), scoring({}), scoring({}), scoring({})];
  await method.match([...pictures, pictures[0]], together, 1);
  await method.match([pictures[1]], again, 1);
  await paper().match([pictures[1]], alone, 1);
  t.is(again.asked[0], together.asked[1]);
  t.deepEqual(alone.asked[0], together.asked[1]);
  t.is(together.asked[3], together.asked[0]);
});
