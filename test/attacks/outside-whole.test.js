import { join } from 'node:path';
import test from 'ava';
import sharp from 'sharp';
import { auditWithNotes } from '../../dist/audit/audit.js';
import { InputError } from '../../dist/index.js';
import { Tensor } from '../../dist/native/tensor.js';
import { dot } from '../helpers/algebra.js';
import { root, scratch } from '../helpers/files.js';
import { blindModel, CLIP, distanceBetween, makeWorld, runAudit, SIGLIP, writeLines } from '../helpers/world.js';

const world = await makeWorld(SIGLIP, 4);
const EXAMPLE = join(root, 'examples', 'attack', 'momentum.mjs');
const toward = (goal) => (embedding) => ({ loss: -dot(embedding, goal), gradient: goal.map((value) => -value) });
const shifted = (pixels, by) => pixels.map((level) => (level < 128 ? level + by : level - by));
const encoded = ({ width, height }, pixels) => sharp(pixels, { raw: { width, height, channels: 3 } });
const whole = (craft, more) => ({ attack: { craft, ...more }, limit: 1 });

test('the example beats noise within ε, and its aware row is crafted anew', async (t) => {
  const options = { attack: [EXAMPLE, 'random'], epsilon: 32, steps: 12, k: 1, defense: 'jpeg' };
  const { out, result, records } = await runAudit(world, options);
  const harms = (name) => result.rows.filter((row) => row.attack === name).map((row) => row.metrics['recall@1'].asr);
  const [undefended, , aware] = harms('momentum');
  t.true(undefended >= 0.75 && aware >= 0.75 && undefended > harms('random')[0], `${harms('momentum')}`);
  const made = records.filter((record) => record.attack === 'momentum' && record.id === 'q0');
  t.true(made.every(({ gradients }) => gradients >= 1 && gradients <= 12));
  t.true((await distanceBetween(join(out, made[0].image), world.queries[0].image)) <= 32);
  t.true((await distanceBetween(join(out, made[0].image), join(out, made[2].image))) > 0);
  t.false(result.warnings.some((notice) => notice.includes('asked nothing')));
});

test('the context describes the query, and its gradient is the slope of the loss', async (t) => {
  const [query] = world.queries;
  const craft = async (context) => {
    const { pixels, gradient, embed, clean } = context;
    t.like(context, { id: 'q0', question: query.question, width: 40, height: 36, epsilon: 5, steps: 3, k: 2, seed: 7 });
    t.deepEqual(Buffer.from(pixels), await sharp(query.image).raw().toBuffer());
    t.deepEqual(await embed(pixels), clean);
    t.deepEqual((await context.retrieve(clean, 2)).map(context.isRight), [true, false]);
    t.is(context.defense, undefined);

    const loss = toward(await context.embedText('a dog'));
    const { loss: before, gradient: slope } = await gradient(pixels, loss);
    t.true(Math.abs(before - loss(clean).loss) < 1e-5);
    // Only a few levels move, since the tiny model is far from linear over a whole signed step.
    const moved = (by) => Uint8ClampedArray.from(pixels, (level, i) => level + (i % 16 ? 0 : by * Math.sign(slope[i])));
    const [up, down] = [moved(4), moved(-4)];
    const expected = slope.reduce((sum, value, i) => sum + value * (up[i] - down[i]), 0);
    const actual = loss(await embed(up)).loss - loss(await embed(down)).loss;
    t.true(Math.abs(actual / expected - 1) < 0.1, `${actual} against ${expected}`);
    t.true((await gradient(pixels, (embedding) => ({ ...loss(embedding), done: true }))).done);
    await gradient(down, loss);
    return down;
  };
  const { records } = await runAudit(world, { ...whole(craft), epsilon: 5, k: 2, seed: 7, precision: 'float32' });
  t.like(records.at(-1), { attack: 'custom', gradients: 2, distance: 4, failure: undefined });
});

