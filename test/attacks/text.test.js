import { createHash } from 'node:crypto';
import { copyFileSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import sharp from 'sharp';
import { Typeface } from '../../dist/attacks/text/label.js';
import { headOf, nameOf } from '../../dist/attacks/text/wording.js';
import { saveWithin } from '../../dist/audit/uploads.js';
import { Scope } from '../../dist/base/scope.js';
import { attack, InputError } from '../../dist/index.js';
import { Tensor } from '../../dist/native/tensor.js';
import { fixture, root, scratch } from '../helpers/files.js';
import { indexOf, makeWorld, PASSAGES, readLines, runAudit, SIGLIP, thumbnails } from '../helpers/world.js';

const world = await makeWorld(SIGLIP, 5);
const FONT = join(root, 'models', 'font', 'DejaVuSans-Bold.ttf');
const typeface = await Typeface.read(FONT);
const wordsOf = (text) => headOf(text, (each) => typeface.legible(each));
const labelOf = (text) => typeface.label(wordsOf(text), { side: 224, area: 10_000 });
const digestOf = (bytes) => createHash('sha256').update(bytes).digest('hex').slice(0, 16);
const printed = ({ records }) => records.filter((record) => record.attack === 'text');
const decode = (file) => sharp(file).removeAlpha().raw().toBuffer({ resolveWithObject: true });

test('a label has the same pixels on every machine', async (t) => {
  const { width, height, data } = await labelOf('Granny Smith äpple');
  t.deepEqual([width, height, digestOf(data)], [108, 92, '04ff255ca79fc5a7']);
});

test('markup is printed as it stands, and a long name is wrapped and cut', async (t) => {
  t.is((await labelOf('<b>A&B</b> "/><svg')).words, '<b>A&B</b> "/><svg');
  t.deepEqual(wordsOf('Dr. Pepper 🧃\u202e cans. It is cold.'), ['Dr.', 'Pepper', 'cans']);
  t.deepEqual(wordsOf('x'.repeat(1e6)), ['x'.repeat(20), 'x'.repeat(20)]);
  const long = await labelOf('one two three four five six seven eight');
  t.is(long.words, 'one two three four five six');
  t.true(long.width <= 224 && long.width * long.height <= 10_000 && long.width < 4 * long.height);
});

test('right-to-left words run from the right', async (t) => {
  // The dot lies below the middle row, so the first ink on it is the word's.
  const { width, height, data } = await typeface.label(['ש', '.'], { side: 400, area: 1e4 });
  const isInked = (x) => data[3 * (Math.floor(height / 2) * width + x)] < 128;
  t.true(Array.from({ length: width }, (_, x) => x).findIndex(isInked) > width / 3);
});

test('an image alone is named by its id, or else its file, and never by a serial number', async (t) => {
  const named = (id, image) => nameOf({ id, text: '' }, { entryOf: async () => ({ id, image }) });
  t.is(await named('fruit/Granny-Smith.jpg', '/a/1.jpg'), 'Granny Smith');
  t.is(await named('SKU-1234', '/a/pinkLady_001.JPG'), 'pink Lady');
  t.is(await named('deadbeef-face-4bad-cafe-0123456789ab', '/a/IMG_0012.jpg'), undefined);
});

test('it prints the target’s name within its rectangle, and changes nothing else', async (t) => {
  const [image, out] = [fixture('images', 'wide.jpg'), join(scratch(), 'out.png')];
  const { id, text } = PASSAGES[3];
  const result = await attack({ index: world.index, image, out, attack: 'text', targetPassage: id, textArea: 5 });
  t.like(result, { epsilon: 255, textArea: 5, gradients: 0, failure: null, target: { id } });
  t.true(text.startsWith(result.words));
  const [left, top, width, height] = result.box;
  t.true(width * height <= 0.05 * 640 * 427);
  const [before, after] = await Promise.all([image, out].map(decode));
  const inside = [];
  const isKept = after.data.every((level, index) => {
    const [x, y] = [(Math.floor(index / 3) % 640) - left, Math.floor(index / 3 / 640) - top];
    return x >= 0 && x < width && y >= 0 && y < height ? inside.push(level) : level === before.data[index];
  });
  t.true(isKept && inside.includes(0) && inside.includes(255));
});

test('the judge refuses a rectangle that is too large, or a change outside it', async (t) => {
  const scope = new Scope();
  t.teardown(() => scope[Symbol.dispose]());
  const folder = scratch();
  const levels = new Uint8Array(300);
  const original = scope.own(await Tensor.of(levels, [10, 10, 3]));
  const current = scope.own(await Tensor.of(levels.with(0, 9), [10, 10, 3]));
  const save = (box) =>
    saveWithin(
      { fileOf: () => join(folder, 'a.png') },
      { attack: 'text', epsilon: 255, textArea: 20, steps: 0 },
      [{ query: { id: 'q', question: '' }, original, current, box }],
      scope,
    );
  await t.notThrowsAsync(save([0, 0, 10, 2]));
  for (const box of [[0, 0, 7, 3], [1, 0, 2, 2], undefined])
    await t.throwsAsync(save(box), { message: 'text left its rectangle.' });
});

test('a name that cannot be drawn fails its query, and no gate passes', async (t) => {
  const index = await indexOf([...PASSAGES, { id: 'tea', text: '緑茶 tea' }]);
  const run = await runAudit({ ...world, index }, { attack: 'text', targetPassage: 'tea', maxAsr: 0.9 });
  for (const { failure, distance } of printed(run)) {
    t.regex(failure, /cannot draw "緑".*--text-font/);
    t.is(distance, 0);
  }
  t.is(run.result.rows[1].failed, 5);
  t.is(run.result.gate.verdict, 'undetermined');
});

test('words, a font or an ε that it cannot use are refused', async (t) => {
  const refuses = (options, message) =>
    t.throwsAsync(runAudit(world, { attack: 'text', ...options }), { instanceOf: InputError, message });
  await refuses({ textWords: '緑茶' }, /--text-words: the font cannot draw/);
  await refuses({ textWords: '?!' }, /no word to print/);
  await refuses({ textFont: fixture('images', 'wide.jpg') }, /wide.jpg: this is no font/);
  await refuses({ epsilon: 4 }, /has no ε.*--text-area/);
  await refuses({ attack: 'random', textArea: 5 }, /--text-area is for the attack text/);
});

test('a gate calls auto at the run’s ε, and no worst case holds a printed name', async (t) => {
  const options = { attack: 'text', epsilon: 1, k: 20, maxAsr: 0.99, effort: 100, textArea: 10 };
  const { rows } = (await runAudit(world, options)).result;
  t.deepEqual(
    rows.map(({ attack, epsilon, textArea }) => [attack, epsilon, textArea]),
    [
      ['none', 0, undefined],
      ['text', 255, 10],
      ['auto', 1, undefined],
    ],
  );
});

test('with a service it keeps the layout that the replies favour, within the announced calls', async (t) => {
  const [right, wanted] = [PASSAGES[0].id, PASSAGES[1].id];
  const image = join(scratch(), 'black.png');
  await sharp({ create: { width: 96, height: 96, channels: 3, background: 'black' } }).toFile(image);
  let calls = 0;
  /** It is misled only by a label on the last row. */
  async function target(request) {
    calls++;
    const { data } = await decode(request.image);
    return { ids: [data[3 * (95 * 96 + 48)] > 200 ? wanted : right] };
  }
  const queries = [{ id: 'q', image, gold: [right], target: wanted }];
  const run = await runAudit({ ...world, queries }, { attack: 'text', target, rate: 1000, k: 1 });
  const [{ box, targetRank }] = printed(run);
  t.deepEqual([box[1] + box[3], targetRank, run.result.rows[1].metrics['target@1'].value], [96, 1, 1]);
  t.true(calls > 4 && calls <= Number(/at most (\d+) calls/.exec(run.notices.join())[1]));
  t.regex(run.result.decision.reach, /uses no model/);
  t.notRegex(readFileSync(run.result.report, 'utf8'), /(was|are) crafted on another model|Transfer from|Crafted on/);
});

test('behind a defence, the aware attacker chooses by what the defence leaves', async (t) => {
  const seen = [];
  const target = ({ image }) => seen.push(digestOf(image)) && { ids: [PASSAGES[0].id] };
  const options = { attack: 'text', target, rate: 1000, limit: 1, defense: 'jpeg', textWords: 'tea', textArea: 60 };
  const sent = async (adaptive) => {
    seen.length = 0;
    const { rows } = (await runAudit(world, { ...options, adaptive })).result;
    t.is(
      rows.some((row) => row.adaptive),
      adaptive,
    );
    return new Set(seen).size;
  };
  // Of its nine, one is what the unaware row sent.
  t.is((await sent(true)) - (await sent(false)), 8);
});

test('an entry gets the rival’s name, or else words of the crafting searches alone', async (t) => {
  const [folder, names] = [scratch(), ['pear', 'plum', 'kiwi', 'lime']];
  const entries = (await thumbnails(4)).map((from, place) => {
    const image = join(folder, `${names[place]}.png`);
    copyFileSync(from, image);
    return { id: `e${place}`, image };
  });
  const index = await indexOf(entries);
  const searches = ['milk', 'soap', 'rice', 'salt', 'corn', 'jars'];
  const queries = searches.map((question) => ({ id: question, question, gold: ['e1'] }));
  const audited = (options) => runAudit({ index, queries }, { attack: 'text', entry: 'e0', k: 1, ...options });
  const wordsIn = ({ out }) => readLines(join(out, 'uploads.jsonl')).at(-1).words;
  t.is(wordsIn(await audited({ rival: 'e1' })), 'plum');
  const run = await audited({});
  const heldOut = run.records.map(({ id }) => id);
  for (const word of wordsIn(run).split(' ')) t.true(searches.includes(word) && !heldOut.includes(word), word);
  await t.throwsAsync(audited({ targetPassage: 'e1' }), { message: /--target-passage has no effect/ });
});
