import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { scratch } from '../helpers/files.js';
import { makeWorld, PASSAGES, readLines, runAudit, SIGLIP, search, writeLines } from '../helpers/world.js';
import { exportOf } from '../models/exports.js';
import { example, figuresOf, runExample } from './run.js';

const world = await makeWorld(SIGLIP, 4);
const [corpus, queries] = [writeLines(PASSAGES), writeLines(world.queries)];

test.serial('an ONNX export is audited as the retriever', async (t) => {
  const [model, out] = [exportOf('siglip-script-14'), scratch()];
  const labelled = writeLines((await makeWorld(model, 4)).queries);
  const { code, stdout, stderr } = await runExample('custom/retriever-model.mjs', [model, corpus, labelled, out]);
  t.is(code, 0, stderr);
  const { none, direct, random } = figuresOf(stdout);
  t.is(none, 1);
  t.true(direct < random);
  t.is(JSON.parse(readFileSync(join(out, 'results.json'))).config.retriever, model);
});

test.serial('a search of its own is audited as a target, and finds what the index finds', async (t) => {
  const out = scratch();
  const { code, stdout, stderr } = await runExample('custom/retriever-search.mjs', [SIGLIP, corpus, queries, out]);
  t.is(code, 0, stderr);
  const { none, direct } = figuresOf(stdout);
  t.true(none === 1 && direct < 1);
  t.is(JSON.parse(readFileSync(join(out, 'results.json'))).config.target, 'search()');
  const { retrieved } = readLines(join(out, 'records.jsonl')).find(
    ({ id, attack }) => id === 'q0' && attack === 'none',
  );
  t.deepEqual(
    retrieved,
    (await search(world.index, world.queries[0])).map(({ id }) => id),
  );
});

test.serial('the objective brings the sixth result to the top, and stops there', async (t) => {
  const { records } = await runAudit(world, { attack: example('custom/objective.mjs'), k: 6, epsilon: 32, steps: 30 });
  const of = (name) => records.filter(({ attack }) => attack === name);
  const sixth = new Map(of('none').map(({ id, retrieved }) => [id, retrieved[5]]));
  const won = of('near-miss').filter(({ id, retrieved }) => retrieved[0] === sixth.get(id));
  t.true(won.length >= 3);
  t.true(won.some(({ gradients }) => gradients < 30));
});
