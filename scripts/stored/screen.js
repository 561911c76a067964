// A patch database with both methods, which was built, added to and calibrated, its verdicts on a few uploads,
// and the screen that was prepared from it.
import { createHash } from 'node:crypto';
import { mkdirSync, rmSync } from 'node:fs';
import sharp from 'sharp';
import { at, demoPhotos, released } from './place.js';

/** @param {string[]} parts */
const screen = (...parts) => at('screen', ...parts);

/** Three cells of the grid, so that an upload's patch can fill one. */
const SIDE = 120;

/** Loud blocks, which a model with random weights can tell from a dull photo. @param {number} seed */
function patch(seed) {
  const bytes = createHash('shake256', { outputLength: 48 }).update(`${seed}`).digest();
  const levels = bytes.map((byte) => (byte & 1) * 255);
  return sharp(levels, { raw: { width: 4, height: 4, channels: 3 } })
    .resize(40, 40, { kernel: 'nearest' })
    .png();
}

/** @param {string} file */
const dull = (file) => sharp(file).resize(SIDE, SIDE).blur(12).linear(0.25, 96);

/** @param {string} release */
export async function storeScreen(release) {
  const { addPatches, buildPatchDatabase, calibrateScreen, listPatches, openScreen, prepareScreen } =
    await released(release);
  for (const folder of ['blocks', 'photos', 'clean', 'uploads']) mkdirSync(screen(folder), { recursive: true });
  const photos = demoPhotos(release);
  for (const [number, photo] of photos.slice(0, 16).entries()) {
    await dull(photo).toFile(screen(number < 6 ? 'photos' : 'clean', `${number}.jpg`));
  }
  for (const seed of [0, 1, 2]) await patch(seed).toFile(screen('blocks', `${seed}.png`));
  const uploads = [];
  for (const [number, photo] of photos
    .slice(16, 18)
    .flatMap((each) => [each, each])
    .entries()) {
    const pasted = number % 2 ? [{ input: await patch(number - 1).toBuffer(), left: 20 + 20 * number, top: 40 }] : [];
    uploads.push(`uploads/${number}.png`);
    await sharp(await dull(photo).png().toBuffer())
      .composite(pasted)
      .removeAlpha()
      .toFile(screen(`uploads/${number}.png`));
  }

  const [db, encoder] = [screen('db'), at('fixtures', 'models', 'tiny-dinov2')];
  const [method, patches] = [
    ['dense', 'paper'],
    [screen('blocks', '0.png'), screen('blocks', '1.png')],
  ];
  await buildPatchDatabase({
    out: db,
    encoder,
    method,
    patches,
    images: screen('photos'),
    photosPerPatch: 3,
    grid: 3,
    sizes: [60, 90],
    cover: 0.6,
  });
  await addPatches({ db, patches: screen('blocks', '2.png'), family: 'later' });
  const retriever = at('fixtures', 'models', 'tiny-siglip');
  await calibrateScreen({ db, images: screen('clean'), falsePositives: 0.1, noise: true, retriever });
  /** @type {Record<string, object[]>} */
  const verdicts = {};
  for (const name of method) {
    await calibrateScreen({ db, images: screen('clean'), method: name, roc: true });
    const opened = await openScreen({ db, method: name });
    verdicts[name] = await Promise.all(uploads.map(async (file) => ({ file, ...(await opened.scan(screen(file))) })));
    opened.dispose();
  }
  await prepareScreen({ db, out: screen('prepared') });
  for (const folder of ['blocks', 'photos', 'clean']) rmSync(screen(folder), { recursive: true });
  return { summary: await listPatches({ db }), verdicts };
}
