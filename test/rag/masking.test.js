import test from 'ava';
import fc from 'fast-check';
import sharp from 'sharp';
import { encodePng } from '../../dist/image/encode.js';
import { toPixels } from '../../dist/image/pixels.js';
import { openFilter, openIndex } from '../../dist/index.js';
import { interleave, MaskedQuery, patchSide, viewBoxes } from '../../dist/rag/masking.js';
import { System } from '../../dist/rag/system.js';
import { renderSummary } from '../../dist/report/audit/report.js';
import { CLIP, indexOf, makeWorld, PASSAGES, runAudit, SIGLIP, thumbnails } from '../helpers/world.js';

const hitsOf = (ids) => ids.map((id, rank) => ({ id: `${id}`, text: '', score: -rank }));
const idsOf = (hits) => hits.map(({ id }) => id);

/** A query whose views retrieve these lists. */
function queryOf(lists) {
  const system = { query: async (vector) => ({ vector }), search: async (hits, k) => hits.slice(0, k) };
  return MaskedQuery.ofEmbeddings(system, lists, '');
}

test('no patch touches both parts, at any size or shape of image', (t) => {
  const side = fc.integer({ min: 1, max: 5000 });
  const property = fc.property(side, side, fc.integer({ min: 1, max: 112 }), (width, height, size) => {
    fc.pre(width * height > 1);
    const [whole, first, second] = viewBoxes({ width, height }, size);
    const axis = Number(width <= height);
    const toTouchBoth = second[axis] - first[axis + 2] + 2;
    return (
      `${whole}` === `0,0,${width},${height}` &&
      toTouchBoth === patchSide(size, { width, height }) + 1 &&
      Math.min(first[axis + 2], second[axis + 2]) >= 1 &&
      second[axis] + second[axis + 2] === Math.max(width, height)
    );
  });
  t.notThrows(() => fc.assert(property, { seed: 1, numRuns: 1000 }));
});

test('a certified entry stays, whatever the whole image and one part are made to retrieve', async (t) => {
  const list = fc.shuffledSubarray([0, 1, 2, 3, 4, 5, 6, 7, 8, 9]).map(hitsOf);
  let certified = 0;
  const property = fc.asyncProperty(
    fc.tuple(list, list, list, list, list),
    fc.integer({ min: 1, max: 10 }),
    async (lists, k) => {
      const [whole, first, second, ...hostile] = lists;
      const { hits, certifies } = await (await queryOf([whole, first, second])).search(k);
      t.deepEqual(hits, interleave([whole, first, second], 10).slice(0, k));
      if (whole.length > 0) t.is(hits[0], whole[0]);
      const isRight = ({ id }) => id === '0' || id === '1';
      if (!certifies(isRight)) return;
      certified++;
      for (const views of [
        [hostile[0], first, hostile[1]],
        [...hostile, second],
      ])
        t.true((await (await queryOf(views)).search(k)).hits.some(isRight));
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 400 });
  t.true(certified > 30);
});

test('the certificate is tight, and counts no entry that a tie could push out', async (t) => {
  const [second, third] = [hitsOf(['a', 'right', 'b']), hitsOf(['a', 'b', 'right'])];
  const isRight = ({ id }) => id === 'right';
  const certifies = async (parts, k) => (await (await queryOf([second, ...parts])).search(k)).certifies(isRight);
  t.true(await certifies([second, second], 5));
  t.false(await certifies([second, second], 4));
  t.false(await certifies([third, second], 5));
  t.deepEqual(idsOf(interleave([hitsOf(['x']), third, hitsOf(['y', 'z'])], 5)), ['x', 'a', 'y', 'b', 'z']);
  t.false(await certifies([second.with(2, { ...second[2], score: -1 }), second], 5));
});

const CONTENTS = [() => 0, () => 255, (place) => (place * 7919) % 256];

