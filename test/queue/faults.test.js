/** Whatever is killed, no query is lost or counted twice. */
import { join } from 'node:path';
import { scratch } from '../helpers/files.js';
import { makeWorld, readLines, runAudit, SIGLIP, writeLines } from '../helpers/world.js';
import { startRedis, test } from './redis.js';
import { gatedAttack, sameRun, startCommand, startWorker, until } from './workers.js';

const world = await makeWorld(SIGLIP, 5);
const { index } = world;
const gate = gatedAttack();
const ATTACKS = { attack: ['random', gate.file], steps: 2 };
const local = await runAudit(world, ATTACKS);

const workerOf = (t, { url }, name) => startWorker(t, { queue: url, index, attack: gate.file, name, batch: 1 });
const processOf = (t, { url }) =>
  startCommand(t, ['worker', '--index', index, '--attack', gate.file, '--name', 'first'], {
    env: { RAGPROOF_QUEUE: url },
  });
const rowsOf = (out, id) => readLines(join(out, 'records.jsonl')).filter((record) => record.id === id);

/** Resolves once a worker is in the middle of a job, part of which is logged. */
async function heldAudit(t, { url }, options) {
  gate.hold(t);
  const [out, notices, stopping] = [scratch(), [], new AbortController()];
  const task = { signal: stopping.signal, onNotice: (notice) => notices.push(notice) };
  const done = runAudit(world, { ...ATTACKS, queue: url, lockTime: 1, out, ...task, ...options });
  t.teardown(() => stopping.abort());
  await Promise.race([gate.reached(), done]);
  await until(() => rowsOf(out, 'q2').length >= 2);
  t.is(rowsOf(out, 'q2').length, 2);
  return { out, notices, done };
}

test('a worker is killed in mid-job', async (t) => {
  const redis = await startRedis(t);
  const first = processOf(t, redis);
  const { out, notices, done } = await heldAudit(t, redis);
  first.child.kill('SIGKILL');
  await first.code;
  gate.release();
  await until(
    () => notices.some((notice) => /^No worker serves this audit/.test(notice)) && /first has gone/.test(notices),
  );
  workerOf(t, redis, 'second');
  await done;
  sameRun(t, out, local.out);
});

test('a worker that is stopped hands its job back, with no wait for its lock', async (t) => {
  const redis = await startRedis(t);
  const first = workerOf(t, redis, 'first');
  const { out, done } = await heldAudit(t, redis, { lockTime: 86_400 });
  const stopped = first.stop();
  // It ends its step first.
  gate.release();
  t.is((await stopped).name, 'AbortError');
  workerOf(t, redis, 'second');
  await done;
  sameRun(t, out, local.out);
});

for (const persistent of [true, false]) {
  test(`Redis is killed and restarted, ${persistent ? 'with its data' : 'with all its data lost'}`, async (t) => {
    const redis = await startRedis(t, { persistent });
    const worker = workerOf(t, redis, 'a');
    const { out, notices, done } = await heldAudit(t, redis);
    // One job is in hand, and two wait.
    await redis.kill();
    gate.release();
    await worker.says(/^Lost the connection/);
    await redis.start();
    await done;
    sameRun(t, out, local.out);
    t.regex(notices.join('\n'), /Lost the connection to redis:\/\/127\.0\.0\.1:\d+\. .* is back/s);
  });
}

test('the coordinator is killed and resumed', async (t) => {
  const redis = await startRedis(t);
  const [out, queries] = [scratch(), writeLines(world.queries)];
  const worker = workerOf(t, redis, 'a');
  gate.hold(t);
  const flags = [
    '--queries',
    queries,
    '--index',
    index,
    '--out',
    out,
    '--steps',
    '2',
    '--attack',
    `random,${gate.file}`,
  ];
  const first = startCommand(t, ['audit', ...flags, '--queue', redis.url, '--lock-time', '86400']);
  await Promise.race([gate.reached(), first.code]);
  await until(() => rowsOf(out, 'q2').length >= 2);
  first.child.kill('SIGKILL');
  t.is(await first.code, 'SIGKILL');
  gate.release();
  const { notices } = await runAudit(world, { ...ATTACKS, queue: redis.url, out });
  t.regex(notices.join('\n'), /Resuming: 2 of 5 queries/);
  sameRun(t, out, local.out);
  await worker.says(/made 8 records/);
});

test('a query that has been with four workers when they died fails, and the rest go on', async (t) => {
  const redis = await startRedis(t);
  const client = redis.client();
  const done = runAudit(world, { ...ATTACKS, queue: redis.url });
  await until(async () => (await client.keys('ragproof:*:query-0')).length > 0);
  // This is where BullMQ counts a job's stalls.
  await client.hset((await client.keys('ragproof:*:query-0'))[0], 'stc', 4);
  workerOf(t, redis, 'a');
  const { result } = await done;
  t.like(result.errors, [{ id: 'q0' }]);
  t.regex(result.errors[0].error, /^4 workers died/);
  t.is(result.rows[0].queries, 4);
});
