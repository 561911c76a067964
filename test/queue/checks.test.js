/** The coordinator logs only what it asked for, once, whatever a faulty worker sends. */
import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Queue, Worker } from 'bullmq';
import { Connection } from '../../dist/audit/queue/connection.js';
import { KEYS, PREFIX } from '../../dist/audit/queue/protocol.js';
import { RpcClient } from '../../dist/audit/queue/rpc.js';
import { keyOf } from '../../dist/audit/records.js';
import { sha256 } from '../../dist/store/checksum.js';
import { filesIn, scratch } from '../helpers/files.js';
import { makeWorld, readLines, runAudit, SIGLIP } from '../helpers/world.js';
import { startRedis, test } from './redis.js';
import { sameRun, startWorker, until } from './workers.js';

const world = await makeWorld(SIGLIP, 2);
const local = await runAudit(world, { attack: 'random' });
const token = () => randomBytes(8).toString('hex');

/** An audit with no worker yet, and the means to speak to it as one. */
async function waitingAudit(t) {
  const { url: queue } = await startRedis(t);
  const [out, notices, connection] = [scratch(), [], await Connection.open(queue, {})];
  const { redis } = connection;
  const done = runAudit(world, { attack: 'random', queue, out, onNotice: (notice) => notices.push(notice) });
  await until(async () => (await redis.keys('ragproof:*:query-1')).length > 0);
  const [run] = await redis.smembers(KEYS.runs);
  const notice = JSON.parse(await redis.get(KEYS.notice(run)));
  const options = { connection: redis, prefix: PREFIX };
  const [jobs, consumer] = [new Queue(run, options), new Worker(run, null, options)];
  t.teardown(async () => {
    await Promise.all([jobs.close(), consumer.close(true)]);
    connection[Symbol.dispose]();
  });
  const listener = connection.another();
  const clientOf = (id = token()) => new RpcClient(connection, listener, id, notice, new AbortController().signal);
  const digest = sha256((await clientOf().call({ ask: 'file', file: 0, offset: 0 })).bytes);

  const locks = new Map();
  async function lock(id) {
    while (!locks.has(id)) {
      const key = token();
      const job = await consumer.getNextJob(key, { block: false });
      if (job) locks.set(job.id, { job, key });
    }
    return locks.get(id);
  }
  async function handBack(id) {
    const held = locks.get(id);
    locks.delete(id);
    await held?.job.moveToWait(held.key);
  }

  /** A new worker takes the first query's job from the one before. `change` alters what it says of its attempt. */
  async function take(change) {
    await handBack('query-0');
    const { job, key } = await lock('query-0');
    const worker = token();
    const [rpc, attempt] = [clientOf(worker), { token: key, left: job.data.left, digest, ...change }];
    const upload = { ask: 'upload', job: job.id, attempt, image: 0, offset: 0 };
    const report = (records) => ({ worker, attempt, records });
    return {
      ticket: job.data,
      call: (call) => rpc.call(call),
      image: (record, other, bytes = readFileSync(join(local.out, record.image))) =>
        rpc.call({ ...upload, row: keyOf(record.id, record), size: bytes.length, ...other }, bytes),
      progress: (...records) => job.updateProgress(report(records)),
      complete(records) {
        locks.delete(job.id);
        return job.moveToCompleted(report(records), key, false);
      },
      /** Rejects once the coordinator has refused this worker, since it then answers every call so. */
      refusal: () => until(() => rpc.call({ ask: 'entry', id: 'none' }).then(() => false)),
    };
  }
  async function finish() {
    for (const id of locks.keys()) await handBack(id);
    startWorker(t, { queue, index: world.index });
    await done;
    sameRun(t, out, local.out);
  }
  return { queue, out, notices, connection, notice, jobs, clientOf, take, finish };
}

const [clean, noisy] = local.records.filter(({ id }) => id === 'q0');
const other = local.records.find(({ id }) => id === 'q1');

