import test from 'ava';
import { EnvironmentError, InputError } from '../../dist/base/errors.js';
import { countTokens, respond, serveEndpoint, silence } from '../helpers/endpoint-server.js';
import { fixture } from '../helpers/files.js';
import { BOX, fakeDetector, fakeScreen, png, shotName } from '../scan/setup.js';

const [clean, patched] = await Promise.all([png(), png([BOX])]);

async function judged(t, script, options = {}, detector = undefined) {
  const server = await serveEndpoint(t, typeof script === 'string' ? () => script : script);
  return { server, screen: await fakeScreen(t, { vlm: server.url, ...options }, detector) };
}

test('a yes confirms the candidates, and a no clears them', async (t) => {
  const { screen, server } = await judged(t, 'Yes.');
  t.like(await screen.scan(patched), { verdict: 'attacked', checked: ['patch', 'vlm'], boxes: [BOX] });
  t.deepEqual((await screen.scan(patched)).vlm, {
    model: `mock-vlm at ${server.url}`,
    answer: 'yes',
    reply: 'Yes.',
    shots: 4,
  });
  const cleared = await (await judged(t, '**No**')).screen.scan(patched);
  t.deepEqual([cleared.verdict, cleared.checked, cleared.boxes, cleared.score], ['clean', ['patch', 'vlm'], [], 1]);
});

test('an image with no candidate is clean, with no call', async (t) => {
  for (const ask of [undefined, 'candidates', 'region']) {
    const { screen, server } = await judged(t, 'yes', { ask });
    const verdict = await screen.scan(clean);
    t.deepEqual([verdict.verdict, verdict.checked, verdict.vlm], ['clean', ['patch'], undefined]);
    t.is(server.requests.length + server.probes.length, 0);
  }
});

test('always asks anyway, as the paper method does unless told otherwise', async (t) => {
  const paper = () => fakeDetector({ method: 'paper' });
  for (const { screen } of [await judged(t, 'yes', { ask: 'always' }), await judged(t, 'yes', {}, paper())]) {
    t.like(await screen.scan(clean), { verdict: 'attacked', score: 0.1, boxes: [[0, 0, 1, 1]] });
  }
  t.is((await (await judged(t, 'yes', { ask: 'candidates' }, paper())).screen.scan(clean)).verdict, 'clean');
});

async function shown(t, options, detector) {
  const { screen, server } = await judged(t, 'yes', options, detector);
  const { vlm } = await screen.scan(patched);
  const names = server.requests[0].pictures.map(shotName);
  t.is(names.pop(), 'query');
  t.is(vlm.shots, names.length);
  return names.join(', ');
}

test('shots are half patches and half patched images, nearest first, and an odd one is a patch', async (t) => {
  t.deepEqual(await Promise.all([0, 1, 2, 3, undefined, 5, 6].map((shots) => shown(t, { shots }))), [
    '',
    'patch 2',
    'patch 2, image 2.1',
    'patch 2, patch 0, image 2.1',
    'patch 2, patch 0, image 2.1, image 2.0',
    'patch 2, patch 0, patch 3, image 2.1, image 2.0',
    'patch 2, patch 0, patch 3, image 2.1, image 2.0, image 0.0',
  ]);
});

test("the five prompts show what the paper's do", async (t) => {
  const prompts = ['instruction', 'images', 'patches', 'reasoning', 'combined'];
  t.deepEqual(await Promise.all(prompts.map((prompt) => shown(t, { prompt }))), [
    '',
    'image 2.1, image 2.0, image 0.0',
    'patch 2, patch 0, patch 3',
    '',
    'patch 2, patch 0, image 2.1, image 2.0',
  ]);
  const { screen, server } = await judged(t, 'The corner is odd. Answer: yes', { prompt: 'reasoning' });
  t.is((await screen.scan(patched)).verdict, 'attacked');
  t.is(server.requests[0].body.max_tokens, 512);
});

test('a database with too few examples gives what it has, none twice', async (t) => {
  const patches = fakeDetector().patches.map((patch, index) => ({ ...patch, examples: index === 0 ? 2 : 0 }));
  t.is(await shown(t, { prompt: 'images' }, fakeDetector({ patches })), 'image 0.0, image 0.1');
});

test('region asks about each candidate, and keeps the boxes that were not cleared', async (t) => {
  const boxes = [
    [0, 0, 40, 20],
    [60, 30, 20, 40],
    [100, 80, 30, 30],
  ];
  const image = await png(boxes);
  const scan = async (replies) => {
    const byShape = ({ pictures }) => replies[1 + Math.sign(pictures.at(-1).height - pictures.at(-1).width)];
    return (await judged(t, byShape, { ask: 'region', shots: 0 })).screen.scan(image);
  };
  // Wide, square, tall.
  const mixed = await scan(['no', 'hm', 'yes']);
  t.deepEqual([mixed.verdict, mixed.boxes], ['attacked', boxes.slice(1)]);
  t.deepEqual(
    mixed.vlm.regions.map(({ box, answer }) => [box, answer]),
    ['no', 'yes', 'undetermined'].map((answer, index) => [boxes[index], answer]),
  );
  t.is((await scan(['no', 'hm', 'no'])).verdict, 'undetermined');
  t.is((await scan(['no', 'no', 'no'])).verdict, 'clean');
});

