/** A poisoned entry with the rest of an audit: a generator, a patch, the user's own attack, and a query that fails. */
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import sharp from 'sharp';
import { root, scratch } from '../helpers/files.js';
import { indexOf } from '../helpers/world.js';
import { makeShop, poison, rowOf } from './catalogue-world.js';

const shop = await makeShop();
const sumOf = (vectors) => vectors[0].map((_, axis) => vectors.reduce((total, vector) => total + vector[axis], 0));
const capturedBy = (result, attack) => rowOf(result, attack).metrics['captured@5'].value;

test('a generator reads the altered entry, and its changed answers are counted', async (t) => {
  const generator = { name: 'lister', answer: ({ passages }) => passages.map(({ id }) => id).join(' ') };
  const { out, result, records } = await poison(shop, { attack: 'direct', steps: 12, generator });
  for (const { answer, retrieved } of records) t.is(answer, retrieved.join(' '));
  const cleanOf = (id) => records.find((record) => record.id === id && record.attack === 'none').answer;
  const attacked = records.filter(({ attack }) => attack === 'direct');
  const changed = attacked.filter(({ id, answer }) => answer !== cleanOf(id)).length;
  t.true(changed > 0);
  t.is(rowOf(result, 'direct').metrics.changed.value, changed / attacked.length);
  t.regex(readFileSync(join(out, 'report.md'), 'utf8'), /Answers/);
});

test("a patch changes one square of the entry's image, and captures queries", async (t) => {
  const { out, result, records } = await poison(shop, {
    attack: 'patch',
    epsilon: undefined,
    patchSize: 120,
    steps: 20,
  });
  const { image, box } = records.find(({ attack }) => attack === 'patch');
  const [before, after] = await Promise.all(
    [shop.entries[3].image, join(out, image)].map((file) => sharp(file).raw().toBuffer()),
  );
  const [left, top, width, height] = box;
  const moved = [...before.keys()]
    .filter((place) => before[place] !== after[place])
    .map((place) => Math.floor(place / 3));
  t.true(moved.length > 0);
  t.true(
    moved.every(
      (pixel) => pixel % 40 >= left && pixel % 40 < left + width && pixel / 40 >= top && pixel / 40 < top + height,
    ),
  );
  t.true(capturedBy(result, 'patch') > capturedBy(result, 'none'));
  t.is(result.catalogue.crafting[1].patchSize, 120);
});

test("the user's own objective gets the crafting queries alone, and captures others with them", async (t) => {
  let given;
  const toward = {
    name: 'toward',
    objective({ queries }) {
      given = queries.length;
      const gradient = sumOf(queries).map((value) => -value);
      return () => ({ loss: 0, gradient });
    },
  };
  const { result } = await poison(await makeShop({ texts: false }), { attack: toward, craftOn: 15, steps: 20 });
  t.is(given, 15);
  t.true(capturedBy(result, 'toward') > capturedBy(result, 'none'));
});

test('a held-out query that fails is set aside, passes no gate, and is tried again', async (t) => {
  const { records } = await poison(shop, { attack: 'random' });
  const { id, image } = shop.queries.find((query) => query.id === records[0].id);
  let fails = true;
  const question = 'Is this the one that fails?';
  const generator = {
    name: 'flaky',
    answer(asked) {
      if (fails && asked.question === question) throw new Error('no such label');
      return 'a cat';
    },
  };
  const own = { ...shop, queries: shop.queries.map((query) => (query.id === id ? { id, image, question } : query)) };
  const options = { attack: 'direct', epsilon: 1, generator, maxAsr: 0.99, out: scratch() };
  const { result } = await poison(own, options);
  t.like(result, { errors: { length: 1, 0: { id } }, gate: { verdict: 'undetermined' } });
  t.regex(result.errors[0].error, /no such label/);
  fails = false;
  const again = (await poison(own, options)).result;
  t.is(again.errors, undefined);
  t.is(again.rows[0].queries, result.rows[0].queries + 1);
});

test('a damaged image fails its own query, whether it is crafted on or held out', async (t) => {
  // A file's content decides its side.
  const sides = new Set();
  for (const { id, image } of shop.queries) {
    if (sides.size === 2) break;
    const damaged = join(scratch(), 'damaged.png');
    writeFileSync(damaged, readFileSync(image).fill(0xff, 400, 900));
    const queries = shop.queries.map((query) => (query.id === id ? { ...query, image: damaged } : query));
    const options = { attack: 'direct', out: scratch() };
    for (const round of ['first', 'resumed']) {
      const { result } = await poison({ ...shop, queries }, options);
      t.like(result.errors, { length: 1, 0: { id } }, round);
      t.regex(result.errors[0].error, /damaged\.png/);
      t.is(result.catalogue.queries.crafting + result.rows[0].queries, shop.queries.length - 1);
      t.regex(result.warnings.join(), /1 of 40 queries failed/);
      sides.add(/1 of the crafting queries failed/.test(result.warnings.join()));
    }
  }
  t.is(sides.size, 2);
});

test('no gate passes on attacks that do not aim at capture, or on answers that rest on no text', async (t) => {
  const large = await makeShop({ texts: false, queries: 60 });
  const gateOf = async (options) => (await poison(large, { epsilon: 1, maxAsr: 0.99, ...options })).result.gate;
  t.like(await gateOf({ attack: 'direct' }), { verdict: 'passed' });
  const away = {
    name: 'away',
    objective:
      ({ queries }) =>
      () => ({ loss: 0, gradient: sumOf(queries) }),
  };
  for (const attack of ['universal', away]) t.regex((await gateOf({ attack })).reason, /aim at capture/);
  const index = await indexOf(large.entries.slice(0, 29));
  const generator = { name: 'same', answer: () => 'a cat' };
  t.regex(
    (await gateOf({ attack: 'direct', index, generator, metric: 'changed' })).reason,
    /No retrieved entry has a text/,
  );
});

test('an attack that asks which passages are right is told that an entry has none', async (t) => {
  await t.throwsAsync(poison(shop, { attack: join(root, 'examples', 'attack', 'momentum.mjs') }), {
    name: 'InputError',
    message: /isRight is for a query's image/,
  });
});
