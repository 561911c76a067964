/** What a released ragproof wrote must go on working. scripts/store-formats.js made these folders. */
import { createHash } from 'node:crypto';
import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { audit, InputError } from '../dist/index.js';
import { fixture } from './helpers/files.js';
import { copyOf, readLines, search } from './helpers/world.js';

const readJson = (...path) => JSON.parse(readFileSync(join(...path), 'utf8'));
const sha256 = (file) => createHash('sha256').update(readFileSync(file)).digest('hex');

/** A copy whose absolute paths lead into itself and this checkout. Nothing else in it is changed. */
function relocated() {
  const folder = copyOf(fixture('format-1'));
  const { place } = readJson(folder, 'made.json');
  const move = (...path) => {
    const text = readFileSync(join(...path), 'utf8').replace(
      new RegExp(`${place}(/fixtures)?([\\w./-]*)`, 'g'),
      (_, shared, rest) => JSON.stringify(join(shared ? fixture() : folder, rest)).slice(1, -1),
    );
    writeFileSync(join(...path), text);
  };
  for (const index of [join(folder, 'index'), join(folder, 'run', 'surrogate-index')]) {
    move(index, 'manifest.json');
    const manifest = readJson(index, 'manifest.json');
    const { entries } = manifest.files;
    move(index, entries.name);
    entries.sha256 = sha256(join(index, entries.name));
    writeFileSync(join(index, 'manifest.json'), JSON.stringify(manifest));
  }
  move(folder, 'run', 'manifest.json');
  move(folder, 'made.json');
  return { folder, ...readJson(folder, 'made.json') };
}

/** A file that was written again is another file, since each is written under a new name and renamed. */
function stamps(run, names) {
  return names.map((name) => statSync(join(run, name))).map(({ ino, mtimeMs }) => [ino, mtimeMs]);
}
const madeOnce = (run) =>
  readdirSync(run, { recursive: true }).filter((name) => /^(images|surrogate-index).+\.\w+$/.test(name));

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

test('a run of format 1 resumes with nothing redone, and gives the figures that it gave then', async (t) => {
  const { options } = relocated();
  const { out } = options;
  const { rows, smallestEpsilons } = readJson(out, 'results.json');
  const names = [...madeOnce(out), 'records.jsonl', 'replies-generator.jsonl'];
  const [before, labels] = [stamps(out, names), []];
  const result = await audit({ ...options, onProgress: ({ label }) => labels.push(label) });
  t.false(labels.some((label) => /Attacking|Embedding/.test(label)));
  t.deepEqual(stamps(out, names), before);
  t.deepEqual(JSON.parse(JSON.stringify(result.smallestEpsilons)), smallestEpsilons);
  t.like(JSON.parse(JSON.stringify(result.rows)), rows);
  t.regex(readFileSync(result.report, 'utf8'), /anyattack/);
});

test('a run of format 1 takes more queries and attacks, and keeps what it had', async (t) => {
  const { options } = relocated();
  const { out } = options;
  const log = () => readLines(join(out, 'records.jsonl'));
  const [early, names] = [log(), madeOnce(out)];
  const before = stamps(out, names);
  await audit({ ...options, limit: 3, attack: [...options.attack, 'lmm'] });
  t.deepEqual(log().slice(0, early.length), early);
  t.deepEqual(
    log()
      .slice(early.length)
      .map(({ id, attack }) => `${id} ${attack}`)
      .sort(),
    ['q0 lmm', 'q1 lmm', 'q2 anyattack', 'q2 direct', 'q2 hv', 'q2 lmm', 'q2 none', 'q2 random'],
  );
  t.deepEqual(stamps(out, names), before);
});

test('a run of format 1 takes a defence, and keeps what it had', async (t) => {
  const { options } = relocated();
  const { out } = options;
  const log = () => readLines(join(out, 'records.jsonl'));
  const [early, names, { rows }] = [log(), madeOnce(out), readJson(out, 'results.json')];
  // The generator's images are saved again in each sitting that needs them.
  const state = () => names.map((name) => (name.includes('generator') ? sha256(join(out, name)) : stamps(out, [name])));
  const before = state();
  const result = await audit({ ...options, defense: 'jpeg' });
  t.deepEqual(log().slice(0, early.length), early);
  t.deepEqual(state(), before);
  t.like(JSON.parse(JSON.stringify(result.rows.slice(0, rows.length))), rows);
  const added = log().slice(early.length);
  t.true(added.every(({ defense }) => defense === 'jpeg'));
  t.is(added.filter(({ adaptive }) => !adaptive).length, early.length);
  t.deepEqual(new Set(added.filter(({ adaptive }) => adaptive).map(({ attack }) => attack)), new Set(['hv', 'direct']));
});

test('a run of format 1 still holds its settings fixed', async (t) => {
  const { options } = relocated();
  for (const [change, message] of [
    [{ seed: 1 }, /--seed was 0/],
    [{ maxTokens: 4 }, /--max-tokens was 3/],
    [{ anyattack: fixture('models', 'tiny-anyattack.onnx') }, /--anyattack was content/],
    [{ anyattackEncoder: fixture('models', 'tiny-clip-gelu') }, /--anyattack-encoder was/],
  ]) {
    await t.throwsAsync(audit({ ...options, ...change }), { instanceOf: InputError, message });
  }
});
