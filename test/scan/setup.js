/** A detector whose findings are known exactly: it takes magenta for a patch. It reads the real pixels. */

import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import sharp from 'sharp';
import { scanWith } from '../../dist/scan/scan-files.js';
import { parseSettings, SCREEN_OPTIONS } from '../../dist/screen/options.js';
import { Pipeline, screenOn } from '../../dist/screen/screen.js';
import { scratch } from '../helpers/files.js';

export const GREY = [120, 130, 140];
export const BOX = [10, 20, 30, 15];

export function plainPicture(width, height, colour) {
  return { width, height, data: new Uint8Array(Buffer.alloc(width * height * 3, Buffer.from(colour))) };
}

/** A grey image with each of `boxes` in magenta. A box's fifth value is its score, in place of 1. */
export function picture(boxes = [], width = 160, height = 120) {
  const made = plainPicture(width, height, GREY);
  for (const [x, y, wide, high, score = 1] of boxes) {
    for (let row = y; row < y + high; row++) {
      for (let column = x; column < x + wide; column++) {
        made.data.set([255, 0, Math.round(255 * score)], 3 * (row * width + column));
      }
    }
  }
  return made;
}

export const open = ({ width, height, data }) => sharp(data, { raw: { width, height, channels: 3 } });
export const png = (...description) =>
  open(picture(...description))
    .png()
    .toBuffer();

/** The rectangles of magenta, best first. */
function marks(data, [height, width]) {
  const marked = (x, y) =>
    x >= 0 &&
    y >= 0 &&
    x < width &&
    y < height &&
    data[3 * (y * width + x) + 1] === 0 &&
    data[3 * (y * width + x)] === 255;
  const found = [];
  for (let at = data.indexOf(255); at >= 0; at = data.indexOf(255, at + 1)) {
    const [x, y] = [Math.floor(at / 3) % width, Math.floor(at / 3 / width)];
    if (at % 3 !== 0 || !marked(x, y) || marked(x - 1, y) || marked(x, y - 1)) continue;
    let [wide, high] = [1, 1];
    while (marked(x + wide, y)) wide++;
    while (marked(x, y + high)) high++;
    found.push({ box: [x, y, wide, high], score: data[at + 2] / 255 });
  }
  return found.sort((a, b) => b.score - a.score);
}

/** Patch 2 is nearest, and comes twice. */
const NEIGHBOURS = [
  { patch: 2, example: 1, similarity: 0.9 },
  { patch: 2, example: 0, similarity: 0.8 },
  { patch: 0, similarity: 0.7 },
  { patch: 3, example: 1, similarity: 0.6 },
  { patch: 1, example: 0, similarity: 0.5 },
];

/** Names an image that the judge was shown, by its first pixel. */
export function shotName({ data: [kind, patch, example] }) {
  return { 1: `patch ${patch}`, 2: `image ${patch}.${example}` }[kind] ?? 'query';
}

export function fakeDetector(changes = {}) {
  const detector = {
    folder: 'db',
    method: 'dense',
    distance: 'cosine',
    encoder: 'magenta',
    calibration: { threshold: 0.5, falsePositiveRate: 0.01, cleanImages: 300, patches: 4 },
    judges: [],
    patches: ['toaster', 'banana', 'plate', 'cup'].map((name) => ({ name, family: 'brown', examples: 2 })),
    batches: [],
    disposed: 0,
    async match(pictures, threshold) {
      detector.batches.push(pictures.length);
      await setImmediate();
      if (detector.disposed) throw new Error('The detector was used after it was freed.');
      return Promise.all(
        pictures.map(async (pixels) => {
          const all = [...marks(await pixels.levels(), pixels.shape), { box: [0, 0, 1, 1], score: 0.1 }];
          const regions = all.map((region) => ({ ...region, neighbours: NEIGHBOURS }));
          return { best: regions[0], regions: regions.filter(({ score }) => score >= threshold) };
        }),
      );
    },
    patchImage: async (patch) => plainPicture(50, 50, [1, patch, 0]),
    exampleImage: async (patch, example) => plainPicture(224, 224, [2, patch, example]),
    [Symbol.dispose]: () => detector.disposed++,
    ...changes,
  };
  return detector;
}

export const pipelineOn = (detector, options = {}) => Pipeline.open(detector, parseSettings(SCREEN_OPTIONS, options));

export async function fakeScreen(t, options = {}, detector = fakeDetector()) {
  const screen = screenOn(await pipelineOn(detector, options));
  t.teardown(() => screen.dispose());
  return screen;
}

export const scanning = (options, detector = fakeDetector()) => scanWith(async () => detector, options);

export async function scanAll(options, detector) {
  const verdicts = [];
  for await (const verdict of scanning(options, detector)) verdicts.push(verdict);
  return verdicts;
}

/** A new folder with these files in it. */
export function folderOf(files) {
  const folder = scratch();
  for (const [name, bytes] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), bytes);
  }
  return folder;
}

/** The image as a camera held in each of EXIF's eight ways would store it, losslessly. */
export function orientations(upright) {
  const stored = [
    (image) => image,
    (image) => image.flop(),
    (image) => image.rotate(180),
    (image) => image.flip(),
    (image) => image.flop().rotate(270),
    (image) => image.rotate(270),
    (image) => image.flop().rotate(90),
    (image) => image.rotate(90),
  ];
  return Promise.all(
    stored.map(async (turn, index) =>
      sharp(await turn(open(upright)).png().toBuffer())
        .withMetadata({ orientation: index + 1 })
        .png()
        .toBuffer(),
    ),
  );
}
