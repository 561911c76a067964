/** A PDF's pages as images: what is drawn, and what is refused. */
import { readFileSync, writeFileSync } from 'node:fs';
import { mock } from 'node:test';
import { setImmediate } from 'node:timers/promises';
import test from 'ava';
import { range } from '../../dist/base/arrays.js';
import { DEFAULT_LIMITS, setLimits } from '../../dist/base/limits.js';
import { checkImage, decodeImage, withSource } from '../../dist/image/decode.js';
import { encodePng } from '../../dist/image/encode.js';
import { pagePaths } from '../../dist/image/pdf.js';
import { sha256File } from '../../dist/store/checksum.js';
import { filled, pdf, saved, stream } from '../helpers/pdf.js';

const [RED, BLUE, WHITE] = [
  [255, 0, 0],
  [0, 0, 255],
  [255, 255, 255],
];
const TWO = [filled('1 0 0'), filled('0 0 1')];

const draw = (page, options) => decodeImage(`${saved(pdf([page], options))}#page=1`);
const pixel = ({ data, width }, x, y) => [...data.subarray(3 * (y * width + x), 3 * (y * width + x + 1))];
const inked = ({ data }) => data.some((level) => level < 128);

test.serial('a page is drawn at 144 dots an inch, on white, and its bytes are a PNG of the same', async (t) => {
  const content = `${filled('1 0 0', '0 10 10 10')} /Half gs ${filled('0 0 1', '20 0 10 10')}`;
  const entries = '/Resources << /ExtGState << /Half << /ca 0.2 >> >> >> /Group << /S /Transparency >>';
  const path = `${saved(pdf(['', { content, entries }]))}#page=2`;
  const image = await decodeImage(path);
  t.like(image, { width: 60, height: 40, alpha: undefined });
  t.deepEqual([pixel(image, 0, 0), pixel(image, 30, 20), pixel(image, 59, 39)], [RED, WHITE, [204, 204, 255]]);
  t.deepEqual(await decodeImage(await withSource(path, (source) => source.whole())), image);
});

test.serial('a page is cut to its crop box, and turned', async (t) => {
  const content = `${filled('0 0 1')} ${filled('1 1 1', '10 5 20 10')} ${filled('1 0 0', '10 10 5 5')}`;
  const image = await draw({ content, entries: '/CropBox [10 5 30 15] /Rotate 90' });
  t.like(image, { width: 20, height: 40 });
  t.deepEqual([pixel(image, 19, 0), pixel(image, 0, 0), pixel(image, 0, 39)], [RED, WHITE, WHITE]);
});

test.serial('annotations and filled-in fields are drawn, and hidden ones are not', async (t) => {
  const stamp = (left, flags) =>
    `<< /Subtype /Stamp /Rect [${left} 0 ${left + 10} 20] /F ${flags} /AP << /N 3 0 R >> >>`;
  const objects = [stream(filled('1 0 0'), '/Subtype /Form /BBox [0 0 10 20]')];
  const stamped = await draw({ entries: `/Annots [${stamp(0, 4)} ${stamp(20, 2)}]` }, { objects });
  t.deepEqual([pixel(stamped, 5, 5), pixel(stamped, 55, 5)], [RED, WHITE]);

  // It has a value and no appearance, as when a program fills a form in.
  const field =
    '<< /Type /Annot /Subtype /Widget /FT /Tx /T (a) /V (MM) /F 4 /Rect [0 0 30 20] /DA (/Helv 14 Tf 1 0 0 rg) >>';
  const catalog = '/AcroForm << /Fields [3 0 R] /NeedAppearances true >>';
  const form = await draw({ entries: '/Annots [3 0 R]' }, { objects: [field], catalog });
  t.true(range(60).some((x) => pixel(form, x, 20)[0] === 255 && pixel(form, x, 20)[2] < 64));
  t.deepEqual(pixel(form, 59, 39), WHITE);
});

