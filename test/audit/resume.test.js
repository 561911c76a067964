import { appendFileSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import test from 'ava';
import { InputError } from '../../dist/index.js';
import { scratch } from '../helpers/files.js';
import {
  CLIP,
  copyOf,
  indexOf,
  makeWorld,
  PASSAGES,
  readLines,
  runAudit,
  SIGLIP,
  writeLines,
} from '../helpers/world.js';

const world = await makeWorld(SIGLIP, 4);
const SETTINGS = { epsilon: 16, batch: 2 };
const whole = await runAudit(world, SETTINGS);

const untimed = (items) => items.map((item) => JSON.stringify({ ...item, seconds: 0 })).sort();
const logOf = (out) => join(out, 'records.jsonl');
/** An image is written under a new name and renamed, so one that was made again is another file. */
const filesOf = (out, records) =>
  records.map(({ image }) => statSync(join(out, image))).map(({ ino, mtimeMs }) => [ino, mtimeMs]);

for (const share of [0.1, 0.35, 0.7]) {
  test(`a run aborted ${share * 100}% of the way resumes to the same records, and redoes nothing`, async (t) => {
    const [out, stop] = [scratch(), new AbortController()];
    const onProgress = ({ label, done, total }) => label === 'Attacking' && done >= share * total && stop.abort();
    const error = await t.throwsAsync(runAudit(world, { ...SETTINGS, out, signal: stop.signal, onProgress }), {
      any: true,
    });
    t.is(error.name, 'AbortError');
    const early = readLines(logOf(out));
    t.true(early.length > 0 && early.length < whole.records.length);
    const files = filesOf(out, early);
    appendFileSync(logOf(out), '{"id":"q3","att');

    const resumed = await runAudit(world, { ...SETTINGS, out, batch: 3 });
    t.regex(resumed.notices[0], /^Resuming/);
    t.deepEqual(resumed.records.slice(0, early.length), early);
    t.deepEqual(filesOf(out, early), files);
    t.deepEqual(untimed(resumed.records), untimed(whole.records));
    t.deepEqual(untimed(resumed.result.rows), untimed(whole.result.rows));
  });
}

test('a finished run does no work again', async (t) => {
  const progress = [];
  const again = await runAudit(world, {
    ...SETTINGS,
    out: copyOf(whole.out),
    onProgress: ({ label }) => progress.push(label),
  });
  t.deepEqual(again.records, whole.records);
  t.deepEqual(again.result.rows, whole.result.rows);
  t.false(progress.some((label) => /Attacking|Embedding/.test(label)));
});

test('more attacks or a higher limit add to a run, and fewer report a part of it', async (t) => {
  const { out } = await runAudit(world, { ...SETTINGS, attack: 'hv', limit: 1 });
  t.deepEqual(untimed((await runAudit(world, { ...SETTINGS, out })).records), untimed(whole.records));
  const { result } = await runAudit(world, { ...SETTINGS, out, attack: 'random', limit: 3 });
  t.deepEqual(
    result.rows.map(({ attack, queries }) => `${attack} ${queries}`),
    ['none 3', 'random 3'],
  );
});

test('a changed setting is named, and changes nothing', async (t) => {
  const captions = join(scratch(), 'captions.txt');
  writeFileSync(captions, 'a cat\n');
  const changes = {
    '--seed': { seed: 1 },
    '-k': { k: 3 },
    '--precision': { precision: 'float32' },
    '--question-weight': { questionWeight: 1 },
    '--fusion': { fusion: 'raw' },
    '--step-size': { stepSize: 2 },
    '--loss': { loss: 'literal' },
    '--beta': { beta: 1 },
    '--gamma': { gamma: 1 },
    '--pool-size': { poolSize: 2 },
    '--no-early-stop': { earlyStop: false },
    '--no-smallest-epsilon': { smallestEpsilon: false },
    '--relevance': { relevance: 'gold' },
    '--captions': { captions },
    '--references': { references: dirname(world.queries[0].image) },
    '--queries': { queries: writeLines(world.queries.slice(1)) },
    '--retriever': { index: await indexOf(PASSAGES, { retriever: CLIP }) },
    'the corpus': { index: await indexOf([...PASSAGES, { id: 'new', text: 'New.' }]) },
    'the index': { index: await indexOf(PASSAGES, { precision: 'int8' }) },
  };
  const out = copyOf(whole.out);
  for (const [name, change] of Object.entries(changes)) {
    const message = new RegExp(`other settings \\(${name} was [^;]+\\)`);
    await t.throwsAsync(runAudit(world, { ...SETTINGS, out, ...change }), { instanceOf: InputError, message }, name);
  }
  t.deepEqual((await runAudit(world, { ...SETTINGS, out })).records, whole.records);
});

test("a corpus is indexed once in the run's folder, and another model does not replace that index", async (t) => {
  const options = { corpus: writeLines(PASSAGES), retriever: SIGLIP, attack: 'random', out: scratch() };
  const run = (more) => runAudit({ queries: world.queries }, { ...options, ...more });
  await run({ limit: 1 });
  const manifest = () => readFileSync(join(options.out, 'index', 'manifest.json'), 'utf8');
  const [before, labels] = [manifest(), new Set()];
  await t.throwsAsync(run({ retriever: CLIP }), { instanceOf: InputError, message: /--retriever was/ });
  t.is((await run({ onProgress: ({ label }) => labels.add(label) })).records.length, 8);
  t.false(labels.has('Embedding passages'));
  t.is(manifest(), before);
});
