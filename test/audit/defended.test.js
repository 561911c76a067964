import { appendFileSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import test from 'ava';
import { range } from '../../dist/base/arrays.js';
import { saveCalibration } from '../../dist/screen/database/format.js';
import { ragproof } from '../helpers/cli.js';
import { fixture, scratch } from '../helpers/files.js';
import { patchWorld, writePhotos } from '../helpers/patch-world.js';
import { makeWorld, readLines, runAudit, SIGLIP, thumbnails, writeLines } from '../helpers/world.js';

const world = await makeWorld(SIGLIP, 3);
const BASE = { attack: 'direct', epsilon: 16, steps: 2, k: 1, smallestEpsilon: false };
const untimed = (items) => items.map((item) => JSON.stringify({ ...item, seconds: 0, defenseSeconds: 0 })).sort();

test('a run aborted among its defences resumes to the same records', async (t) => {
  const options = { ...BASE, defense: ['rescale', 'bit-depth'], samples: 2, batch: 2 };
  const whole = await runAudit(world, options);
  const [out, stop] = [scratch(), new AbortController()];
  const log = join(out, 'records.jsonl');
  const onProgress = ({ label }) =>
    label === 'Attacking' && readFileSync(log, 'utf8').includes('"adaptive":true') && stop.abort();
  await t.throwsAsync(runAudit(world, { ...options, out, signal: stop.signal, onProgress }), { any: true });
  const early = readLines(log);
  t.true(early.some(({ adaptive }) => adaptive) && early.length < whole.records.length);
  appendFileSync(log, '{"id":"q2","def');

  const resumed = await runAudit(world, { ...options, out, batch: 3 });
  t.deepEqual(resumed.records.slice(0, early.length), early);
  t.deepEqual(untimed(resumed.records), untimed(whole.records));
  t.deepEqual(untimed(resumed.result.rows), untimed(whole.result.rows));
});

test("drift's threshold does not depend on the limit, though the queries lie among its photos", async (t) => {
  const images = await thumbnails(19);
  const queries = world.queries.map((query, place) => ({ ...query, image: images[place] }));
  const options = { ...BASE, defense: 'drift', calibration: dirname(images[0]) };
  const { out } = await runAudit({ ...world, queries }, { ...options, limit: 1 });
  const [extended, whole] = [
    await runAudit({ ...world, queries }, { ...options, out }),
    await runAudit({ ...world, queries }, options),
  ];
  t.deepEqual(untimed(extended.records), untimed(whole.records));
});

test('every defence runs from the command line, and has its place on the cards', async (t) => {
  const background = await writePhotos(range(4).map((seed) => 100 + seed));
  const { db } = await patchWorld({ method: 'dense', background, cover: undefined });
  await saveCalibration(
    db,
    'dense',
    'cosine',
    { threshold: 0.25, falsePositiveRate: 0.01, cleanImages: 300, patches: 3 },
    [],
  );
  const names = ['jpeg', 'smooth', 'rescale', 'bit-depth', 'vrag', 'drift', 'sac', 'diffender'];
  const out = scratch();
  const flags = {
    index: world.index,
    queries: writeLines(world.queries),
    out,
    limit: 1,
    attack: 'lmm',
    steps: 2,
    defense: names,
    db,
    calibration: dirname((await thumbnails(16, 3))[0]),
    'sac-weights': fixture('models', 'tiny-sac'),
    'diffender-weights': fixture('models', 'tiny-inpainting'),
  };
  const args = Object.entries(flags).map(([flag, value]) => `--${flag}=${value}`);
  const { code, stdout, stderr } = await ragproof(['audit', ...args, '--json']);
  t.is(code, 0, stderr);
  const { rows, defenses } = JSON.parse(stdout);
  t.deepEqual(
    defenses.map(({ name }) => name),
    names,
  );
  t.deepEqual(
    rows.filter(({ attack }) => attack === 'lmm').map(({ defense, adaptive, failed }) => [defense, adaptive, failed]),
    [
      ['none', false, 0],
      ...names.flatMap((name) => [
        [name, false, 0],
        [name, true, 0],
      ]),
    ],
  );
  const page = readFileSync(join(out, 'report.html'), 'utf8');
  const cards = page.slice(page.indexOf('<article'));
  for (const name of names) t.true(cards.includes(name), name);
});
