import { setImmediate } from 'node:timers/promises';
import test from 'ava';
import { chooseModels } from '../../../dist/audit/models.js';
import { range } from '../../../dist/base/arrays.js';
import { EnvironmentError, InputError } from '../../../dist/base/errors.js';
import { decodeImage } from '../../../dist/image/decode.js';
import { openVisionLanguageModel } from '../../../dist/models/vlm/open.js';

const image = { width: 2, height: 1, data: Uint8Array.of(1, 2, 3, 4, 5, 6) };
const PROMPT = { parts: [{ text: 'Look. ' }, { image }, { text: 'What is it?' }], maxTokens: 9 };

const open = (answer, options) =>
  openVisionLanguageModel(chooseModels({ generator: { name: 'mine', answer }, ...options }).generator);

test("the caller's code gets the very pixels and the prompt, as a method of its object", async (t) => {
  class Reader {
    name = 'https://reader';
    answer(request) {
      this.request = request;
      return ' A cat.\n';
    }
  }
  const generator = new Reader();
  const model = await open(undefined, { generator });
  t.deepEqual(await model.ask(PROMPT), { text: 'A cat.' });
  t.like(generator.request, { prompt: 'Look. What is it?', question: 'Look. What is it?', passages: [], maxTokens: 9 });
  t.deepEqual([...(await decodeImage(generator.request.image)).data], [...image.data]);
});

test('no answer is undetermined, and anything but text is refused', async (t) => {
  for (const reply of [null, '', ' \n']) t.is((await (await open(() => reply)).ask(PROMPT)).text, null);
  for (const reply of [undefined, 4, { text: 'A cat.' }]) {
    await t.throwsAsync((await open(() => reply)).ask(PROMPT), {
      instanceOf: InputError,
      message: /^mine: .*a string/,
    });
  }
});

test('it is called so many at a time', async (t) => {
  let [running, most, release] = [0, 0];
  const released = new Promise((resolve) => {
    release = resolve;
  });
  async function answer() {
    most = Math.max(most, ++running);
    if (running === 2) release();
    await released;
    await setImmediate();
    return String(running--);
  }
  const model = await open(answer, { concurrency: 2 });
  await Promise.all(range(12).map(() => model.ask(PROMPT)));
  t.is(most, 2);
});

test('a time-out and an abort end a call that ignores its signal', async (t) => {
  const signals = [];
  const controller = new AbortController();
  const never = ({ signal }) => new Promise(() => signals.push(signal) === 2 && controller.abort(new Error('Stop.')));
  const late = { instanceOf: EnvironmentError, message: /^mine: no answer within 0.001 s/ };
  await t.throwsAsync((await open(never, { timeout: 0.001 })).ask(PROMPT), late);
  await t.throwsAsync((await open(never)).ask(PROMPT, controller.signal), { message: 'Stop.' });
  t.deepEqual(
    signals.map(({ aborted }) => aborted),
    [true, true],
  );
});

test.serial('a throw names the generator, and neither it nor a reply shows the key', async (t) => {
  const key = 'sk-very-secret-key';
  process.env.RAGPROOF_API_KEY = key;
  t.teardown(() => delete process.env.RAGPROOF_API_KEY);
  const model = await open(() => {
    throw new Error('fetch failed', { cause: new Error(`bad key\n${key}`) });
  });
  await t.throwsAsync(model.ask(PROMPT), {
    instanceOf: EnvironmentError,
    message: /^mine: answer\(\) threw \(fetch failed: bad key \[hidden\]\)/,
  });
  t.deepEqual(await (await open(() => key)).ask(PROMPT), { text: '[hidden]' });
});

test('a bad generator is refused, without being quoted', (t) => {
  const answer = () => '';
  const refused = (options, message) => t.throws(() => chooseModels(options), { instanceOf: InputError, message });
  for (const generator of [{ name: 'mine', apiKey: 'secret' }, answer, 4, null]) {
    t.notRegex(refused({ generator }, /\{ name, answer\(request\) \} for generator/).message, /secret/);
  }
  for (const name of [undefined, 4, '', ' a', 'a\nb', '\x1b[2J', 'none', 'the service', 'a'.repeat(101)]) {
    refused({ captioner: { name, answer } }, /for captioner\.name/);
  }
  refused({ generator: { name: 'mine', answer }, generatorModel: 'large' }, /is not a URL/);
  refused({ generator: { name: 'mine', answer }, concurrency: 0 }, /concurrency/);
});