test('what was not asked for is refused, and leaves nothing in the run', async (t) => {
  const { out, take, clientOf, finish } = await waitingAudit(t);
  async function refuses(send, message, change) {
    const worker = await take(change);
    await t.throwsAsync(send(worker).then(worker.refusal), { name: 'Refusal', message });
  }
  const faulty = [
    [{ ...clean, rank: 'first' }, /record of an unknown form/],
    [{ ...clean, more: 1 }, /record of an unknown form/],
    [{ ...clean, image: '../clean.png' }, /record of an unknown form/],
    [other, /not asked for/],
    [{ ...noisy, epsilon: 9 }, /not asked for/],
    [{ ...clean, image: other.image }, /another's image/],
    [{ ...clean, smallestImage: other.image }, /another's image/],
    [{ ...clean, marginImage: other.image }, /another's image/],
    [clean, /without its image/],
  ];
  for (const [record, message] of faulty) {
    await refuses(({ progress }) => progress(record), message);
    await refuses(({ complete }) => complete([record]), message);
  }
  for (const [send, message, change] of [
    [({ call }) => call({ ask: 'delete' }), /message of an unknown form/],
    [({ complete }) => complete('all'), /message of an unknown form/],
    [({ image }) => image(clean), /not the audit's/, { digest: 'another' }],
    [({ progress }) => progress(clean), /not the audit's/, { digest: 'another' }],
    [({ image }) => image(other), /image that was not asked for/],
    [({ image }) => image(clean, { image: 1 }), /image that was not asked for/],
    [({ image }) => image(clean, { offset: 5 }), /wrong size/],
    [({ image }) => image(clean, { size: 2 ** 40 }), /wrong size/],
    [({ image }) => image(clean, {}, Buffer.from('<svg></svg>')), /wrong format/],
    [({ complete }) => complete([]), /records missing/],
  ]) {
    await refuses(send, message, change);
  }
  t.deepEqual(
    filesIn(out).filter((name) => name.startsWith('images')),
    [],
  );
  const withImage = (record) => (worker) => worker.image(noisy).then(() => worker.progress(record));
  await refuses(withImage({ ...noisy, distance: 9 }), /outside its ε/);
  await refuses(withImage({ ...noisy, positive: [] }), /wrong length/);
  t.is((await clientOf().call({ ask: 'file', file: 999, offset: 0 })).size, undefined);
  await finish();
});

test('a call or a report that comes twice, or from a worker whose job has passed to another, adds nothing', async (t) => {
  const { out, take, connection, jobs, finish } = await waitingAudit(t);
  const first = await take();
  const bytes = readFileSync(join(local.out, clean.image));
  // As when Redis has lost the reply: the very same message is sent once more.
  const { transaction } = connection;
  connection.transaction = async (commands, signal) => {
    connection.transaction = transaction;
    await transaction.call(connection, commands, signal);
    await until(() => connection.redis.del(KEYS.reply(commands[1][2])));
    await transaction.call(connection, commands, signal);
  };
  t.like(await first.image(clean, { size: bytes.length }, bytes.subarray(0, 100)), { stale: undefined });
  t.like(await first.image(clean, { size: bytes.length, offset: 100 }, bytes.subarray(100)), { stale: undefined });
  await first.progress(clean);
  await first.progress(clean);
  await until(async () => (await jobs.getJob('query-0')).data.left === 1);

  // This one took its ticket just before the record was logged. Its result is dropped, and the job is posted again.
  const late = await take({ left: 2 });
  t.like(await late.image(clean), { stale: true });
  await late.complete([clean, noisy]);

  const second = await take();
  t.deepEqual(
    second.ticket.logged.map(({ record }) => record),
    [clean],
  );
  t.like(await second.image(noisy), { stale: undefined });
  t.like(await first.image(noisy), { stale: true });
  await first.progress(clean, noisy);
  await second.progress(clean);
  await t.throwsAsync(second.refusal(), { message: /not asked for/ });
  t.deepEqual(readLines(join(out, 'records.jsonl')), [clean]);

  // Its ticket is up to date, but it has lost the lock.
  const silent = await take();
  await take();
  t.like(await silent.image(noisy), { stale: true });
  await finish();
});

test('a worker whose result is refused learns why, and its job goes to another', async (t) => {
  const { queue, notices, jobs, finish } = await waitingAudit(t);
  const job = await jobs.getJob('query-0');
  await job.updateData({ ...job.data, logged: [{ record: clean }, { record: noisy }] });
  const worker = startWorker(t, { queue, index: world.index, name: 'hasty' });
  await worker.says(/is refused by the run .*: it ended a job with records missing/);
  await until(() => notices.includes('Worker hasty is refused: it ended a job with records missing.'));
  await finish();
});

test('a worker with another instruction set gets a notice', async (t) => {
  const { connection, notice, notices, finish } = await waitingAudit(t);
  const heartbeat = { name: 'other', beat: 0, instructionSet: 'vector9', batch: 1 };
  await connection.redis.hset(KEYS.heartbeats(notice.session), token(), JSON.stringify(heartbeat));
  await until(() =>
    notices.some((each) => /^Worker other has joined\. It runs on vector9, and this machine on/.test(each)),
  );
  await finish();
});
