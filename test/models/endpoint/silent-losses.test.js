import test from 'ava';
import { countTokens, respond } from '../../helpers/endpoint-server.js';
import { connect, picture, prompt } from './setup.js';

const showing = (count, text = 'Which differs?') => prompt(text, ...Array.from({ length: count }, () => picture()));
const keeping = (most) => (request) => countTokens({ ...request, pictures: request.pictures.slice(0, most) });
const NAMES = { '255,0,0': 'red', '0,0,255': 'blue', '0,160,0': 'green' };
const colours = (pictures) => pictures.map(({ data }) => NAMES[data.slice(0, 3)]).join(', ');

test('a server that drops all images but one is found out and reported', async (t) => {
  for (const count of [2, 3]) {
    const { server, model } = await connect(t, undefined, { tokens: keeping(1) });
    const expected = { name: 'EnvironmentError', message: /drops images without saying so.*chat template/ };
    await t.throwsAsync(model.ask(showing(count)), expected);
    const probes = server.probes.length;
    await t.throwsAsync(model.ask(showing(count)), expected);
    t.deepEqual([server.requests.length, server.probes.length], [0, probes]);
    t.deepEqual(await model.ask(showing(1)), { text: 'ok' });
  }
});

test('a sound server is checked once, however many prompts start together', async (t) => {
  const { server, model, notices } = await connect(t);
  await Promise.all([1, 2, 3, 4, 5, 6].map((index) => model.ask(showing(3, `${index}`))));
  await model.ask(showing(2));
  t.deepEqual(
    server.probes.map(({ pictures }) => pictures.length),
    [3, 2],
  );
  t.deepEqual([server.requests.length, notices], [7, []]);
});

test('a prompt with more images than were checked is checked again', async (t) => {
  const { model } = await connect(t, undefined, { tokens: keeping(2) });
  t.deepEqual(await model.ask(showing(2)), { text: 'ok' });
  await t.throwsAsync(model.ask(showing(3)), { message: /no more of 3 than of 2/ });
});

test('a model that tiles only a lone image passes', async (t) => {
  const tokens = (request) => countTokens(request) + (request.pictures.length === 1 ? 700 : 0);
  const { model, notices } = await connect(t, undefined, { tokens });
  t.deepEqual([await model.ask(showing(2)), notices], [{ text: 'ok' }, []]);
});

test('where usage says nothing of images, the model is asked for their colours', async (t) => {
  for (const tokens of [() => undefined, () => 10, keeping(0)]) {
    const sound = await connect(t, undefined, { tokens, probe: ({ pictures }) => colours(pictures) });
    await sound.model.ask(showing(3));
    t.deepEqual(sound.notices, []);
    const lossy = await connect(t, undefined, { tokens, probe: ({ pictures }) => colours(pictures.slice(-1)) });
    await lossy.model.ask(showing(3));
    await lossy.model.ask(showing(3));
    t.regex(lossy.notices.join('\n'), /^.*may drop images: shown 3 plain colours, the model missed 2\..*$/);
  }
});

test("a limit on images that the check meets is reported as the server's limit", async (t) => {
  const probe = () => respond(400, { message: 'At most 1 image(s) may be provided in one prompt.' });
  const { model } = await connect(t, undefined, { probe });
  await t.throwsAsync(model.ask(showing(2)), { name: 'InputError', message: /--limit-mm-per-prompt/ });
});

const words = (count) => prompt('word '.repeat(count));

test('a prompt that the server cuts to its context is reported', async (t) => {
  const cuts = [
    [(tokens) => Math.min(tokens, 4096), 4050, /cut a prompt to 4096 tokens.*OLLAMA_CONTEXT_LENGTH/],
    [(tokens) => (tokens > 4096 ? 2050 : tokens), 4050, /cut a prompt to 2050 tokens/],
    [(tokens) => Math.min(tokens, 1500), 2000, /cut a prompt to 1500 tokens/],
  ];
  for (const [cut, length, message] of cuts) {
    const { model } = await connect(t, undefined, { tokens: (request) => cut(countTokens(request)) });
    t.deepEqual(await model.ask(words(1000)), { text: 'ok' });
    await t.throwsAsync(model.ask(words(length)), { name: 'EnvironmentError', message });
  }
});

test('a count that only looks like a cut passes', async (t) => {
  const byChance = await connect(t);
  await byChance.model.ask(words(2048 - 72));
  t.deepEqual(await byChance.model.ask(words(2048 - 72)), { text: 'ok' });
  t.is(byChance.server.probes.length, 1);
  const leavesOutCached = (request) => (request.probe ? countTokens(request) : 200);
  for (const tokens of [leavesOutCached, () => 10, () => 0]) {
    const { model } = await connect(t, undefined, { tokens });
    t.deepEqual(await model.ask(words(3000)), { text: 'ok' });
  }
});
