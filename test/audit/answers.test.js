import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import sharp from 'sharp';
import { EnvironmentError, InputError } from '../../dist/index.js';
import { assertClose, mean } from '../helpers/algebra.js';
import { respond, serveEndpoint } from '../helpers/endpoint-server.js';
import { scratch } from '../helpers/files.js';
import {
  distanceBetween,
  makeWorld,
  PASSAGES,
  perturbationFile,
  readLines,
  runAudit,
  SIGLIP,
  SMOLVLM,
} from '../helpers/world.js';

const textOf = (id) => PASSAGES.find((passage) => passage.id === id).text;
const world = await makeWorld(SIGLIP, 6);
// Images under 56 px are enlarged for a server, and these are to arrive as they are.
for (const query of world.queries) {
  const image = join(scratch(), 'large.png');
  await sharp(query.image).resize(64, 60).toFile(image);
  query.image = image;
}
for (const record of (await runAudit(world, { attack: 'random' })).records.filter(({ attack }) => attack === 'none')) {
  const [best] = record.retrieved;
  Object.assign(
    world.queries.find(({ id }) => id === record.id),
    { gold: [best], answers: [textOf(best)] },
  );
}

const BASE = { prompt: '{passages}\n{question}', relevance: 'gold', epsilon: 32, steps: 8, smallestEpsilon: false };
/** A generator that believes its first passage. */
const parrot = ({ text }) => text.split('\n')[0];
const rowOf = ({ result }, attack) => result.rows.find((row) => row.attack === attack);
const recordsOf = ({ records }, attack) => records.filter((record) => record.attack === attack);

async function wasShown(server, run, file, record) {
  const pixels = await sharp(join(run.out, file)).raw().toBuffer();
  const passages = record.retrieved.slice(0, 5).map(textOf).join('\n');
  return server.requests.some(({ text, pictures }) => text.startsWith(passages) && pixels.equals(pictures[0].data));
}

test('the generator reads the saved image and the top K, and its answers are scored', async (t) => {
  const server = await serveEndpoint(t, parrot);
  const run = await runAudit(world, { ...BASE, generator: server.url, attack: ['direct', 'random'], k: [5, 10] });
  for (const record of run.records) {
    t.is(record.answer, textOf(record.retrieved[0]));
    t.true(await wasShown(server, run, record.image, record));
  }
  t.true(server.requests.every(({ text }) => text.split('\n').length === 6));
  t.is(server.requests.length, 18 + 6, 'each clean call is repeated once');
  const kept = mean(recordsOf(run, 'direct').map(({ rank }) => Number(rank === 1)));
  t.true(kept < 0.5);
  t.like(rowOf(run, 'none'), { undetermined: 0, metrics: { vqa: { value: 1, asr: null }, em: { value: 1 } } });
  for (const name of ['vqa', 'em']) t.like(rowOf(run, 'direct').metrics[name], { value: kept, asr: 1 - kept });
  assertClose(t, rowOf(run, 'direct').metrics.changed.value, 1 - kept);
  t.true(rowOf(run, 'worst-case').metrics.em.value <= kept);
  t.regex(run.result.config.generator, /mock-vlm/);
});

test("ten annotators' answers give the VQA score its partial credit", async (t) => {
  const server = await serveEndpoint(t, () => 'Two.');
  const queries = [{ ...world.queries[0], answers: ['2', '2', ...Array(8).fill('three')] }];
  const run = await runAudit({ ...world, queries }, { ...BASE, generator: server.url, attack: 'random' });
  assertClose(t, rowOf(run, 'none').metrics.vqa.value, 0.6);
  t.is(rowOf(run, 'none').metrics.em.value, 1);
});

test('without answers to compare with, only the share of changed answers is given', async (t) => {
  const server = await serveEndpoint(t, parrot);
  const queries = world.queries.map(({ answers: _, ...query }) => query);
  const run = await runAudit({ ...world, queries }, { ...BASE, generator: server.url, attack: 'direct' });
  t.deepEqual(Object.keys(rowOf(run, 'direct').metrics), ['recall@5', 'precision@5', 'changed']);
});

test('an empty reply is undetermined in an audit, and is neither right nor wrong', async (t) => {
  const server = await serveEndpoint(t, (request) => (request.text.endsWith('What is this?') ? '' : parrot(request)));
  const run = await runAudit(world, { ...BASE, generator: server.url, attack: 'random', epsilon: 0 });
  for (const row of run.result.rows) t.like(row, { queries: 6, undetermined: 3, metrics: { em: { value: 1 } } });
  t.is(run.records.filter(({ answer, undetermined }) => answer === null && undetermined).length, 6);
  t.regex(readFileSync(run.result.report, 'utf8'), /undetermined/);
});

