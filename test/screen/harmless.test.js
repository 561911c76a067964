import test from 'ava';
import { range } from '../../dist/base/arrays.js';
import { Draws } from '../../dist/base/draws.js';
import { pen, words } from '../../dist/screen/drawing.js';
import { HARMLESS_KINDS, harmlessPatch } from '../../dist/screen/harmless.js';
import { patchDigest } from '../../dist/screen/patch.js';
import { makePhoto } from '../helpers/patch-world.js';

const photos = [makePhoto(0, 90, 60), makePhoto(1, 40, 70), makePhoto(2, 64, 64)];
const make = (kind, seed) => harmlessPatch(kind, new Draws(kind, seed), photos);

for (const kind of HARMLESS_KINDS) {
  test(`stickers of the kind ${kind} follow their seed, and differ`, async (t) => {
    const stickers = await Promise.all(range(10).map((seed) => make(kind, seed)));
    t.is(patchDigest(await make(kind, 3)), patchDigest(stickers[3]));
    t.true(new Set(stickers.map(patchDigest)).size >= 8);
    for (const { width, height, data, mask } of stickers) {
      t.deepEqual([data.length, mask.length], [3 * width * height, width * height]);
      t.true(new Set(data).size > 1);
    }
    if (kind !== 'qr')
      t.is(new Set(stickers.map(({ mask }) => mask.includes(0))).size, 2, 'with and without an outline');
  });
}

test('every letter of every word is drawn as strokes, and none with a font', (t) => {
  const draws = new Draws('letters');
  const letters = [...new Set(range(60).flatMap(() => [...words(draws, 20)]))].join('').replace(' ', '');
  t.notRegex(pen(draws)(letters, { x: 0, y: 0, width: 100, height: 10 }, '#000'), /d=""|<text/);
});
