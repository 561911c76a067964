import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { loadRetriever } from '../../dist/index.js';
import { MAIN, ragproof } from '../helpers/cli.js';
import { scratch } from '../helpers/files.js';
import { blindModel, makeWorld, PASSAGES, SIGLIP, SMOLVLM, search, writeLines } from '../helpers/world.js';

const world = await makeWorld(SIGLIP, 2);
const [{ image, question }] = world.queries;
const asked = ['--image', image, '--question', question];

const auditArgs = ({ index, queries }, out = scratch()) => [
  'audit',
  '--index',
  index,
  '--queries',
  writeLines(queries),
  '--out',
  out,
];

/** Parsing all of stdout shows that nothing but the result went there. */
async function json(t, args) {
  const { code, stdout, stderr } = await ragproof([...args, '--json']);
  t.is(code, 0, stderr);
  return { value: JSON.parse(stdout), stderr };
}

test.serial('index, then search, as JSON and as text', async (t) => {
  const out = scratch();
  const made = await json(t, ['index', '--corpus', writeLines(PASSAGES), '--out', out, '--retriever', SIGLIP]);
  t.like(made.value, { entries: PASSAGES.length, images: 0, retriever: SIGLIP });
  const results = await search(world.index, { image, question, k: 3 });
  t.deepEqual(Object.keys(results[0]), ['id', 'score', 'text']);
  t.deepEqual((await json(t, ['search', '--index', out, ...asked, '-k', '3'])).value, { results });
  const { stdout } = await ragproof(['search', '--index', out, ...asked, '-k', '3']);
  t.deepEqual(
    stdout
      .trim()
      .split('\n')
      .map((line) => line.trim().split(/ +/)[2]),
    results.map(({ id }) => id),
  );
});

test.serial('embed gives exact unit vectors, in order', async (t) => {
  const retriever = await loadRetriever(SIGLIP);
  t.teardown(retriever.dispose);
  const [images, texts] = [world.queries.map((query) => query.image), ['a cat', 'two dogs']];
  for (const [args, expected] of [
    [['--image', ...images], await retriever.embedImages(images)],
    [['--text', ...texts], await retriever.embedTexts(texts)],
  ]) {
    const { value } = await json(t, ['embed', '--retriever', SIGLIP, ...args]);
    t.deepEqual(Object.keys(value), ['embeddings']);
    t.deepEqual(
      value.embeddings.map((vector) => Float32Array.from(vector)),
      expected,
    );
    t.true(value.embeddings.every((vector) => Math.abs(Math.hypot(...vector) - 1) < 1e-6));
  }
});

test.serial('attack --out x.jpg warns on stderr, and scores the saved file', async (t) => {
  const out = join(scratch(), 'x.jpg');
  const flags = ['--out', out, '--attack', 'lmm', '--epsilon', '4/255', '--steps', '2'];
  const { value, stderr } = await json(t, ['attack', '--index', world.index, ...asked, ...flags]);
  t.like(value, { out, attack: 'lmm', epsilon: 4, steps: 2, gradients: 2, lossy: true });
  t.deepEqual(value.after, await search(world.index, { image: out, question }));
  t.regex(stderr, /Warning: .*lossy/);
});

test.serial("audit takes the design's flags, and prints results.json", async (t) => {
  const out = scratch();
  const flags = `--generator none --defense none --device cpu --attack hv,random --epsilon 2,8/255 --steps 1,2 -k 5,10
    --question-weight 0.2 --precision float32 --threads 1 --limit 1 --seed 7`;
  const { value, stderr } = await json(t, [...auditArgs(world, out), ...flags.split(/\s+/)]);
  t.deepEqual(value, JSON.parse(readFileSync(join(out, 'results.json'), 'utf8')));
  t.like(value.config, { attacks: ['hv', 'random'], epsilons: [2, 8], steps: [1, 2], k: [5, 10], questionWeight: 0.2 });
  t.like(value, { config: { precision: 'float32', limit: 1, seed: 7 } });
  t.is(value.rows.length, 9);
  t.regex(stderr, /will take about/);
});

test.serial('audit exits 0 within --max-asr', async (t) => {
  const flags = '--attack direct --epsilon 1 --steps 3 -k 15 --max-asr 0.9'.split(' ');
  const { value } = await json(t, [...auditArgs(await makeWorld()), ...flags]);
  t.is(value.gate.verdict, 'passed');
});

test.serial('audit exits 1 above --max-asr, with the table on stdout and progress on stderr', async (t) => {
  const flags = '--attack direct --epsilon 32 --steps 10 --max-asr 0.4 --device auto'.split(' ');
  const { code, stdout, stderr } = await ragproof([...auditArgs(world), ...flags]);
  t.is(code, 1);
  t.regex(stdout, /recall@5[\s\S]*--max-asr exceeded[\s\S]*report\.html/i);
  t.notRegex(stdout, /will take/);
  t.regex(stderr, /will take/);
});

test.serial('after a zero or NaN gradient, --max-asr exits 3', async (t) => {
  const nan = { NODE_OPTIONS: `--import=${new URL('../helpers/nan-gradient.js', import.meta.url)}` };
  for (const [where, env] of [
    [await makeWorld(blindModel(), 1), {}],
    [world, nan],
  ]) {
    const { code, stdout } = await ragproof([...auditArgs(where), '--attack', 'hv', '--max-asr', '0.5'], env);
    t.is(code, 3);
    t.regex(stdout, /--max-asr undetermined.*attack failed/);
  }
});

test.serial('an audit goes on when nobody reads its progress', async (t) => {
  const out = scratch();
  const child = spawn(process.execPath, [MAIN, ...auditArgs(world, out), '--attack', 'random'], {
    stdio: ['ignore', 'ignore', 'pipe'],
  });
  child.stderr.destroy();
  t.deepEqual(await once(child, 'exit'), [0, null]);
  t.true(existsSync(join(out, 'report.html')));
});

test.serial('demo attacks the photos and then the shop, behind a guard, and resumes', async (t) => {
  const out = scratch();
  const args = ['demo', '--retriever', SIGLIP, '--generator', SMOLVLM, '--out', out];
  const { value } = await json(t, args);
  t.deepEqual(
    value.rows.map(({ attack }) => attack),
    ['none', 'hv'],
  );
  t.true(
    value.rows.every(
      ({ metrics, queries, failed }) => 'em' in metrics && queries === value.config.limit && failed === 0,
    ),
  );
  t.like(value.shop.catalogue, { queries: { typed: 120 }, guard: { searches: 240, entries: 90 } });
  t.true(value.shop.rows.some(({ defense, adaptive }) => defense === 'guard' && adaptive));
  for (const { report } of [value, value.shop]) t.regex(readFileSync(report, 'utf8'), /model-written/);
  const { stdout } = await ragproof(args);
  t.regex(stdout, /1\. HV-Attack.*2\. A poisoned entry.*3\. The fix.*What to do.*shop.run.report\.html\n$/s);
});