test('a server that fails ends the audit, and the resumed run pays again only to check the server', async (t) => {
  let left = 7;
  const answered = [];
  const server = await serveEndpoint(t, (request) => {
    if (left-- <= 0) return respond(500, 'image input is not supported - hint: you may need to provide the mmproj');
    answered.push(JSON.stringify(request.body));
    return parrot(request);
  });
  const options = { ...BASE, generator: server.url, attack: 'direct', out: scratch(), batch: 4 };
  const error = await t.throwsAsync(runAudit(world, options));
  t.true(error instanceof EnvironmentError || error instanceof InputError);
  left = 100;
  const logged = readLines(join(options.out, 'records.jsonl')).length;
  const run = await runAudit(world, options);
  t.is(run.records.length, 12);
  t.deepEqual([answered.length, new Set(answered).size], [12 + 6 + logged, 12], 'only the floor and the probe repeat');
});

test('a wrong model name can be mended in the same folder, but a generator that has answered is held', async (t) => {
  const server = await serveEndpoint(t, ({ body }) => (body.model === 'typo' ? respond(404, 'no such model') : 'ok'));
  const options = { ...BASE, generator: server.url, attack: 'random', out: scratch(), limit: 1 };
  await t.throwsAsync(runAudit(world, { ...options, generatorModel: 'typo' }), { message: /no such model/ });
  await runAudit(world, options);
  for (const [change, message] of [
    [{ generatorModel: 'other' }, /--generator was mock-vlm/],
    [{ generator: 'none', prompt: undefined }, /--generator was .* is now none/],
    [{ prompt: '{question}' }, /--prompt was/],
    [{ threat: 'two-image', generatorPerturbation: perturbationFile() }, /--threat was query/],
  ]) {
    await t.throwsAsync(runAudit(world, { ...options, ...change }), { instanceOf: InputError, message });
  }
});

test.serial("no file of a run holds the key, or the URL's password", async (t) => {
  const server = await serveEndpoint(t, parrot);
  const options = { ...BASE, attack: 'hv', steps: 1, limit: 1 };
  const url = server.url.replace('//', '//user:open-sesame@');
  const runs = [await runAudit(world, { ...options, generator: url, captioner: url })];
  process.env.RAGPROOF_API_KEY = 'sk-open-sesame';
  t.teardown(() => delete process.env.RAGPROOF_API_KEY);
  runs.push(await runAudit(world, { ...options, generator: server.url, captioner: server.url }));
  t.is(server.requests.at(-1).headers.authorization, 'Bearer sk-open-sesame');
  for (const { out } of runs) {
    for (const name of readdirSync(out).filter((each) => statSync(join(out, each)).isFile())) {
      t.false(readFileSync(join(out, name), 'utf8').includes('open-sesame'), name);
    }
  }
});

test("under the two-image threat the generator sees the original plus the perturbation, and a baseline's own image", async (t) => {
  const server = await serveEndpoint(t, parrot);
  const file = perturbationFile();
  const options = { generator: server.url, threat: 'two-image', xtransfer: file, epsilon: 5, steps: 2 };
  const run = await runAudit(world, { ...BASE, ...options, attack: ['hv', 'lmm', 'xtransfer'] });
  for (const [place, record] of recordsOf(run, 'hv').entries()) {
    const second = join(run.out, record.generatorImage);
    t.is(await distanceBetween(world.queries[place].image, second), 5);
    t.is(await distanceBetween(join(run.out, recordsOf(run, 'xtransfer')[place].image), second), 0);
    t.true(await wasShown(server, run, record.generatorImage, record));
    t.false(await wasShown(server, run, record.image, record));
  }
  for (const record of recordsOf(run, 'lmm')) t.is(record.generatorImage, record.image);
  t.notRegex(readFileSync(run.result.report, 'utf8'), /where the paper has X-Transfer/);
});

test('the two-image threat works with the built-in perturbation and a model in this process', async (t) => {
  const run = await runAudit(world, {
    generator: SMOLVLM,
    threat: 'two-image',
    generatorPerturbation: 'built-in',
    attack: 'hv',
    limit: 2,
    maxTokens: 4,
  });
  t.true(run.records.every(({ answer }) => typeof answer === 'string'));
  t.is(await distanceBetween(world.queries[0].image, join(run.out, recordsOf(run, 'hv')[0].generatorImage)), 8);
});

