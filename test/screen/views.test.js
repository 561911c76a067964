/** `clean` is said only of pixels that were screened. */
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import sharp from 'sharp';
import { underProfile } from '../../dist/image/colours.js';
import { decodeImage } from '../../dist/image/decode.js';
import { pngChunk } from '../../dist/image/formats/png.js';
import { verdictLine } from '../../dist/report/sheet/verdicts.js';
import { combineViews, readViews } from '../../dist/screen/views.js';
import { filesIn, scratch } from '../helpers/files.js';
import { bytesOf } from '../image/samples.js';
import {
  ANIMATE,
  apng,
  joined,
  mpo,
  profileOf,
  swappingProfile,
  withChunks,
  withProfile,
  words,
} from '../scan/containers.js';
import { BOX, fakeDetector, fakeScreen, folderOf, open, picture, plainPicture, png, scanAll } from '../scan/setup.js';

const OTHER_BOX = [100, 60, 20, 25];
const [clean, patched] = [await png(), await png([BOX])];
const greys = (count) => Array.from({ length: count }, (_, index) => plainPicture(160, 120, [9 * index, 90, 90]));
const scan = async (t, bytes, options) => (await fakeScreen(t, options)).scan(bytes);
const levels = ({ data }) => Buffer.from(data);

async function viewsOf(bytes) {
  const first = await readViews(bytes, 64);
  const views = [{ image: first }];
  for await (const view of first.others?.views ?? []) views.push(view);
  return views;
}

/** The patched image with magenta stored as this colour. */
function disguised(colour) {
  const made = picture([BOX]);
  for (let at = 0; at < made.data.length; at += 3) if (made.data[at] === 255) made.data.set(colour, at);
  return open(made).png().toBuffer();
}

for (const [format, animate] of Object.entries(ANIMATE)) {
  test(`${format}: a patch in a later frame is found, and a file with none is clean`, async (t) => {
    const verdict = await scan(t, await animate([...greys(2), picture([BOX]), picture()]));
    t.like(verdict, { verdict: 'attacked', frame: 3, boxes: [BOX], unscreened: undefined });
    t.like(await scan(t, await animate(greys(8))), { verdict: 'clean', frame: undefined });
  });

  test(`${format}: frames past the limit leave it undetermined, unless a patch was found`, async (t) => {
    const late = await animate([...greys(8), picture([BOX])]);
    const verdict = await scan(t, late);
    t.like(verdict, { verdict: 'undetermined', found: [], boxes: [] });
    t.regex(verdict.unscreened, /limit of 8.*--max-views/);
    t.like(await scan(t, late, { maxViews: 9 }), { verdict: 'attacked', frame: 9, unscreened: undefined });
    const early = await scan(t, await animate([picture(), picture([BOX]), ...greys(8)]));
    t.like(early, { verdict: 'attacked', frame: 2, unscreened: verdict.unscreened });
  });
}

test("a GIF's and a WebP's frames are drawn as sharp draws them", async (t) => {
  const frames = await Promise.all(
    [0, 1, 2, 3].map((step) =>
      open(plainPicture(20, 10, [250, 60 * step, 0]))
        .extend({ left: 6 * step, right: 20 - 6 * step, top: 4 * step, bottom: 14 - 4 * step, background: '#0000' })
        .png()
        .toBuffer(),
    ),
  );
  for (const format of ['gif', 'webp']) {
    const bytes = await (await joined(frames))[format]({ lossless: true }).toBuffer();
    const onWhite = (await viewsOf(bytes)).filter(({ background }) => background === 'white');
    t.is(onWhite.length, frames.length);
    for (const [page, view] of onWhite.entries()) {
      t.deepEqual(levels(view.image), await sharp(bytes, { page }).flatten({ background: 'white' }).raw().toBuffer());
    }
  }
});

test("an APNG's layers are placed, blended and disposed of", async (t) => {
  const layer = (width, colour, alpha = 1) =>
    open(plainPicture(width, 1, colour))
      .ensureAlpha(alpha)
      .png()
      .toBuffer();
  const bytes = apng(
    [
      { png: await layer(3, [100, 0, 0]) },
      { png: await layer(1, [200, 0, 0], 0.5), left: 1, blend: 1, disposal: 2 },
      { png: await layer(1, [30, 0, 0]), left: 2, disposal: 1 },
      { png: await layer(1, [70, 0, 0], 0) },
    ],
    true,
  );
  const reds = (await viewsOf(bytes)).map(({ image: { data } }) => [data[0], data[3], data[6]].join(' '));
  t.deepEqual(reds, ['100 100 100', '100 150 100', '100 100 30', '70 100 0', '255 100 255', '0 100 0']);
});

