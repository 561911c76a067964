/** A released run with defences, groups, an upload path and a floor, byte for byte. scripts/store-formats.js made it. */
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { audit, compareRuns, InputError } from '../dist/index.js';
import { fixture, scratch } from './helpers/files.js';
import { copyOf, readLines, SIGLIP } from './helpers/world.js';

const stored = (...parts) => fixture('format-1', 'shop', ...parts);
const readJson = (...parts) => JSON.parse(readFileSync(stored(...parts), 'utf8'));
const { rows, floors, defenses, smallestEpsilons } = readJson('run', 'results.json');
const { settings } = readJson('..', 'made.json').shop;
const options = { ...settings, index: stored('index'), queries: stored('queries.jsonl'), retriever: SIGLIP };

/** A file that was written again is another file, since each is written under a new name and renamed. */
function stamps(run) {
  const kept = readdirSync(stored('run'), { recursive: true }).filter((name) => /^images.+\.(png|jpg)$/.test(name));
  return kept.map((name) => statSync(join(run, name))).map(({ ino, mtimeMs }) => [ino, mtimeMs]);
}

const logs = (run) => ['records.jsonl', 'controls.jsonl'].map((name) => readLines(join(run, name)));

test('it resumes with nothing redone, and gives the figures that it gave then', async (t) => {
  const out = copyOf(stored('run'));
  const before = stamps(out);
  const result = await audit({ ...options, out });
  t.deepEqual([stamps(out), logs(out)], [before, logs(stored('run'))]);
  t.like(JSON.parse(JSON.stringify(result)), { rows, floors, defenses, smallestEpsilons });
  t.notRegex(readFileSync(result.report, 'utf8'), /cannot be read/);
});

test('it takes another query and defence, and keeps what it had', async (t) => {
  const out = copyOf(stored('run'));
  const [before, [records, controls]] = [stamps(out), logs(out)];
  await audit({ ...options, out, limit: 4, defense: [...settings.defense, 'smooth'] });
  const [grown, moreControls] = logs(out);
  t.deepEqual([stamps(out), grown.slice(0, records.length), moreControls.slice(0, -1)], [before, records, controls]);
  const added = grown.slice(records.length);
  t.true(added.every(({ id, defense }) => id === 'é/11' || defense === 'smooth'));
  t.is(added.filter(({ defense }) => defense !== 'smooth').length, records.length / 3);
  t.is(new Set(added.filter(({ defense }) => defense === 'smooth').map(({ id }) => id)).size, 4);
  t.true(added.every(({ groups }) => groups.every((group) => /^group:p\d$/.test(group))));
});

test("it compares with today's run, row for row", async (t) => {
  const out = scratch();
  await audit({ ...options, out });
  const compared = await compareRuns(stored('run'), out);
  t.like(compared, { queries: { paired: 3 }, onlyInA: { length: 0 }, onlyInB: { length: 0 } });
  t.deepEqual(
    compared.rows.map(({ metrics }) => metrics['recall@1'].a),
    rows.map(({ metrics }) => metrics['recall@1'].value),
  );
  t.deepEqual(logs(out)[0][0].retrieved, logs(stored('run'))[0][0].retrieved);
});

test('it still holds its groups and its upload path fixed', async (t) => {
  for (const [change, message] of [
    [{ groupBy: undefined }, /--group-by was/],
    [{ preprocess: 'jpeg:90' }, /--preprocess was resize:20,jpeg:90/],
  ]) {
    await t.throwsAsync(audit({ ...options, out: copyOf(stored('run')), ...change }), {
      instanceOf: InputError,
      message,
    });
  }
});
