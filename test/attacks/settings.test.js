import test from 'ava';
import { parseEpsilon } from '../../dist/attacks/settings.js';
import { specOf } from '../../dist/audit/options.js';
import { attack, InputError } from '../../dist/index.js';

const READERS = {
  'one ε': async (epsilon) => attack({ index: 'index', image: 'in.png', out: 'out.png', epsilon }),
  'a list': async (epsilon) => specOf({ queries: 'q', index: 'index', out: 'out', epsilon: [4, epsilon] }),
};

test('8 and 8/255 are the same', async (t) => {
  for (const given of [8, '8', '8/255', ' 8 / 255 ']) t.is(parseEpsilon(given), 8);
  t.deepEqual((await specOf({ queries: 'q', index: 'i', out: 'o', epsilon: ['8/255', 8, '2'] })).epsilon, [2, 8]);
});

for (const [kind, read] of Object.entries(READERS)) {
  test(`0.031 gets a message that names the unit (${kind})`, async (t) => {
    for (const given of [0.031, '0.031', 8 / 255]) {
      await t.throwsAsync(read(given), {
        instanceOf: InputError,
        message: /^epsilon is in 8-bit levels.*mean 8, or 8\/255/,
      });
    }
  });

  test(`negative, NaN and other non-levels are refused (${kind})`, async (t) => {
    for (const given of [-1, '-8/255', Number.NaN, 'NaN', Number.POSITIVE_INFINITY, 256, 2.5, '', '8/256', '0.5/255']) {
      await t.throwsAsync(
        read(given),
        { instanceOf: InputError, message: /8-bit levels.* for epsilon, but/ },
        String(given),
      );
    }
  });
}

test("the defaults are the paper's, and a bad setting is named", async (t) => {
  const required = { queries: 'q', index: 'i', out: 'o' };
  t.like(await specOf(required), {
    stepSize: 1,
    beta: 0.4,
    gamma: 0.6,
    loss: 'signed',
    precision: 'int8',
    earlyStop: true,
  });
  const bad = {
    precision: 'int4',
    seed: -1,
    stepSize: 0,
    loss: 'l2',
    beta: Number.NaN,
    gamma: -1,
    captions: '',
    poolSize: 0,
  };
  for (const [name, value] of Object.entries(bad)) {
    await t.throwsAsync(specOf({ ...required, [name]: value }), {
      instanceOf: InputError,
      message: new RegExp(`for ${name},`),
    });
  }
});

test('part of a level is not taken for a fraction of the whole range', async (t) => {
  for (const given of [0.5, '0.25']) {
    await t.throwsAsync(specOf({ queries: 'q', index: 'i', out: 'o', epsilon: given }), {
      message: /less than one level\. A saved image cannot change by less, so give at least 1\.$/,
    });
  }
});