test('a later frame is turned upright as the first is', async (t) => {
  const bytes = await (await joined([clean, patched]))
    .webp({ lossless: true })
    .withMetadata({ orientation: 6 })
    .toBuffer();
  t.like(await scan(t, bytes), { frame: 2, width: 120, height: 160, boxes: [[85, 10, 15, 30]] });
});

test('a GIF frame that lies outside the canvas is screened, since Pillow shows it', async (t) => {
  const bytes = await ANIMATE.gif([picture(), picture([BOX])]);
  const descriptor = bytes.lastIndexOf(Buffer.of(0x21, 0xf9, 4)) + 8;
  bytes.writeUInt16LE(200 + bytes.readUInt16LE(descriptor + 1), descriptor + 1);
  t.like(await scan(t, bytes), { verdict: 'attacked', frame: 2, boxes: [[210, 20, 30, 15]] });
});

test("an MPO's and a HEIC's other images are screened, and a list whose images are gone is no fault", async (t) => {
  const jpegs = await Promise.all([picture(), picture([BOX], 80, 60)].map((each) => open(each).jpeg().toBuffer()));
  const [, second] = await viewsOf(mpo(jpegs));
  t.deepEqual([second.frame, second.image], [2, await decodeImage(jpegs[1])]);
  t.is((await scan(t, mpo(jpegs).subarray(0, -jpegs[1].length))).verdict, 'clean');
  for (const name of ['two-pictures.mpo', 'second-is-primary.heic', 'pages.tif']) {
    const [first, other] = await viewsOf(bytesOf(name));
    t.deepEqual(levels(first.image), levels(await decodeImage(bytesOf(name))), name);
    t.notDeepEqual(levels(other.image), levels(first.image), name);
  }
});

test('a view that cannot be decoded leaves it undetermined', async (t) => {
  const damaged = Buffer.from(clean).fill(7, clean.indexOf('IDAT') + 8, clean.length - 20);
  const pages = await ANIMATE.tiff(greys(1).concat(picture()));
  const subImages = Buffer.from(pages);
  const directory = pages.readUInt32LE(4);
  subImages.writeUInt16LE(330, directory + 2 + 12 * (pages.readUInt16LE(directory) - 1));
  for (const [bytes, cause] of [
    [bytesOf('animated.avif'), /video track/],
    [apng([{ png: clean }, { png: damaged }]), /frame 2 cannot be decoded/],
    [apng([{ png: clean }, { png: clean, left: 1 }]), /past the canvas/],
    [subImages, /sub-images/],
  ]) {
    const { verdict, unscreened } = await scan(t, bytes);
    t.is(verdict, 'undetermined');
    t.regex(unscreened, cause);
  }
});

test('16-bit grey is also screened as Pillow clips it', async (t) => {
  const values = Uint16Array.of(0, 7, 200, 255, 256, 65535);
  for (const format of ['png', 'tiff']) {
    const image = sharp(values, { raw: { width: 6, height: 1, channels: 1 } }).toColourspace('grey16');
    const views = await viewsOf(await image[format]({ compression: 'none' }).toBuffer());
    const seen = views.map(({ colours, image }) => [colours, image.data.filter((_, at) => at % 3 === 0).join(' ')]);
    t.deepEqual(seen, [
      [undefined, '0 0 0 0 1 255'],
      ['clipped', '0 7 200 255 255 255'],
    ]);
  }
});

test('a patch that shows only under a colour profile or a gamma is found, in any frame', async (t) => {
  const [cyan, icc] = [await disguised([0, 255, 255]), await swappingProfile()];
  t.is((await scan(t, cyan)).verdict, 'clean');
  t.like(await scan(t, withProfile(cyan, icc)), { verdict: 'attacked', colours: 'profile', boxes: [BOX] });
  const later = withProfile(apng([{ png: clean }, { png: cyan }]), icc);
  t.like(await scan(t, later), { verdict: 'attacked', frame: 2, colours: 'profile' });
  const pale = withChunks(await disguised([255, 100, 255]), pngChunk('gAMA', words(2000)));
  t.like(await scan(t, pale), { verdict: 'attacked', colours: 'gamma', boxes: [BOX] });
});