for (const [retriever, width, height, k, preprocess] of [
  [SIGLIP, 9, 12, 5, undefined],
  [CLIP, 13, 8, 13, 'resize:10:lanczos,jpeg:60,smooth:3'],
]) {
  test(`no patch, at any place of a ${width}×${height} image, takes a certified hit`, async (t) => {
    const [size, question] = [100, 'What is this?'];
    const system = await System.open(await indexOf(PASSAGES, { retriever }), { preprocess });
    t.teardown(() => system[Symbol.dispose]());
    const photo = await sharp((await thumbnails(1))[0])
      .resize(width, height)
      .removeAlpha()
      .raw()
      .toBuffer();
    const side = patchSide(size, { width, height });
    async function search(data) {
      const pixels = await toPixels({ width, height, data });
      const query = await MaskedQuery.of(system, pixels, question, size).finally(() => pixels[Symbol.dispose]());
      return { ...(await query.search(k)), parts: query.vectors.slice(1) };
    }
    const clean = await search(photo);
    const kept = idsOf(clean.hits).filter((id) => clean.certifies((hit) => hit.id === id));
    t.true(kept.length > 0);
    let changed = 0;
    for (let top = 0; top + side <= height; top++) {
      for (let left = 0; left + side <= width; left++) {
        for (const content of CONTENTS) {
          const data = photo.map((level, place) => {
            const [x, y] = [(Math.floor(place / 3) % width) - left, Math.floor(place / 3 / width) - top];
            return x >= 0 && x < side && y >= 0 && y < side ? content(place) : level;
          });
          const { hits, parts } = await search(data);
          t.true(parts.some((vector, part) => vector.every((value, place) => value === clean.parts[part][place])));
          t.true(kept.every((id) => idsOf(hits).includes(id)));
          changed += Number(`${idsOf(hits)}` !== `${idsOf(clean.hits)}`);
        }
      }
    }
    t.true(changed > 0);
  });
}

test("the audit's rows are index.search's, and the aware patch takes no certified hit", async (t) => {
  const world = await makeWorld(SIGLIP, 4);
  const options = { attack: 'auto', effort: 16, patchSize: 80, k: [1, 5], defense: 'masking', smallestEpsilon: false };
  const { out, result, records } = await runAudit(world, options);
  const index = await openIndex(world.index);
  t.teardown(index.dispose);
  const behind = records.filter(({ defense }) => defense === 'masking');
  let certified = 0;
  for (const { id, question, gold } of world.queries) {
    const own = behind.filter((record) => record.id === id);
    t.is(own.length, 3);
    const isCertified = own[0].certificate.ks.includes(5);
    certified += Number(isCertified);
    for (const { image, retrieved, attack } of own) {
      const hits = await index.search({ image: `${out}/${image}`, question, masking: 80 });
      t.deepEqual(idsOf(hits), retrieved);
      if (attack === 'none')
        t.is(
          hits.some((hit) => hit.certified && hit.id === gold[0]),
          isCertified,
        );
      if (isCertified) t.true(retrieved.includes(gold[0]));
    }
  }
  t.true(certified > 0);
  t.true(behind.some(({ adaptive, gradients, distance }) => adaptive && gradients > 0 && distance > 0));
  for (const { defense, metrics } of result.rows) {
    t.is(metrics['certified@5']?.value, defense === 'masking' ? certified / 4 : undefined);
    t.is(metrics['certified@1']?.value, defense === 'masking' ? 0 : undefined);
  }
  t.regex(renderSummary(result), /certified@5[\s\S]*masking +80 px/);
  await t.throwsAsync(runAudit(world, { ...options, out, patchSize: 60 }), { message: /the defence masking/ });
});

test('a row has no certificate for a change that masking does not cover', async (t) => {
  const options = {
    attack: ['patch', 'direct'],
    patchSize: 50,
    steps: 1,
    defense: 'masking:32',
    smallestEpsilon: false,
  };
  const { result } = await runAudit(await makeWorld(SIGLIP, 1), options);
  const rows = result.rows.filter(({ metrics }) => 'certified@5' in metrics);
  t.deepEqual(
    rows.map(({ attack }) => attack),
    ['none'],
  );
});

test('it is refused where it could certify nothing', async (t) => {
  const world = await makeWorld(SIGLIP, 1);
  const index = await openIndex(world.index);
  t.teardown(index.dispose);
  const [{ image }] = world.queries;
  const dot = await encodePng({ width: 1, height: 1, data: new Uint8Array(3) });
  await t.throwsAsync(index.search({ image, masking: 32, k: 2 }), { message: /nothing in a top 2/ });
  await t.throwsAsync(index.search({ image, masking: 113 }), { message: /from 1 to 112/ });
  await t.throwsAsync(index.search({ image: dot, masking: 32 }), { message: /one pixel/ });
  t.deepEqual(await index.search({ question: 'a cat', masking: 32 }), await index.search({ question: 'a cat' }));
  await t.throwsAsync(openFilter('masking'), { message: /changes the search/ });
  for (const [options, message] of [
    [{ k: 2 }, /nothing in a top 2/],
    [{ threat: 'catalogue' }, /not an entry's/],
    [{ target: async () => ({ ids: [] }) }, /Leave out --target/],
    [{ attack: 'patch', patchSize: 150 }, /up to 112 px/],
  ])
    await t.throwsAsync(runAudit(world, { defense: 'masking', ...options }), { message });
});
