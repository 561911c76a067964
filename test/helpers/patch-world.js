/** Seeded patches, small photos, and a patch database on the tiny DINOv2. */
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { range } from '../../dist/base/arrays.js';
import { Draws } from '../../dist/base/draws.js';
import { Scope } from '../../dist/base/scope.js';
import { encodePng } from '../../dist/image/encode.js';
import { toPixels, toRawImage } from '../../dist/image/pixels.js';
import { paste } from '../../dist/native/patches.js';
import { buildPatchDatabase } from '../../dist/screen/database/build.js';
import { encodePatch, toSticker } from '../../dist/screen/patch.js';
import { fixture, scratch } from './files.js';

export const ENCODER = fixture('models', 'tiny-dinov2');

/** An opaque square of loud blocks, which a model with random weights can tell from a smooth photo. */
export function makePatch(seed, side = 48) {
  const draws = new Draws('patch', seed);
  const blocks = range(36).map(() => range(3).map(() => 255 * draws.whole(0, 1)));
  const block = (pixel) =>
    Math.floor((6 * (pixel % side)) / side) + 6 * Math.floor((6 * Math.floor(pixel / side)) / side);
  const data = new Uint8Array(3 * side * side).map((_, at) => blocks[block(Math.floor(at / 3))][at % 3]);
  return { width: side, height: side, data, mask: new Uint8Array(side * side).fill(255) };
}

/** Slow, dull waves. */
export function makePhoto(seed, width = 224, height = 224) {
  const draws = new Draws('photo', seed);
  const waves = range(3).map(() => [draws.between(-4, 4) / width, draws.between(-4, 4) / height, draws.between(0, 7)]);
  const data = new Uint8Array(3 * width * height).map((_, at) => {
    const [[across, down, phase], pixel] = [waves[at % 3], Math.floor(at / 3)];
    return 120 + 20 * Math.sin(across * (pixel % width) + down * Math.floor(pixel / width) + phase);
  });
  return { width, height, data };
}

/** The photo with the patch over a box of [x, y, width, height]. */
export async function patched(photo, patch, [x, y, width, height]) {
  const scope = new Scope();
  try {
    const placement = { x: x + width / 2, y: y + height / 2, width, height, angle: 0 };
    const pasting = { photo: scope.own(await toPixels(photo)), sticker: await toSticker(patch, scope), placement };
    return await toRawImage(scope.ownAll(await paste([pasting]))[0]);
  } finally {
    scope[Symbol.dispose]();
  }
}

async function writeEach(folder, name, seeds, encode) {
  mkdirSync(folder, { recursive: true });
  for (const seed of seeds) writeFileSync(join(folder, `${name}-${seed}.png`), await encode(seed));
  return folder;
}

/** A folder of `patch-SEED.png`. */
export function writePatches(seeds, folder = join(scratch(), 'blocks')) {
  return writeEach(folder, 'patch', seeds, (seed) => encodePatch(makePatch(seed)));
}

/** A folder of `photo-SEED.png`. */
export function writePhotos(seeds, folder = scratch()) {
  return writeEach(folder, 'photo', seeds, (seed) => encodePng(makePhoto(seed)));
}

/**
 * A database of patches 0 to 2, in the family `blocks`, built from photos 0 to 11. `options` go to `buildPatchDatabase`.
 * Gives the folders `db`, `patches` and `images`, and the build's `summary`.
 */
export async function patchWorld(options = {}) {
  const [patches, images] = [await writePatches(range(3)), await writePhotos(range(12))];
  const settings = {
    out: scratch(),
    patches,
    images,
    encoder: ENCODER,
    method: 'paper',
    photosPerPatch: 4,
    cover: 0.6,
  };
  const summary = await buildPatchDatabase({ ...settings, ...options });
  return { db: summary.folder, patches, images, summary };
}