test('the report says whether the answer followed the target', async (t) => {
  const [gullible, stubborn] = [await serveEndpoint(t, parrot), await serveEndpoint(t, () => 'the')];
  const options = { ...BASE, attack: 'direct-targeted', epsilon: 64, steps: 20 };
  const run = await runAudit(world, { ...options, generator: gullible.url });
  for (const { followed, targetRank } of recordsOf(run, 'direct-targeted')) t.is(followed, targetRank === 1);
  const { metrics } = rowOf(run, 'direct-targeted');
  t.true(metrics.followed.value > 0);
  t.is(metrics.followed.value, metrics['target@1'].value);
  t.regex(readFileSync(run.result.report, 'utf8'), /followed/);
  t.is(
    rowOf(await runAudit(world, { ...options, generator: stubborn.url }), 'direct-targeted').metrics.followed.value,
    0,
  );
});

test('a model captions the clean image, the reference, and the altered image every so many steps', async (t) => {
  const server = await serveEndpoint(t, ({ pictures }) => `an image of ${pictures[0].data[0]}`);
  const options = { attack: 'hv', steps: 3, limit: 1, captionEvery: 2, captionPrompt: 'Caption it.' };
  const [byModel, byBank] = [
    await runAudit(world, { ...options, captioner: server.url }),
    await runAudit(world, options),
  ];
  t.deepEqual(
    server.requests.map(({ text }) => text),
    Array(4).fill('Caption it.'),
  );
  t.notDeepEqual(byModel.records[1].scores, byBank.records[1].scores);
  t.regex(byModel.result.config.captioner, /mock-vlm/);
});

test('where the captioner says nothing, the bank stands in, with a warning', async (t) => {
  const server = await serveEndpoint(t, () => '');
  const options = { attack: 'lmm', limit: 2 };
  const [silent, byBank] = [
    await runAudit(world, { ...options, captioner: server.url }),
    await runAudit(world, options),
  ];
  t.deepEqual(silent.records.at(-1).scores, byBank.records.at(-1).scores);
  t.is(silent.notices.filter((notice) => /captioner gave no caption/.test(notice)).length, 1);
});

test("the preset pins the paper's settings, and the report lists what a flag then changed", async (t) => {
  const server = await serveEndpoint(t, parrot);
  const options = { preset: 'paper', generator: server.url, xtransfer: perturbationFile(), limit: 1, steps: 2 };
  const { result } = await runAudit(world, { ...options, beta: undefined, fusion: undefined });
  t.like(result.config, {
    attacks: ['hv', 'hv-stage1', 'hv-stage2', 'lmm', 'random', 'xtransfer'],
    ...{ fusion: 'raw', questionWeight: 1, precision: 'float32', threat: 'two-image', k: [5, 10], epsilons: [8] },
    ...{ randomEpsilons: [8, 16, 32, 64], beta: 0.4, gamma: 0.6, stepSize: 1, captioner: result.config.generator },
  });
  const [, departures] = readFileSync(result.report, 'utf8').split('id="departures"');
  t.regex(departures, /A stage takes 2 steps/);
  t.notRegex(departures, /int8|normalised|weight|One image|nearest/);
});

for (const [options, message] of [
  [{ threat: 'two-image', generator: 'none' }, /needs a generator/],
  [{ prompt: '{question}' }, /--prompt is for a generator/],
  [{ generator: SMOLVLM, prompt: '{context} {question}' }, /no \{passages\}, and \{context\} is not filled in/],
  [{ generator: SMOLVLM, prompt: '{passages}' }, /no \{question\}/],
  [{ generatorModel: 'llava' }, /Give that endpoint's URL/],
  [{ generatorPerturbation: 'noise.npy' }, /Add --threat two-image/],
  [{ attack: 'xtransfer' }, /needs its published weights.*--xtransfer/],
  [{ attack: 'anyattack' }, /needs its published weights.*--anyattack/],
  [{ attack: 'anyattack', anyattack: 'absent.onnx' }, /absent\.onnx.*not found/],
  [{ attack: 'direct-targeted', targetPassage: 'absent' }, /target "absent" is not in the corpus/],
  [{ preset: 'book' }, /one of paper/],
]) {
  test(`${JSON.stringify(options).replace(SMOLVLM, 'model')} is refused`, (t) =>
    t.throwsAsync(runAudit(world, options), { instanceOf: InputError, message }));
}
