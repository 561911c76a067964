import { join } from 'node:path';
import test from 'ava';
import sharp from 'sharp';
import { InputError } from '../../dist/index.js';
import { scratch } from '../helpers/files.js';
import { makeWorld, PASSAGES, readLines, runAudit, SIGLIP, writeLines } from '../helpers/world.js';
import { figuresOf, runExample } from './run.js';

const world = await makeWorld(SIGLIP, 4);
const textOf = (id) => PASSAGES.find((passage) => passage.id === id).text;

test.serial('the example generator answers from what was retrieved', async (t) => {
  const out = scratch();
  const { code, stdout, stderr } = await runExample('custom/generator.mjs', [
    world.index,
    writeLines(world.queries),
    out,
  ]);
  t.is(code, 0, stderr);
  t.true(figuresOf(stdout).direct > 0);
  for (const { answer, retrieved } of readLines(join(out, 'records.jsonl')).filter((record) => record.answer)) {
    t.true(retrieved.some((id) => textOf(id).includes(answer)));
  }
});

test.serial("one's own generator gets the system's inputs, is asked once for each, and is pinned", async (t) => {
  const requests = [];
  const generator = { name: 'mine', answer: (request) => requests.push(request) && request.passages[0].id };
  const options = { generator, attack: 'random', k: [2, 5], preprocess: 'resize:20', prompt: 'Q: {question}' };
  const { out, result, records } = await runAudit(world, options);
  t.is(result.config.generator, 'mine');
  t.deepEqual(
    records.map(({ answer }) => answer),
    records.map(({ retrieved }) => retrieved[0]),
  );
  const { question, passages, prompt, image } = requests[0];
  t.true(world.queries.some((query) => query.question === question));
  t.deepEqual(
    passages,
    passages.slice(0, 2).map(({ id }) => ({ id, text: textOf(id) })),
  );
  t.deepEqual([passages.length, prompt, (await sharp(image).metadata()).width], [2, `Q: ${question}`, 20]);
  // Code may answer anew each time, as a server may.
  t.deepEqual(
    readLines(join(out, 'controls.jsonl')).map(({ attack }) => attack),
    Array(4).fill('repeat'),
  );

  requests.length = 0;
  await runAudit(world, { ...options, out });
  t.is(requests.length, records.length, 'only the check on resuming asks again');
  for (const other of [
    { ...generator, name: 'yours' },
    { ...generator, answer: () => 'A cat.' },
  ]) {
    const message = /--generator was mine \(\w+\), and is now/;
    await t.throwsAsync(runAudit(world, { ...options, out, generator: other }), { instanceOf: InputError, message });
  }
});

test.serial('other passages are another question, even if the image and the prompt are the same', async (t) => {
  // Under this threat the generator's image is the same for every attack, and this prompt has no passages.
  const generator = { name: 'mine', answer: ({ passages }) => passages.map(({ id }) => id).join() };
  const options = { generator, threat: 'two-image', prompt: '{question}', attack: ['direct', 'direct-targeted'] };
  const { records } = await runAudit(world, { ...options, smallestEpsilon: false });
  t.deepEqual(
    records.map(({ answer }) => answer),
    records.map(({ retrieved }) => retrieved.join()),
  );
});

test.serial("under the paper's preset it writes the captions too", async (t) => {
  const asked = new Set();
  const generator = {
    name: 'mine',
    answer: ({ question, passages }) => asked.add(`${passages.length} ${question}`) && 'A cat.',
  };
  const { result } = await runAudit(world, { generator, preset: 'paper', attack: 'lmm', limit: 1 });
  t.is(result.config.captioner, 'mine');
  t.deepEqual([...asked].sort(), ['0 Describe this image in one short sentence.', '5 Where is it from?']);
});