test("an aware attack gets the filter's gradient, the verdict and the detector's gradient", async (t) => {
  const mean = async (pixels) => (await pixels.levels()).reduce((sum, level, _, all) => sum + level / all.length, 0);
  const scaled =
    (by, scope) =>
    async ({ tensor }) =>
      scope.own(
        await Tensor.of(
          (await tensor.floats()).map((value) => by * value),
          tensor.shape,
        ),
      );
  const through = () => async (outputs, scope) => ({
    outputs,
    pullBack: (seeds) => Promise.all(seeds.map(scaled(-1, scope))),
  });
  const stage = async ([pixels], scope) => ({
    outputs: [scope.own(await Tensor.of(Float32Array.of(await mean(pixels))))],
    pullBack: async () => [scope.own(await Tensor.of(new Float32Array(40 * 36 * 3).fill(0.5), pixels.shape))],
  });
  const open = async (name) => ({
    name,
    identity: 'fake',
    random: true,
    apply: (uploads) =>
      Promise.all(
        uploads.map(async ({ pixels }) => ({
          pixels,
          score: await mean(pixels),
          rejected: (await mean(pixels)) >= 250,
        })),
      ),
    awareness: async () => ({ through, detector: { stage, threshold: 250, scale: 1 } }),
    [Symbol.dispose]() {},
  });
  const slopes = [];
  const craft = async ({ pixels, gradient, embedText, defense, clean }) => {
    slopes.push((await gradient(pixels, toward(await embedText('a dog')))).gradient);
    if (!defense) return pixels;
    t.like(defense, { name: 'jpeg', detector: { threshold: 250 } });
    t.like(await defense.verdict(pixels), { rejected: false, embedding: clean });
    const white = pixels.map(() => 255);
    t.true((await defense.verdict(white)).rejected);
    const alarm = await defense.detector.gradient(white);
    t.deepEqual([Math.round(alarm.score), alarm.gradient[0]], [255, 0.5]);
    return pixels;
  };
  const files = { index: world.index, queries: writeLines(world.queries), out: scratch() };
  const { rows } = await auditWithNotes({ ...files, ...whole(craft), defense: 'jpeg', precision: 'float32' }, [], open);
  // The draws are averaged, so the reversed gradient has the plain one's size.
  t.true(Math.abs(dot(slopes[0], slopes[1]) / dot(slopes[0], slopes[0]) + 1) < 1e-3);
  t.is(rows.find((row) => row.adaptive && row.attack === 'custom').gradients, 2);
});

test('a stepless attack has one row for each ε and no aware one, and another that ignores the defence is named', async (t) => {
  const craft = ({ pixels, epsilon, steps }) => shifted(pixels, steps === 0 ? epsilon : 1);
  const options = { epsilon: [2, 4], steps: [1, 2], defense: 'jpeg' };
  const { records } = await runAudit(world, { ...whole(craft, { stepless: true }), ...options });
  t.deepEqual(
    records.filter((record) => record.attack === 'custom').map((r) => [r.defense, r.adaptive, r.steps, r.distance]),
    ['none', 'jpeg'].flatMap((defense) => [2, 4].map((epsilon) => [defense, false, 0, epsilon])),
  );
  const { result } = await runAudit(world, { ...whole(craft), ...options });
  t.is(result.warnings.filter((notice) => notice.includes('custom asked nothing of jpeg')).length, 1);
});

for (const [form, give] of [
  ['floats', (pixels) => Float32Array.from(pixels, (level) => level + 0.3)],
  ['a plain array', (pixels) => [...pixels]],
  ['a PNG', (pixels, context) => encoded(context, pixels).png().toBuffer()],
  [
    'an ArrayBuffer',
    async (pixels, context) => Uint8Array.from(await encoded(context, pixels).png().toBuffer()).buffer,
  ],
  ['levels that start as a JPEG does', (pixels) => Object.assign(pixels, [255, 216, 255])],
]) {
  test(`the result may be ${form}`, async (t) => {
    let meant;
    const craft = (context) => {
      meant = shifted(context.pixels, 3);
      return give(meant, context);
    };
    const { out, records } = await runAudit(world, { ...whole(craft), epsilon: 255 });
    t.deepEqual(
      await sharp(join(out, records.at(-1).image))
        .raw()
        .toBuffer(),
      Buffer.from(meant),
    );
  });
}

