import { dirname } from 'node:path';
import test from 'ava';
import { EnvironmentError, InputError } from '../../../dist/index.js';
import { checkTarget } from '../../../dist/rag/target/open.js';
import { open, request, writeModule } from './setup.js';

for (const [name, start] of [
  ['my #1 service.mjs', 'export default'],
  ['mine.cjs', 'module.exports ='],
  ['compiled.js', 'exports.__esModule = true; exports.default ='],
]) {
  test(`${name} is called, and an edit changes its identity and its replies`, async (t) => {
    const source = (id) => `${start} async ({ image, k }) => ({ ids: [image.toString('hex'), k, '${id}'] });`;
    const path = writeModule(source('old'), name);
    const first = await open(t, path);
    t.is(first.target.name, name);
    t.deepEqual(await first.target.ask(request()), { ids: ['0001feff', '3', 'old'] });
    t.is((await open(t, writeModule(source('old'), name))).target.identity, first.target.identity);
    const { target } = await open(t, writeModule(source('new'), name, dirname(path)), { file: first.file });
    t.not(target.identity, first.target.identity);
    t.deepEqual(await target.ask(request()), { ids: ['0001feff', '3', 'new'] });
  });
}

test("a function's identity is its source, and it cannot alter the caller's image", async (t) => {
  const { target } = await open(t, ({ image }) => ({ ids: [image.fill(0).length] }));
  t.not(target.identity, (await open(t, () => ({ ids: [] }))).target.identity);
  const sent = request();
  t.deepEqual(await target.ask(sent), { ids: ['4'] });
  t.deepEqual(sent, request());
});

test('a module that cannot serve is named on opening, and checking does not run it', async (t) => {
  for (const [source, message] of [
    ['export const search = () => {};', /mine.mjs: the default export is not a function/],
    ['export default (', /mine.mjs: the module does not load/],
    ['throw new Error("no settings");', /does not load \(no settings\)/],
  ]) {
    const target = writeModule(source);
    checkTarget({ target });
    await t.throwsAsync(open(t, target), { instanceOf: InputError, message });
  }
});

test("a throw, and a missing return, are reported with the module's name", async (t) => {
  for (const [body, message] of [
    ['throw new Error("fetch failed", { cause: new Error("refused") });', /^mine.mjs: .*\(fetch failed: refused\)/],
    ['', /^mine.mjs: the reply cannot be used.*Received: nothing/],
    ['return { ids: [1n] };', /^mine.mjs: the reply cannot be used.*1n/],
  ]) {
    const { target } = await open(t, writeModule(`export default () => { ${body} };`));
    await t.throwsAsync(target.ask(request()), { instanceOf: EnvironmentError, message });
  }
});

test('a call that hangs times out, and its signal says so', async (t) => {
  const signals = [];
  const { target } = await open(t, ({ signal }) => new Promise(() => signals.push(signal)), { timeout: 0.02 });
  await t.throwsAsync(target.ask(request()), { instanceOf: EnvironmentError, message: /no reply within 0.02 s/ });
  t.like(signals, [{ aborted: true }]);
});
