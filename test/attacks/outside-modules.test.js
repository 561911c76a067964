/** A user's attack as a JavaScript file: how it is loaded, named and pinned. */
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { attack, InputError } from '../../dist/index.js';
import { ragproof } from '../helpers/cli.js';
import { root, scratch } from '../helpers/files.js';
import { makeWorld, runAudit, SIGLIP } from '../helpers/world.js';

const world = await makeWorld(SIGLIP, 4);
const EXAMPLE = join(root, 'examples', 'attack', 'momentum.mjs');

function moduleOf(name, text, folder = scratch()) {
  writeFileSync(join(folder, name), text);
  return join(folder, name);
}

test('a module may be ESM, CommonJS or an objective, and is named after its file', async (t) => {
  const body = '{ craft: ({ pixels }) => pixels.map((level) => level ^ 1) }';
  const esm = moduleOf('My Attack #1.mjs', `export default ${body}`);
  const attacks = [
    esm,
    esm.replace('My', './My'),
    moduleOf('old.cjs', `module.exports = ${body}`),
    moduleOf('compiled.js', `Object.defineProperty(exports, '__esModule', { value: true }); exports.default = ${body}`),
    moduleOf(
      'x.mjs',
      "export default { name: 'aim', objective: () => (e) => ({ loss: 0, gradient: e.toReversed() }) }",
    ),
  ];
  const { records } = await runAudit(world, { attack: attacks, limit: 1 });
  t.deepEqual(
    records.map((record) => [record.attack, record.distance]),
    [
      ['none', 0],
      ['my-attack-1', 1],
      ['old', 1],
      ['compiled', 1],
      ['aim', 3],
    ],
  );
});

for (const [name, exports] of [
  ['mine.mjs', 'export default'],
  ['mine.cjs', 'module.exports ='],
]) {
  test(`an edited ${name} is loaded anew, and not mixed into its run`, async (t) => {
    const [folder, out] = [scratch(), scratch()];
    const write = (bit) =>
      moduleOf(name, `const bit = ${bit}; ${exports} { craft: (c) => c.pixels.map((l) => l ^ bit) }`, folder);
    await runAudit(world, { attack: write(1), out, limit: 1 });
    await t.throwsAsync(runAudit(world, { attack: write(4), out }), { message: /of mine was/ });
    t.is((await runAudit(world, { attack: write(4), limit: 1 })).records.at(-1).distance, 4);
  });
}

for (const [fault, name, text, message] of [
  ['a syntax error', 'a.mjs', 'export default {', /cannot be loaded: Unexpected end/],
  ['no default export', 'a.mjs', 'export const craft = () => {};', /its default export is no attack/],
  ['both forms', 'a.mjs', 'export default { craft() {}, objective() {} };', /both craft and objective/],
  ['a built-in name', 'direct.mjs', 'export default { craft() {} };', /The name direct is in use/],
  ['a craft that throws', 'a.mjs', 'export default {\ncraft() { null.x; } };', /on query "q0": it threw: .*\(line 2\)/],
  [
    'an objective that throws',
    'a.cjs',
    'exports.objective = () =>\n() => null.x;',
    /on query "q0": it threw: .*\(line 2\)/,
  ],
]) {
  test(`a module with ${fault} is named`, async (t) => {
    const file = moduleOf(name, text);
    const error = await t.throwsAsync(runAudit(world, { attack: file, limit: 1 }), { instanceOf: InputError, message });
    t.true(error.message.startsWith(file));
  });
}

test('the attack on one image takes a module, and refuses a folder', async (t) => {
  const [{ image }] = world.queries;
  const out = join(scratch(), 'out.png');
  const run = (name) =>
    ragproof(['attack', '--index', world.index, '--image', image, '--out', out, '--attack', name, '--steps', '2']);
  t.regex((await run(EXAMPLE)).stdout, /momentum, [12] gradients, at most [1-8]\/255/);
  t.like(await run('./absent.mjs'), {
    code: 2,
    stderr: 'ragproof: ./absent.mjs: attack module not found. Check the path.\n',
  });
  const refused = await run('files:pictures');
  t.true(refused.code === 2 && refused.stderr.includes('ragproof audit --attack files:DIR'));
  await t.throwsAsync(attack({ index: world.index, image, out, attack: 'files:pictures' }), {
    message: /ragproof audit/,
  });
});

test("the docs' attack runs as it is written, and spends its ε in one gradient", async (t) => {
  const [, code] = /```js\n(export default \{[^`]*)```/.exec(readFileSync(join(root, 'docs', 'api.md'), 'utf8'));
  const { records } = await runAudit(world, { attack: moduleOf('mine.mjs', code), limit: 1 });
  t.like(records.at(-1), { attack: 'mine', gradients: 1, distance: 8, failure: undefined });
});