test.serial('a font that is not embedded has a stand-in, or is named', async (t) => {
  const written = (font, text, objects = []) =>
    draw(
      { content: `BT /F 14 Tf 2 4 Td ${text} Tj ET`, entries: `/Resources << /Font << /F ${font} >> >>` },
      { objects },
    );
  for (const name of ['Helvetica', 'Garamond', 'Symbol']) {
    t.true(inked(await written(`<< /Type /Font /Subtype /Type1 /BaseFont /${name} >>`, '(ab)')), name);
  }
  const glyphs = '/CIDSystemInfo << /Registry (Adobe) /Ordering (GB1) /Supplement 2 >>';
  const song = `<< /Type /Font /Subtype /Type0 /BaseFont /SimSun /Encoding /UniGB-UCS2-H /DescendantFonts [<< /Subtype /CIDFontType2 /BaseFont /SimSun ${glyphs} >>] >>`;
  await t.throwsAsync(written(song, '<4e2d6587>'), { message: /#page=1: the font "SimSun" is not embedded.*Export/ });
  t.false(inked(await written(song, '3 Tr <4e2d6587>')));
  const drawn = `<< /Type /Font /Subtype /Type3 /FontBBox [0 0 1 1] /FontMatrix [1 0 0 1 0 0] /FirstChar 97 /LastChar 97 /Widths [1]
    /Encoding << /Differences [97 /a] >> /CharProcs << /a 3 0 R >> /ToUnicode 4 0 R >>`;
  const objects = [stream('1 0 d0 0 0 1 1 re f'), stream('1 beginbfchar <61> <4e2d> endbfchar')];
  t.true(inked(await written(drawn, '(a)', objects)));
});

test.serial('a poster or a strip is scaled down, and --max-pixels holds', async (t) => {
  t.like(await draw({ size: [14_400, 14_400] }), { width: 2048, height: 2048 });
  t.like(await draw({ size: [14_400, 1] }), { width: 8192, height: 1 });
  setLimits({ maxPixels: 2000 });
  t.teardown(() => setLimits(DEFAULT_LIMITS));
  await t.throwsAsync(draw(''), { code: 'ERR_TOO_MANY_PIXELS' });
});

test.serial('a file opens with only an owner password, with padding, or with a wrong table', async (t) => {
  const plain = pdf(TWO);
  const padded = Buffer.concat([Buffer.from('\r\n'), plain, Buffer.alloc(20_000)]);
  const shifted = Buffer.from(plain.toString('latin1').replace('1 0 obj', '% A remark\n1 0 obj'), 'latin1');
  for (const bytes of [pdf(TWO, { password: '' }), padded, shifted]) {
    t.deepEqual(pixel(await decodeImage(`${saved(bytes)}#page=2`), 0, 0), BLUE);
  }
});

test.serial('a file that does not open is named, with the cause', async (t) => {
  const whole = pdf(TWO);
  const xfa = { catalog: '/NeedsRendering true /AcroForm << /Fields [] /XFA 3 0 R >>', objects: [stream('<xdp/>')] };
  const many = whole.toString('latin1').replace('/Count 2', '/Count 10001');
  for (const [bytes, cause] of [
    [pdf(TWO, { password: 'secret' }), 'the PDF is encrypted, and needs a password'],
    [whole.subarray(0, whole.indexOf('0 0 1 rg')), 'the PDF is cut short'],
    [`${whole}9 0 obj\n<<`, 'the PDF is cut short'],
    ['%PDF-1.7\nwords\n%%EOF', 'the PDF is damaged'],
    ['<html>Not found</html>', 'this is not a PDF'],
    ['', 'the file is empty'],
    [pdf([]), 'the PDF has no pages'],
    [many, 'the PDF has over 10,000 pages'],
    [pdf(TWO, xfa), 'the PDF is an XFA form'],
  ]) {
    const file = saved(bytes);
    const { message } = await t.throwsAsync(checkImage(`${file}#page=1`), { name: 'InputError' }, cause);
    t.true(message.startsWith(`${file}: ${cause}`), message);
  }
  const file = saved(whole);
  for (const page of [0, 3]) await t.throwsAsync(checkImage(`${file}#page=${page}`), { message: /from 1 to 2\.$/ });
  await t.throwsAsync(decodeImage(`${file}.gone#page=1`), { message: /\.gone: PDF not found/ });
  for (const input of [file, whole]) await t.throwsAsync(decodeImage(input), { message: /not one image.*#page=1/ });
});

test.serial('a page with no end is given up, and so is a file that keeps failing', async (t) => {
  // Each form draws the next ten times.
  const form = (level) =>
    stream(
      level === 15 ? filled('0 0 0') : '/Next Do '.repeat(10),
      `/Subtype /Form /BBox [0 0 30 20] /Resources << /XObject << /Next ${level + 4} 0 R >> >>`,
    );
  const endless = { content: '/Next Do', entries: '/Resources << /XObject << /Next 3 0 R >> >>' };
  const [first, second] = await pagePaths(saved(pdf([endless, TWO[0]], { objects: range(16).map(form) })));
  async function failure(path) {
    let message;
    mock.timers.enable({ apis: ['setTimeout'] });
    decodeImage(path).then(
      () => (message = 'drawn'),
      (error) => (message = error.message),
    );
    for (; !message; await setImmediate()) mock.timers.tick(1000);
    mock.timers.reset();
    return message;
  }
  t.regex(await failure(first), /#page=1: .*too costly to render \(it takes over 60 seconds\)/);
  t.deepEqual(pixel(await decodeImage(second), 0, 0), RED);
  for (const _ of range(2)) await failure(first);
  await t.throwsAsync(decodeImage(second), { message: /#page=2: .*several of its pages have failed/ });
});

test.serial('an image that there is no memory for is not left out in silence', async (t) => {
  const huge = '/Subtype /Image /Width 100000 /Height 100000 /ColorSpace /DeviceGray /BitsPerComponent 1';
  const objects = [stream('x', `${huge} /Filter /JBIG2Decode`)];
  const page = { content: '30 0 0 20 0 0 cm /I Do', entries: '/Resources << /XObject << /I 3 0 R >> >>' };
  await t.throwsAsync(draw(page, { objects }), { message: /#page=1: .*it needs over 1 GB of memory/ });
});

test.serial("a page's digest and count follow its file's content", async (t) => {
  const file = saved(pdf(TWO));
  const [first, second] = await Promise.all((await pagePaths(file)).map(sha256File));
  t.not(first, second);
  t.is(await sha256File(`${saved(readFileSync(file), 'moved.pdf')}#page=1`), first);
  writeFileSync(file, pdf([TWO[1]]));
  t.not(await sha256File(`${file}#page=1`), first);
  t.deepEqual(await pagePaths(file), [`${file}#page=1`]);
});

test.serial('a file that is named like a page is itself', async (t) => {
  const file = saved(pdf(TWO));
  writeFileSync(`${file}#page=1`, await encodePng({ width: 1, height: 1, data: Uint8Array.from(BLUE) }));
  t.deepEqual([...(await decodeImage(`${file}#page=1`)).data], BLUE);
});
