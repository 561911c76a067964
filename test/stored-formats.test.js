/** What a released ragproof wrote must go on working. scripts/store-formats.js made these folders. */
import { createHash } from 'node:crypto';
import { copyFileSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { audit, compareRuns, InputError } from '../dist/index.js';
import { filesIn, fixture } from './helpers/files.js';
import { CLIP, copyOf, distanceBetween, readLines, search, writeLines } from './helpers/world.js';

const readJson = (...path) => JSON.parse(readFileSync(join(...path), 'utf8'));
const sha256 = (data) => createHash('sha256').update(data).digest('hex');
const plain = (value) => JSON.parse(JSON.stringify(value));

/** A copy whose absolute paths lead into itself and this checkout. Only those and their checksums are changed. */
function relocated() {
  const folder = copyOf(fixture('format-1'));
  const { place } = readJson(folder, 'made.json');
  const move = (...path) => {
    const text = readFileSync(join(...path), 'utf8').replace(
      new RegExp(`${place}(/fixtures)?([\\w./-]*)`, 'g'),
      (_, shared, rest) => JSON.stringify(join(shared ? fixture() : folder, rest)).slice(1, -1),
    );
    writeFileSync(join(...path), text);
    return text;
  };
  for (const name of ['index', 'run/surrogate-index', 'unfinished/surrogate-index', 'shop/poisoned/index']) {
    const { checksum: _, ...manifest } = JSON.parse(move(folder, name, 'manifest.json'));
    const { entries } = manifest.files;
    entries.sha256 = sha256(move(folder, name, entries.name));
    const checksum = sha256(JSON.stringify(manifest));
    writeFileSync(join(folder, name, 'manifest.json'), JSON.stringify({ ...manifest, checksum }));
  }
  for (const name of ['run', 'unfinished', 'shop/poisoned']) move(folder, name, 'manifest.json');
  return { folder, ...JSON.parse(move(folder, 'made.json')) };
}

/** The options of a stored run, in a new copy: `run`, `unfinished` or `poisoned`. */
function storedRun(name) {
  const { folder, options, shop } = relocated();
  return name === 'poisoned' ? shop.poisoned : { ...options, out: join(folder, name) };
}

const recordsIn = (out) => readLines(join(out, 'records.jsonl'));
const rowOf = ({ id, attack, defense, adaptive }) =>
  [id, attack, defense !== 'none' && defense, adaptive && 'aware'].filter(Boolean).join(' ');

/** A file that was written again is another file, since each is written under a new name and renamed. */
function stamp(file) {
  // The generator's images are saved again whenever a new record needs them.
  if (/generator-e\d+/.test(file)) return sha256(readFileSync(file));
  const { ino, mtimeMs } = statSync(file);
  return [ino, mtimeMs];
}

/** Resumes a run, and checks that it kept its records, images and indexes. Gives the records that it added. */
async function resume(t, options) {
  const { out } = options;
  const kept = filesIn(out).filter((name) => /^(images|index|surrogate-index)\W/.test(name));
  const stamps = () => kept.map((name) => [name, stamp(join(out, name))]);
  const [before, early, labels] = [stamps(), recordsIn(out), []];
  const result = await audit({ ...options, onProgress: ({ label }) => labels.push(label) });
  t.deepEqual(stamps(), before);
  t.deepEqual(recordsIn(out).slice(0, early.length), early);
  return { result: plain(result), added: recordsIn(out).slice(early.length), labels };
}

async function assertRefused(t, options, changes) {
  const early = recordsIn(options.out);
  for (const [change, message] of changes) {
    await t.throwsAsync(audit({ ...options, ...change }), { instanceOf: InputError, message }, `${message}`);
  }
  t.deepEqual(recordsIn(options.out), early);
}

test('an index of format 1 gives the results that it gave then', async (t) => {
  const { folder, searches } = relocated();
  t.deepEqual(Object.keys(readJson(folder, 'index', 'manifest.json').files), [
    'entries',
    'text',
    'image',
    'fused',
    'graph',
  ]);
  for (const { image, question, hits } of searches) {
    const found = await search(join(folder, 'index'), { image: join(folder, image), question });
    t.deepEqual(
      found.map(({ id, text }) => [id, text]),
      hits.map(({ id, text }) => [id, text]),
    );
    t.true(found.every(({ score }, place) => Math.abs(score - hits[place].score) < 1e-4));
  }
});

for (const [name, logs, figures] of [
  ['run', ['records', 'replies-generator'], ['smallestEpsilons', 'defenses']],
  [
    'poisoned',
    ['records', 'uploads', 'costs'],
    ['defenses', 'catalogue.queries', 'catalogue.crafting', 'catalogue.costs'],
  ],
]) {
  test(`the stored folder "${name}" resumes with nothing redone, and gives the figures that it gave then`, async (t) => {
    const options = storedRun(name);
    const then = readJson(options.out, 'results.json');
    const stamps = () => logs.map((log) => stamp(join(options.out, `${log}.jsonl`)));
    const before = stamps();
    const { result, labels } = await resume(t, options);
    t.false(labels.some((label) => /Attacking|Embedding/.test(label)));
    t.deepEqual(stamps(), before);
    t.is(result.rows.length, then.rows.length);
    t.like(result.rows, then.rows);
    const pick = (from) => figures.map((path) => path.split('.').reduce((value, key) => value[key], from));
    t.deepEqual(pick(result), pick(then));
    t.regex(readFileSync(result.report, 'utf8'), new RegExp(then.config.attacks.at(-1)));
    t.like(await compareRuns(fixture('format-1', name === 'run' ? 'run' : 'shop/poisoned'), options.out), {
      queries: { paired: 2 },
      onlyInA: { length: 0 },
      onlyInB: { length: 0 },
    });
  });
}

test('an unfinished run of format 1 is finished, and keeps what it had', async (t) => {
  const options = storedRun('unfinished');
  const [{ out }, finished] = [options, fixture('format-1', 'run')];
  t.deepEqual(recordsIn(out).map(rowOf), ['q0 none', 'q0 hv']);
  const { result, added } = await resume(t, options);
  t.deepEqual(recordsIn(out).map(rowOf).sort(), recordsIn(finished).map(rowOf).sort());
  t.like(
    result.rows,
    readJson(finished, 'results.json').rows.map(({ attack, defense, adaptive }) => {
      return { attack, defense, adaptive, queries: 2, failed: 0 };
    }),
  );
  // Noise depends on the seed alone. The other attacks' pixels depend on the instruction set too.
  for (const { image } of added.filter(({ attack }) => attack === 'random')) {
    t.is(await distanceBetween(join(out, image), join(finished, image)), 0);
  }
  t.like(await compareRuns(finished, out), { queries: { paired: 2 } });
});

test('an unfinished run of format 1 holds fixed what its records used, and nothing else yet', async (t) => {
  const options = storedRun('unfinished');
  await assertRefused(t, options, [
    [{ seed: 1 }, /--seed was 0/],
    [{ captionEvery: 1 }, /--caption-every was 10/],
  ]);
  const other = { ...options, attack: 'anyattack', defense: undefined, limit: 1 };
  const { added } = await resume(t, { ...other, anyattackEncoder: fixture('models', 'tiny-clip-gelu') });
  t.deepEqual(added.map(rowOf), ['q0 anyattack']);
  await assertRefused(t, other, [[{}, /anyattack.* was /]]);
});

test('a run of format 1 takes more queries and attacks, and keeps what it had', async (t) => {
  const options = storedRun('run');
  const { added } = await resume(t, { ...options, limit: 3, attack: [...options.attack, 'lmm'], defense: undefined });
  t.deepEqual(added.map(rowOf).sort(), [
    'q0 lmm',
    'q1 lmm',
    'q2 anyattack',
    'q2 direct',
    'q2 hv',
    'q2 lmm',
    'q2 none',
    'q2 random',
  ]);
});

test('a run of format 1 takes another defence, and keeps what it had', async (t) => {
  const options = storedRun('run');
  const [early, { rows }] = [recordsIn(options.out), readJson(options.out, 'results.json')];
  const { result, added } = await resume(t, { ...options, defense: ['jpeg', 'bit-depth'] });
  t.like(result.rows.slice(0, rows.length), rows);
  const behindJpeg = early.filter(({ defense }) => defense === 'jpeg');
  t.deepEqual(added.map(rowOf).sort(), behindJpeg.map((each) => rowOf({ ...each, defense: 'bit-depth' })).sort());
  t.deepEqual(new Set(added.filter(({ adaptive }) => adaptive).map(({ attack }) => attack)), new Set(['hv', 'direct']));
});

test('a run of format 1 still holds its settings fixed', async (t) => {
  const options = storedRun('run');
  const photo = (number) => join(options.out, '..', 'photos', `${number}.png`);
  await assertRefused(t, options, [
    [{ queries: writeLines([{ id: 'q0', image: photo(1), question: '', gold: ['p1'] }]) }, /--queries was/],
    [{ relevance: 'gold' }, /--relevance was both/],
    [{ k: 2 }, /-k was 5/],
    [{ precision: 'float32' }, /--precision was int8/],
    [{ seed: 1 }, /--seed was 0/],
    [{ stepSize: 2 }, /--step-size was 1/],
    [{ beta: 0.3 }, /--beta was 0.4/],
    [{ gamma: 0.5 }, /--gamma was 0.6/],
    [{ poolSize: 2 }, /--pool-size was 256/],
    [{ smallestEpsilon: false }, /smallest-epsilon was/],
    [{ plainTransfer: true }, /--plain-transfer was false/],
    [{ preprocess: 'jpeg:90' }, /--preprocess was none/],
    [{ surrogate: fixture('models', 'tiny-clip-gelu') }, /--surrogate was/],
    [{ questionWeight: 1 }, /--question-weight was 0.1/],
    [{ threat: 'query', generatorPerturbation: undefined }, /--threat was two-image/],
    [{ generatorPerturbation: fixture('perturbations', 'uint8.npy') }, /--generator-perturbation was/],
    [{ generator: { name: 'mine', answer: async () => 'cat' } }, /--generator was/],
    [{ prompt: '{passages} {question}' }, /--prompt was/],
    [{ maxTokens: 4 }, /--max-tokens was 3/],
    [{ captioner: undefined }, /--captioner was/],
    [{ captionPrompt: 'What is it?' }, /--caption-prompt was/],
    [{ anyattack: fixture('models', 'tiny-anyattack.onnx') }, /anyattack.* was /],
    [{ anyattackEncoder: fixture('models', 'tiny-clip-gelu') }, /anyattack.* was /],
  ]);
  copyFileSync(photo(0), photo(3));
  await assertRefused(t, options, [[{}, /image files was/]]);
});

test('a poisoned-entry run of format 1 scores another query on the images that it had', async (t) => {
  const options = storedRun('poisoned');
  const uploads = () => readLines(join(options.out, 'uploads.jsonl'));
  const [early, crafted] = [recordsIn(options.out), uploads()];
  const { added } = await resume(t, { ...options, limit: 3 });
  t.deepEqual(uploads(), crafted);
  t.is(new Set(added.map(({ id }) => id)).size, 1);
  const uploadOf = (record) => `${rowOf({ ...record, id: undefined })} ${record.image}`;
  t.deepEqual(added.map(uploadOf).sort(), [...new Set(early.map(uploadOf))].sort());
});

test('a poisoned-entry run of format 1 takes another defence, and keeps what it had', async (t) => {
  const options = storedRun('poisoned');
  const behindJpeg = recordsIn(options.out).filter(({ defense }) => defense === 'jpeg');
  const { result, added } = await resume(t, { ...options, defense: ['jpeg', 'bit-depth'] });
  t.deepEqual(added.map(rowOf).sort(), behindJpeg.map((each) => rowOf({ ...each, defense: 'bit-depth' })).sort());
  t.like(result.catalogue.costs, [{ name: 'jpeg' }, { name: 'bit-depth' }]);
});

test('a poisoned-entry run of format 1 still holds its settings fixed', async (t) => {
  await assertRefused(t, storedRun('poisoned'), [
    [{ entry: 'é/4' }, /--entry was é\/3/],
    [{ craftOn: 2 }, /--craft-on was 1/],
    [{ seed: 1 }, /--seed was 0/],
    [{ surrogate: CLIP }, /--surrogate was none/],
    [{ retriever: CLIP }, /--retriever was/],
    [
      { threat: 'query', entry: undefined, craftOn: undefined, earlyStop: false, smallestEpsilon: false },
      /--threat was catalogue/,
    ],
  ]);
});