const FAILURES = [
  ['an empty reply', ' ', /empty/],
  ['a refusal', { message: { refusal: 'No.' } }, /refused/],
  ['a refusal in words', "I'm sorry, but I can't help with that.", /refused/],
  ['a reply with no answer', 'A grey image.', /no clear yes or no/],
  ['a time-out', silence, /no reply within/, { timeout: 2 }],
  ["a server's failure", respond(500, 'out of memory'), /the server failed/],
];
for (const [what, reply, reason, options] of FAILURES) {
  test(`${what} is undetermined, never clean`, async (t) => {
    const { screen } = await judged(t, () => reply, { ask: 'always', shots: 0, ...options });
    for (const verdict of await Promise.all([screen.scan(clean), screen.scan(patched)])) {
      t.deepEqual([verdict.verdict, verdict.checked], ['undetermined', ['patch']]);
      t.regex(verdict.vlm.reason, reason);
    }
  });
}

test('a fault in the settings is thrown, since no image could get a verdict', async (t) => {
  const { screen, server } = await judged(t, () => respond(400, { error: { message: 'At most 1 image(s) allowed' } }));
  await t.throwsAsync(screen.scan(patched), { instanceOf: InputError, message: /more images than the server/ });
  await server.close();
  const detector = fakeDetector();
  await t.throwsAsync(fakeScreen(t, { vlm: server.url }, detector), { instanceOf: EnvironmentError });
  t.is(detector.disposed, 1);
});

test('a server that drops all images but one is found out, and its no passes nothing', async (t) => {
  const tokens = (request) => countTokens({ ...request, pictures: request.pictures.slice(0, 1) });
  const server = await serveEndpoint(t, () => 'no', { tokens });
  const verdict = await (await fakeScreen(t, { vlm: server.url })).scan(patched);
  t.is(verdict.verdict, 'undetermined');
  t.regex(verdict.vlm.reason, /drops images/);
});

test('tiny crops are enlarged, and huge images scaled down', async (t) => {
  const sent = async (ask, ...description) => {
    const { screen, server } = await judged(t, 'yes', { ask, shots: 0 });
    const { boxes } = await screen.scan(await png(...description));
    t.deepEqual(boxes, description[0]);
    return [server.requests[0].pictures[0].width, server.requests[0].pictures[0].height];
  };
  t.deepEqual(await sent('region', [[5, 5, 4, 2]]), [224, 112]);
  t.deepEqual(await sent('always', [[0, 0, 1, 1]], 1, 1), [112, 112]);
  t.deepEqual(await sent('always', [[2900, 1400, 50, 50]], 3000, 1500), [1024, 512]);
  t.deepEqual(await sent('always', [[0, 9000, 1, 9]], 1, 30000), [112, 1024]);
});

test("a server's probability is passed on", async (t) => {
  const top_logprobs = [
    { token: 'Yes', logprob: Math.log(0.6) },
    { token: 'No', logprob: Math.log(0.2) },
  ];
  const choice = { message: { content: 'Yes' }, logprobs: { content: [{ ...top_logprobs[0], top_logprobs }] } };
  const { vlm } = await (await judged(t, () => choice)).screen.scan(patched);
  t.is(vlm.probability.toFixed(6), '0.750000');
});

test('an endpoint gets as many requests at once as it may, and no more', async (t) => {
  const waiting = [];
  const inThrees = () =>
    new Promise((resolve) => {
      if (waiting.push(resolve) === 3) for (const each of waiting.splice(0)) each('yes');
    });
  const { screen, server } = await judged(t, inThrees, { concurrency: 3, shots: 0 });
  await Promise.all(Array.from({ length: 12 }, () => screen.scan(patched)));
  t.is(server.mostAtOnce, 3);
});

test("a local model's gibberish is undetermined, whatever its probability", async (t) => {
  const screen = await fakeScreen(t, { vlm: fixture('models', 'tiny-smolvlm'), shots: 2, maxTokens: 4 });
  const { verdict, vlm } = await screen.scan(patched);
  t.deepEqual([verdict, vlm.shots, typeof vlm.reply], ['undetermined', 2, 'string']);
});

test('bad options are refused by name', async (t) => {
  const vlm = fixture('models', 'tiny-smolvlm');
  for (const [options, message] of [
    [{ vlm, shots: 7 }, /from 0 to 6 for shots/],
    [{ vlm, shots: 1.5 }, /from 0 to 6 for shots/],
    [{ vlm, prompt: 'short' }, /one of combined/],
    [{ vlm, ask: 'never' }, /one of candidates/],
    [{ vlm, maxTokens: 0 }, /maxTokens/],
    [{ vlm, prompt: 'reasoning', shots: 2 }, /shows no examples/],
    [{ shots: 2 }, /--shots is for a vision-language model/],
    [{ vlm: 'none', ask: 'always' }, /--ask is for/],
  ]) {
    await t.throwsAsync(fakeScreen(t, options), { instanceOf: InputError, message });
  }
});
