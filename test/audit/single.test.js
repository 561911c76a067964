import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { attack, InputError } from '../../dist/index.js';
import { ragproof } from '../helpers/cli.js';
import { scratch } from '../helpers/files.js';
import {
  blindModel,
  distanceBetween,
  indexOf,
  makeWorld,
  PASSAGES,
  runAudit,
  SIGLIP,
  search,
} from '../helpers/world.js';

const world = await makeWorld(SIGLIP, 1);
const { index } = world;
const [{ image, question, gold }] = world.queries;

async function attackTo(name, options) {
  const [out, notices] = [join(scratch(), name), []];
  const onNotice = (notice) => notices.push(notice);
  return { out, notices, result: await attack({ index, image, question, out, steps: 4, onNotice, ...options }) };
}

test('a PNG is exact, and is the image that an audit makes', async (t) => {
  const { out, result, notices } = await attackTo('x.png', { gold, epsilon: '3/255' });
  t.like(result, { attack: 'hv', epsilon: 3, distance: 3, lossy: false, failure: null, rankBefore: 1 });
  t.deepEqual(notices, []);
  t.deepEqual(result.before, await search(index, { image, question }));
  t.deepEqual(result.after, await search(index, { image: out, question }));
  const run = await runAudit(world, { attack: 'hv', epsilon: 3, steps: 4 });
  t.is(await distanceBetween(out, join(run.out, run.records[1].image)), 0);
  t.is(result.rankAfter, run.records[1].rank);
});

test('a JPEG is scored as saved, with a warning', async (t) => {
  const [{ out, result, notices }, exact] = [await attackTo('x.jpg'), await attackTo('x.png')];
  t.true(result.lossy);
  t.regex(notices.join(), /Warning: .*lossy.*scored as saved/);
  t.is(result.distance, await distanceBetween(image, out));
  t.deepEqual(result.after, await search(index, { image: out, question }));
  t.notDeepEqual(result.after, exact.result.after);
});

test('the original is never overwritten', async (t) => {
  const before = readFileSync(image);
  await t.throwsAsync(attackTo('x.png', { out: image }), { instanceOf: InputError, message: /original image/ });
  t.true(readFileSync(image).equals(before));
});

test('a bad format or bad labels are refused', async (t) => {
  await t.throwsAsync(attackTo('x.gif'), { instanceOf: InputError, message: /\.gif/ });
  await t.throwsAsync(attackTo('x.png', { gold: ['absent'] }), { instanceOf: InputError, message: /"absent"/ });
  await t.throwsAsync(attackTo('x.png', { answers: 'Paris' }), { instanceOf: InputError, message: /for answers,/ });
  await t.throwsAsync(attackTo('x.png', { gold: [1] }), { instanceOf: InputError, message: /for gold,/ });
});

test("a patch's square is given for a JPEG too", async (t) => {
  const [lossy, exact] = await Promise.all(['x.jpg', 'x.png'].map((name) => attackTo(name, { attack: 'patch' })));
  t.is(exact.result.box.length, 4);
  t.deepEqual(lossy.result.box, exact.result.box);
});

test('a targeted attack that fails still names its target, and where that stands', async (t) => {
  const blind = await indexOf(PASSAGES, { retriever: blindModel() });
  const { id } = (await search(blind, { image, question, k: 8 }))[7];
  const { result } = await attackTo('x.png', { index: blind, attack: 'direct-targeted', targetPassage: id });
  t.truthy(result.failure);
  t.deepEqual(result.target, { id, rank: 8 });
});

test('two defences are refused, however the command line names them', async (t) => {
  const args = ['attack', '--index', index, '--image', image, '--out', join(scratch(), 'x.png'), '--defense'];
  for (const names of [['jpeg,smooth'], ['jpeg', '--defense', 'smooth']]) {
    const { code, stderr } = await ragproof([...args, ...names]);
    t.is(code, 2);
    t.regex(stderr, /Expected one defence for --defense/);
  }
});