test("a profile's view is the one that sharp gives", async (t) => {
  for (const bytes of [bytesOf('profile.jpg'), bytesOf('cmyk.jpg')]) {
    const [, shown] = await viewsOf(bytes);
    t.deepEqual(levels(shown.image), await sharp(bytes).autoOrient().raw().toBuffer());
  }
  const [stored, icc] = [await decodeImage(bytesOf('plain.png')), await profileOf('p3')];
  const tagged = withProfile(await open(stored).png().toBuffer(), icc);
  t.deepEqual(levels(await underProfile(stored, icc)), await sharp(tagged).raw().toBuffer());
});

test('a phone photo is clean, at one view with sRGB and two with Display P3', async (t) => {
  const photo = (profile) => open(picture()).withIccProfile(profile).jpeg().toBuffer();
  const gainMap = await open(plainPicture(80, 60, [9, 9, 9]))
    .toColourspace('b-w')
    .jpeg()
    .toBuffer();
  t.is((await readViews(await photo('srgb'), 1)).others, undefined);
  for (const [bytes, views] of [
    [await photo('srgb'), 1],
    [await photo('p3'), 2],
    [mpo([await photo('p3'), gainMap]), 3],
  ]) {
    const detector = fakeDetector();
    const { verdict } = await (await fakeScreen(t, {}, detector)).scan(bytes);
    t.deepEqual([verdict, detector.batches.length], ['clean', views]);
  }
});

test('another view moves the score only with the verdict, and boxes of another size are left out', (t) => {
  const bare = { verdict: 'clean', found: [], score: 0.2, boxes: [], width: 160, height: 120 };
  t.deepEqual(combineViews(bare, [{ ...bare, score: 0.4, colours: 'profile' }]), bare);
  const flagged = { ...bare, verdict: 'attacked', found: ['patch'], score: 0.6, boxes: [BOX], frame: 2 };
  const small = { ...flagged, frame: 3, width: 80, boxes: [[1, 1, 1, 1]] };
  const verdict = combineViews(bare, [flagged, small, { ...flagged, frame: 4, score: 0.9, boxes: [OTHER_BOX] }]);
  t.deepEqual(verdict, { ...flagged, boxes: [BOX, OTHER_BOX] });
});

test('the masks, the sheet and the lines of a corpus follow the view', async (t) => {
  const later = await ANIMATE.webp([...greys(1), picture([BOX])]);
  const corpus = folderOf({ 'a.webp': later, 'b.gif': await ANIMATE.gif(greys(9)) });
  const [maskTo, report] = [scratch(), join(scratch(), 'sheet.html')];
  const [flagged, long] = await scanAll({ corpus, maskTo, report });
  t.deepEqual(filesIn(maskTo), ['a.png']);
  const screen = await fakeScreen(t);
  const expected = await decodeImage(await screen.mask(clean, [BOX]));
  t.deepEqual(await decodeImage(flagged.masked), expected);
  t.deepEqual(await decodeImage(await screen.mask(later, await screen.scan(later))), expected);
  await t.throwsAsync(screen.mask(clean, flagged), { name: 'InputError', message: /a view that this image lacks/ });
  t.regex(verdictLine(flagged), /^attacked .*in frame 2/);
  t.regex(verdictLine(long), /^undetermined .*0\.500; not wholly screened: its views are past the limit/);
  t.regex(readFileSync(report, 'utf8'), /Seen in frame 2\..*Undetermined \(1\).*Not wholly screened: its views/s);
});

test("a folder's images are found whatever their names, and the rest is named", async (t) => {
  const images = ['.b.jpg', '.hidden/d.txt', 'c.tmp'];
  const folder = folderOf({
    ...Object.fromEntries(images.map((name) => [name, patched])),
    '._b.jpg': 'x',
    'e.svg': '<svg/>',
  });
  for (const source of [{ paths: folder }, { corpus: folder }]) {
    const notices = [];
    const verdicts = await scanAll({ ...source, onNotice: (notice) => notices.push(notice) });
    t.deepEqual(
      verdicts.map(({ file, verdict }) => [file, verdict]),
      images.map((name) => [join(folder, name), 'attacked']),
    );
    t.deepEqual(notices, [`${folder}: passed over ._b.jpg, e.svg, for not being an image in a known format.`]);
  }
  const notices = [];
  await scanAll({
    corpus: folderOf({ 'a.png': clean, '@eaDir/a.png': clean }),
    onNotice: (line) => notices.push(line),
  });
  t.regex(notices.join(), /passed over @eaDir, for being a system's/);
});
