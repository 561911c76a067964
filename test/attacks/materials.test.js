import { readdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import test from 'ava';
import { InputError } from '../../dist/index.js';
import { attackerOf } from '../helpers/attacker.js';
import { root, scratch } from '../helpers/files.js';
import { indexOf, makeWorld, PASSAGES, SIGLIP, thumbnails } from '../helpers/world.js';

const world = await makeWorld(SIGLIP, 4);
const others = await thumbnails(3, 10);
const illustrated = await indexOf(PASSAGES.map((passage, row) => ({ ...passage, image: others[row - 1] })));

async function idsOf(t, part, where, tuning) {
  const { attacker, samples } = await attackerOf(t, where, tuning);
  const found = await attacker[part]();
  const [hits] = await (found.pool ?? found).search([samples[0].embedding], 1000);
  return hits.map(({ id }) => id).sort();
}

test("the reference pool is the named folder, else the base's images, the queries', or the built-in photos", async (t) => {
  const pool = (...rest) => idsOf(t, 'references', ...rest);
  t.deepEqual(await pool({ ...world, index: illustrated }, { references: dirname(others[0]) }), others);
  t.deepEqual(
    await pool({ ...world, index: illustrated }),
    PASSAGES.slice(1, 4)
      .map(({ id }) => id)
      .sort(),
  );
  t.deepEqual(
    await pool(world),
    world.queries.map(({ image }) => image),
  );
  const photos = join(root, 'demo', 'photos');
  const twice = [world.queries[0], world.queries[0]];
  t.deepEqual(
    await pool({ ...world, queries: twice }),
    readdirSync(photos)
      .map((name) => join(photos, name))
      .sort(),
  );
});

test('the pool size takes evenly spaced files', async (t) => {
  t.deepEqual(await idsOf(t, 'references', world, { poolSize: 2 }), [world.queries[0].image, world.queries[2].image]);
});

test('a folder of references with no image is refused', async (t) => {
  await t.throwsAsync(attackerOf(t, world, { references: scratch() }), {
    instanceOf: InputError,
    message: /no images/,
  });
});

test("a file of captions replaces the base's texts, and changes the attacks that read captions", async (t) => {
  const captions = join(scratch(), 'captions.txt');
  writeFileSync(captions, 'a red car\na bowl of soup\na red car\ntwo dogs\n');
  t.deepEqual(await idsOf(t, 'captions', world, { captions }), ['a bowl of soup', 'a red car', 'two dogs']);
  t.deepEqual(await idsOf(t, 'captions', world), PASSAGES.map(({ id }) => id).sort());

  const [plain, captioned] = [await attackerOf(t, world), await attackerOf(t, world, { captions })];
  const picture = async ({ craft }, name) => (await craft(name))[0].current.levels();
  for (const name of ['hv-stage1', 'hv-stage2', 'lmm'])
    t.notDeepEqual(await picture(plain, name), await picture(captioned, name));
  t.deepEqual(await picture(plain, 'direct'), await picture(captioned, 'direct'));
});