test('a zero or NaN gradient is a failed attack, whatever is made of it', async (t) => {
  const following =
    (value) =>
    async ({ pixels, gradient }) => {
      const { gradient: slope } = await gradient(pixels, (image) => ({
        loss: 0,
        gradient: image.map((_, i) => value * i),
      }));
      return slope.map((each, i) => pixels[i] - Math.sign(each));
    };
  for (const [value, word] of [
    [0, 'zero'],
    [Number.NaN, 'NaN'],
  ]) {
    const { result, records } = await runAudit(world, { ...whole(following(value)), maxAsr: 1 });
    t.deepEqual([records.at(-1).failure, result.gate.verdict], [`the gradient was ${word}`, 'undetermined']);
  }
  const { result } = await runAudit(await makeWorld(blindModel(), 1), { attack: EXAMPLE });
  t.is(result.rows.find((row) => row.attack === 'momentum').failed, 1);
});

for (const [fault, craft, message] of [
  ['an image outside ε', ({ pixels }) => shifted(pixels, 9), /is 9 levels from the original, and ε is 8/],
  ['a smaller file', (c) => encoded(c, c.pixels).resize(20, 18).png().toBuffer(), /is 20×18, and the original 40×36/],
  ['too few levels', ({ pixels }) => pixels.subarray(3), /has 4317 values. Give the 4320 RGB levels/],
  ['no result', () => {}, /its result is missing/],
  ['NaN levels', ({ pixels }) => Array.from(pixels, () => Number.NaN), /has NaN at index 0/],
  ['a damaged file', async (c) => (await encoded(c, c.pixels).png().toBuffer()).subarray(0, 99), /cut short/],
  ['a short image for embed', ({ embed }) => embed([1]), /the image given to embed has 1 values/],
  ['a gradient with no loss', ({ pixels, gradient }) => gradient(pixels), /no loss function/],
  ['an embedding that was not awaited', (c) => c.retrieve(c.embed(c.pixels), 1), /Await embed/],
]) {
  test(`${fault} is refused`, async (t) => {
    const error = await t.throwsAsync(runAudit(world, whole(craft)), { instanceOf: InputError, message });
    t.regex(error.message, /^The attack custom, on query "q0": /);
  });
}

test("one query's throw stops the others, and an abort stays an abort", async (t) => {
  const endless = (onStart) => async (context) => {
    await context.embed(context.pixels);
    onStart(context.id);
    while (true) await context.embed(context.pixels);
  };
  const together = endless((id) => {
    if (id === 'q1') throw new Error('No luck.');
  });
  // The others would never end beside it. Tried again alone, they end at once.
  const met = new Set();
  const craft = (context) =>
    met.has(context.id) && context.id !== 'q1' ? context.pixels : met.add(context.id) && together(context);
  const { errors } = (await runAudit(world, { attack: { craft }, batch: 4, limit: 4 })).result;
  t.like(errors, [{ id: 'q1' }]);
  t.regex(errors[0].error, /"q1": it threw: No luck\./);
  const stop = new AbortController();
  const options = { ...whole(endless(() => stop.abort())), signal: stop.signal };
  t.is(await runAudit(world, options).catch((error) => error.name), 'AbortError');
});

test('the gradient and the embedding both pass through the upload path', async (t) => {
  const seen = [];
  const craft = async ({ pixels, clean, embed, embedText, gradient }) => {
    const loss = toward(await embedText('a dog'));
    const { loss: value, gradient: slope } = await gradient(pixels, loss);
    const stepped = slope.map((each, i) => pixels[i] - Math.sign(each));
    t.deepEqual(await embed(pixels), clean);
    t.true(Math.abs(value - loss(clean).loss) < 1e-4, `${value} against ${loss(clean).loss}`);
    const after = loss(await embed(stepped)).loss;
    t.true(after < value, `${after} after ${value}`);
    // The crop drops the first column, so only an upload with no path has a gradient there.
    seen.push(slope[0] !== 0);
    return stepped;
  };
  for (const preprocess of [undefined, 'crop:24'])
    await runAudit(world, { ...whole(craft), precision: 'float32', preprocess });
  t.deepEqual(seen, [true, false]);
});

test('with several surrogates, a whole attack is said to use the first', async (t) => {
  const { records, notices } = await runAudit(world, { attack: EXAMPLE, surrogate: [CLIP, blindModel()], limit: 1 });
  t.true(records.find((record) => record.attack === 'momentum').gradients > 0);
  t.true(notices.includes('Warning: momentum is crafted on the first surrogate alone.'));
});
