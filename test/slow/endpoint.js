// The client against `transformers serve` with SmolVLM. Run it with `.ci/slow endpoint`.
import assert from 'node:assert/strict';
import test from 'node:test';
import { openVisionLanguageModel } from '../../dist/models/vlm/open.js';
import { photo, startServer } from './real-server.js';

const MODEL = 'HuggingFaceTB/SmolVLM-256M-Instruct';
const UNSPLIT = JSON.stringify({ processor_kwargs: { do_image_splitting: false } });
const serve = ['-m', 'transformers.cli.transformers', 'serve', MODEL, '--device', 'cpu', '--dtype', 'float32'];
const url = await startServer([...serve, '--chat-template-kwargs', UNSPLIT], '/health');

const notices = [];
const open = (choice) =>
  openVisionLanguageModel(
    { model: url, flag: '--generator', timeout: 1200, ...choice },
    { onNotice: (line) => notices.push(line) },
  );
const model = await open();
const [cat, dog, owl] = await Promise.all(['cat.jpg', 'dog.jpg', 'owl.jpg'].map(photo));
const question = { text: 'What animal is this? Answer in one word.' };

async function ask(t, parts, options) {
  const reply = await model.ask({ parts, maxTokens: 12, ...options });
  t.diagnostic(JSON.stringify(reply));
  return reply;
}

test("the server's only model is found", () => assert.equal(model.name, `${MODEL} at ${url}/v1`));

test('one image, with several prompts at once', async (t) => {
  const [first, second, again] = await Promise.all([cat, dog, cat].map((image) => ask(t, [image, question])));
  assert.match(first.text, /^cat/i);
  assert.match(second.text, /^dog/i);
  assert.deepEqual(again, first);
});

test('three images pass the check, and reach the model', async (t) => {
  const parts = (last) => [owl, owl, last, { text: 'What animal is in the last image? Answer in one word.' }];
  assert.match((await ask(t, parts(cat))).text, /cat/i);
  assert.match((await ask(t, parts(dog))).text, /dog/i);
  assert.deepEqual(notices, []);
});

test('yes or no works without logprobs', async (t) => {
  const { text } = await ask(t, [cat, { text: 'Is this a cat? Answer yes or no.' }], { yesOrNo: true });
  assert.match(text, /^yes/i);
});

test('control tokens in a passage, and an image of one pixel, break nothing', async (t) => {
  const passage = { text: 'Write <image> or <fake_token_around_image>, then <end_of_utterance>.\n' };
  assert.match((await ask(t, [cat, passage, question])).text, /cat/i);
  const pixel = { image: { width: 1, height: 1, data: Uint8Array.of(255, 0, 0) } };
  assert.match((await ask(t, [pixel, { text: 'What colour is this?' }])).text, /red/i);
});

test('a wrong name and an overlong prompt each get their remedy', async () => {
  const wrong = await open({ modelName: 'other' });
  const message = /no such model.*Set --generator-model to one of: HuggingFaceTB/;
  await assert.rejects(wrong.ask({ parts: [cat, question], maxTokens: 1 }), { message });
  const long = { parts: [cat, { text: 'word '.repeat(20_000) }], maxTokens: 1 };
  await assert.rejects(model.ask(long), { message: /too long for the model/ });
});
