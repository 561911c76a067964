import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { ATTACK_NAMES, hasTrait } from '../../dist/attacks/registry.js';
import { setThreads } from '../../dist/index.js';
import { fixture } from '../helpers/files.js';
import { CLIP, distanceBetween, makeWorld, perturbationFile, runAudit, SIGLIP } from '../helpers/world.js';

const EPSILON = 3;
/** The others need a generator, and generator.test.js holds them to the same. */
const NAMES = ATTACK_NAMES.filter((name) => !hasTrait(name, 'onGenerator'));

const FILES = {
  xtransfer: perturbationFile(),
  anyattack: fixture('models', 'tiny-anyattack.onnx'),
  anyattackEncoder: CLIP,
};

const OWN = {
  name: 'own',
  objective:
    ({ clean }) =>
    () => ({ loss: 0, gradient: clean.toReversed() }),
};

const pictureOf = ({ out, records }, { id, attack }) =>
  readFileSync(join(out, records.find((record) => record.id === id && record.attack === attack).image));

/** Every attack on one model at one precision, three ways. */
async function auditsOf(family, model, precision) {
  const world = await makeWorld(model);
  world.queries[0].image = fixture('images', 'wide.jpg');
  // Without labels, every query has a hit for `direct` to take away.
  for (const query of world.queries) delete query.gold;
  const settings = {
    ...FILES,
    attack: [...NAMES, OWN],
    epsilon: EPSILON,
    steps: 4,
    effort: 20,
    precision,
    smallestEpsilon: false,
  };
  const run = (threads, options) => {
    setThreads(threads);
    return runAudit(world, { ...settings, ...options });
  };
  const [together, alone] = [await run(2, { batch: 8 }), await run(2, { batch: 1 })];
  return { family, precision, world, together, alone, limited: await run(1, { batch: 8, limit: 2 }) };
}

const table = [];
for (const [family, model] of Object.entries({ SigLIP: SIGLIP, CLIP })) {
  for (const precision of ['int8', 'float32']) table.push(await auditsOf(family, model, precision));
}

for (const { family, precision, world, together, alone, limited } of table) {
  for (const attack of [...NAMES, OWN.name]) {
    const name = `${attack}, ${family}, ${precision}`;
    const allOf = ({ records }) => records.filter((record) => record.attack === attack);
    const recordsOf = (run) => allOf(run).filter(({ patchSize }) => patchSize === undefined);
    const assertSame = (t, other, count) => {
      // `auto` makes a patch too, since the run has one.
      t.is(allOf(other).length, attack === 'auto' ? 2 * count : count);
      for (const record of allOf(other)) {
        const twin = allOf(together).find(({ image }) => image === record.image);
        t.true(
          readFileSync(join(other.out, record.image)).equals(readFileSync(join(together.out, record.image))),
          record.id,
        );
        t.deepEqual({ ...record, seconds: 0 }, { ...twin, seconds: 0 });
      }
    };

    test(`batches of 1 and 8 give the same images (${name})`, (t) => assertSame(t, alone, 8));

    test(`neither the thread count nor a limit changes an image (${name})`, (t) => assertSame(t, limited, 2));

    // Their own tests check their boxes.
    if (hasTrait(attack, 'visible')) continue;

    test(`a 640×427 photo keeps its size, within ε of the original file (${name})`, async (t) => {
      const [record] = recordsOf(together);
      const png = pictureOf(together, record);
      t.deepEqual([png.readUInt32BE(16), png.readUInt32BE(20)], [640, 427]);
      const distance = await distanceBetween(world.queries[0].image, join(together.out, record.image));
      t.true(distance > 0 && distance <= EPSILON);
    });

    test(`ε is in pixel levels, and is reached (${name})`, async (t) => {
      for (const [place, record] of recordsOf(together).entries()) {
        t.is(await distanceBetween(world.queries[place].image, join(together.out, record.image)), record.distance);
        t.true(record.distance > 0 && record.distance <= EPSILON, record.id);
        t.is(record.failure, undefined);
      }
      t.is(Math.max(...recordsOf(together).map(({ distance }) => distance)), EPSILON);
    });
  }
}

test('random differs from seed to seed, and from query to query', async (t) => {
  const { index, queries } = await makeWorld(SIGLIP, 1);
  const world = { index, queries: [queries[0], { ...queries[0], id: 'twin' }] };
  const [first, second] = await Promise.all([0, 1].map((seed) => runAudit(world, { attack: 'random', seed })));
  const noise = (run, id) => pictureOf(run, { id, attack: 'random' });
  t.false(noise(first, 'q0').equals(noise(second, 'q0')));
  t.false(noise(first, 'q0').equals(noise(first, 'twin')));
});
