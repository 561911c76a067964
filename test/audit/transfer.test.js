import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { InputError } from '../../dist/index.js';
import { CLIP, copyOf, indexOf, makeWorld, PASSAGES, runAudit, SIGLIP, search } from '../helpers/world.js';

const world = await makeWorld(SIGLIP, 3);
const OPTIONS = { attack: ['hv', 'direct'], precision: 'float32', smallestEpsilon: false };
const transfer = await runAudit(world, { ...OPTIONS, surrogate: CLIP });

test('plain transfer gives the images of a white-box attack on the surrogate that spends every step', async (t) => {
  const transfer = await runAudit(world, { ...OPTIONS, surrogate: CLIP, plainTransfer: true });
  const index = await indexOf(PASSAGES, { retriever: CLIP, precision: 'float32' });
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

const picturesOf = ({ out, records }) =>
  records.filter(({ attack }) => attack !== 'none').map(({ image }) => readFileSync(join(out, image)).toString('hex'));

test('momentum and varied inputs change every image, whatever the batch, and are not mixed with plain ones', async (t) => {
  const [alone, plain] = await Promise.all(
    [{ batch: 1 }, { plainTransfer: true }].map((more) => runAudit(world, { ...OPTIONS, surrogate: CLIP, ...more })),
  );
  t.deepEqual(picturesOf(alone).sort(), picturesOf(transfer).sort());
  t.false(picturesOf(plain).some((picture) => picturesOf(transfer).includes(picture)));
  await t.throwsAsync(runAudit(world, { ...OPTIONS, surrogate: CLIP, out: plain.out }), {
    message: /--plain-transfer was true, and is now false/,
  });
});

test('an attack on two surrogates works on each of them', async (t) => {
  const target = () => ({ ids: [] });
  const options = { attack: ['direct', 'hv', 'patch'], steps: 12, smallestEpsilon: false, target, rate: 1000 };
  const clipIndex = await indexOf(PASSAGES, { retriever: CLIP });
  const { out, result, records } = await runAudit(world, { ...options, surrogate: [SIGLIP, CLIP], epsilon: 16 });
  t.deepEqual(result.config.surrogates, [SIGLIP, CLIP]);
  t.deepEqual(
    records.filter(({ failure }) => failure),
    [],
  );
  for (const { id, image } of records.filter(({ attack }) => attack === 'direct')) {
    const query = world.queries.find((each) => each.id === id);
    for (const index of [world.index, clipIndex]) {
      const [before, after] = await Promise.all(
        [query.image, join(out, image)].map(async (file) => {
          const hits = await search(index, { ...query, image: file, k: PASSAGES.length });
          return (
            hits.find((hit) => hit.id === query.gold[0]).score - hits.filter((hit) => hit.id !== query.gold[0])[4].score
          );
        }),
      );
      t.true(after < before, `${id}: ${after} against ${before}`);
    }
  }
  await t.throwsAsync(runAudit(world, { surrogate: [CLIP, copyOf(CLIP)] }), { message: /among the surrogates twice/ });
});
