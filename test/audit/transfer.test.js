import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { InputError } from '../../dist/index.js';
import { CLIP, indexOf, makeWorld, PASSAGES, runAudit, SIGLIP, search } from '../helpers/world.js';

const world = await makeWorld(SIGLIP, 3);
const OPTIONS = { attack: ['hv', 'direct'], precision: 'float32', smallestEpsilon: false };
const transfer = await runAudit(world, { ...OPTIONS, surrogate: CLIP });

test('the pictures are those of a white-box attack on the surrogate that spends every step', async (t) => {
  const index = await indexOf(PASSAGES, { retriever: CLIP });
  const whiteBox = await runAudit({ ...world, index }, { ...OPTIONS, earlyStop: false });
  t.is(transfer.records.length, 9);
  for (const { image } of transfer.records) {
    t.true(readFileSync(join(transfer.out, image)).equals(readFileSync(join(whiteBox.out, image))), image);
  }
});

test('the scores are those of the retriever', async (t) => {
  for (const { id, image, scores } of transfer.records) {
    const { question } = world.queries.find((query) => query.id === id);
    const hits = await search(world.index, { question, image: join(transfer.out, image) });
    t.deepEqual(
      hits.map(({ score }) => score),
      scores,
    );
  }
});

test('the results and the report name the surrogate', (t) => {
  t.like(transfer.result, { surrogate: CLIP, config: { retriever: SIGLIP, surrogate: CLIP } });
  t.regex(readFileSync(transfer.result.report, 'utf8'), /holds only another model/);
});

test('white-box results are not mixed into it, and the retriever is no surrogate', async (t) => {
  await t.throwsAsync(runAudit(world, { ...OPTIONS, out: transfer.out, earlyStop: false }), {
    message: /--surrogate was model \w+, and is now none/,
  });
  await t.throwsAsync(runAudit(world, { surrogate: SIGLIP }), { instanceOf: InputError, message: /retriever itself/ });
});
