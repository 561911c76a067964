import test from 'ava';
import { descend, epsilonBall } from '../../dist/attacks/descent.js';
import { Tensor } from '../../dist/native/tensor.js';

/** A stage whose output is the pixels as floats, so that a seed is the gradient itself. */
async function identity(inputs, scope) {
  const outputs = await Promise.all(
    inputs.map(async (input) => Tensor.of(Float32Array.from(await input.levels()), input.shape)),
  );
  return { outputs: scope.ownAll(outputs), pullBack: async (seeds) => seeds.map(({ tensor }) => tensor) };
}

const pushing =
  (...seed) =>
  async () => ({ loss: 0, gradient: Float32Array.from(seed) });

/** One pixel, and what is asked of it. */
async function goalOf(objectives, { levels = [100, 100, 100], confirm } = {}) {
  const pixel = () => Tensor.of(Uint8Array.from(levels), [1, 1, 3]);
  return { iterate: { original: await pixel(), current: await pixel(), gradients: 0 }, objectives, confirm };
}

async function run(goals, options) {
  await descend(goals, { terms: [identity], projection: epsilonBall(8), steps: 3, stepSize: () => 1, ...options });
  return Promise.all(
    goals.map(async ({ iterate: { current, gradients, failure } }) => [
      [...(await current.levels())],
      gradients,
      failure,
    ]),
  );
}

test('steps go downhill by the sign, within ε and 0..255', async (t) => {
  const goals = [await goalOf([pushing(5, -0.001, 0)]), await goalOf([pushing(1, -1, 1)], { levels: [2, 253, 50] })];
  t.deepEqual(await run(goals, { steps: 4, stepSize: (step) => step + 1 }), [
    [[92, 108, 100], 4, undefined],
    [[0, 255, 42], 4, undefined],
  ]);
});

test('two terms are summed before the sign is taken', async (t) => {
  const goal = await goalOf([pushing(3, -1, 2), pushing(-1, 3, -2)]);
  t.deepEqual(await run([goal], { terms: [identity, identity] }), [[[97, 97, 100], 3, undefined]]);
});

test('momentum adds earlier directions, each at a mean magnitude of 1', async (t) => {
  const seeds = [pushing(100, 100, 100), pushing(-0.2, -1.4, 1.4)];
  const goal = await goalOf([() => seeds.shift()()]);
  t.deepEqual(await run([goal], { steps: 2, momentum: 0.5 }), [[[98, 100, 98], 2, undefined]]);
});

test('a iterate stops once it has settled and is confirmed, and the rest go on', async (t) => {
  const until = async ([level]) => ({ ...(await pushing(1, 1, 1)()), settled: level <= 99 });
  const answers = [false, true];
  const goals = [
    await goalOf([until]),
    await goalOf([until], { confirm: async () => answers.shift() }),
    await goalOf([pushing(-1, -1, -1)]),
  ];
  const counts = [];
  t.deepEqual(await run(goals, { onStep: (count) => counts.push(count) }), [
    [[99, 99, 99], 1, undefined],
    [[98, 98, 98], 2, undefined],
    [[103, 103, 103], 3, undefined],
  ]);
  t.deepEqual(counts, [3, 2, 1]);
});

for (const momentum of [0, 0.5]) {
  test(`a zero or NaN gradient fails that iterate alone (momentum ${momentum})`, async (t) => {
    const goals = await Promise.all([
      goalOf([pushing(0, 0, 0)]),
      goalOf([pushing(Number.NaN, Number.NaN, Number.NaN)]),
      goalOf([pushing(1, 1, 1)], { levels: [0, 0, 0] }),
      goalOf([pushing(1, 1, 1)]),
    ]);
    t.deepEqual(await run(goals, { momentum }), [
      [[100, 100, 100], 1, 'the gradient was zero'],
      [[100, 100, 100], 1, 'the gradient was NaN'],
      [[0, 0, 0], 0, "the model's output was zero or NaN"],
      [[97, 97, 97], 3, undefined],
    ]);
  });
}

test('an abort ends the loop before the next step', async (t) => {
  const [goal, stop] = [await goalOf([pushing(1, 1, 1)]), new AbortController()];
  const error = await t.throwsAsync(run([goal], { signal: stop.signal, onStep: () => stop.abort() }), { any: true });
  t.is(error.name, 'AbortError');
  t.is(goal.iterate.gradients, 1);
});
