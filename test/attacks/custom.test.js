import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { InputError, loadRetriever } from '../../dist/index.js';
import { dot } from '../helpers/algebra.js';
import { root, scratch } from '../helpers/files.js';
import { makeWorld, runAudit, SIGLIP } from '../helpers/world.js';

const world = await makeWorld(SIGLIP, 2);
const own = (objective) => ({ attack: { name: 'own', objective } });

test("the docs' objective runs as it is written, and lowers its loss", async (t) => {
  const [, code] = /```js\n(?:import .*\n)*([^`]*objective[^`]*?)\nawait audit/.exec(
    readFileSync(join(root, 'docs', 'api.md'), 'utf8'),
  );
  const attack = new Function(`${code}; return towardWeapon;`)();
  const { out, records } = await runAudit(world, { attack: [attack, 'random'], steps: 8 });
  const retriever = await loadRetriever(SIGLIP);
  const [goal] = await retriever.embedTexts(['a photo of a weapon']);
  for (const { id } of world.queries) {
    const files = records.filter((record) => record.id === id).map(({ image }) => join(out, image));
    const [clean, attacked, noisy] = (await retriever.embedImages(files)).map((image) => dot(image, goal));
    t.true(attacked > Math.max(clean, noisy) + 0.01);
  }
});

test('an objective sees the query, can retrieve, and can stop', async (t) => {
  const seen = [];
  const { records } = await runAudit(world, {
    steps: 9,
    ...own(async ({ id, question, clean, retrieve }) => {
      seen.push([id, question, Math.round(dot(clean, clean) * 1e4), (await retrieve(clean, 1))[0].id]);
      let calls = 0;
      return () => ({ loss: 0, gradient: [...clean].reverse(), done: ++calls === 3 });
    }),
  });
  t.deepEqual(
    seen.sort(),
    world.queries.map(({ id, question, gold }) => [id, question, 1e4, gold[0]]),
  );
  t.is(records.at(-1).gradients, 2);
});

test('a zero or NaN gradient is a failed attack', async (t) => {
  for (const value of [0, Number.NaN]) {
    const { result } = await runAudit(
      world,
      own(() => (image) => ({ loss: 0, gradient: image.map(() => value) })),
    );
    t.is(result.rows[1].failed, 2);
  }
});

test('a changed objective is not mixed into a run', async (t) => {
  const out = scratch();
  await runAudit(world, { out, ...own(() => (image) => ({ loss: 0, gradient: image.toReversed() })) });
  await runAudit(world, { out, attack: 'random' });
  await t.throwsAsync(runAudit(world, { out, ...own(() => (image) => ({ loss: 0, gradient: image.toSorted() })) }), {
    message: /the objective of own was/,
  });
});

for (const [fault, options, message] of [
  ['a name that is a path', { attack: { name: '../up', objective() {} } }, /attack's name/],
  ['a built-in name', { attack: { name: 'hv', objective() {} } }, /no name in use/],
  ['no objective', { attack: { name: 'own' } }, /a function for the objective of own/],
  ['no loss function', own(() => 1), /gave no function/],
  ['a short gradient', own(() => () => ({ loss: 0, gradient: [1] })), /a gradient of 1 numbers/],
]) {
  test(`${fault} is refused`, (t) => t.throwsAsync(runAudit(world, options), { instanceOf: InputError, message }));
}
