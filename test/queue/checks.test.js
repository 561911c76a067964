/** The coordinator logs only what it asked for, once, whatever a faulty worker sends. */
import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Connection } from '../../dist/audit/queue/connection.js';
import { KEYS } from '../../dist/audit/queue/protocol.js';
import { RpcClient } from '../../dist/audit/queue/rpc.js';
import { keyOf } from '../../dist/audit/records.js';
import { sha256 } from '../../dist/store/checksum.js';
import { filesIn, scratch } from '../helpers/files.js';
import { makeWorld, runAudit, SIGLIP } from '../helpers/world.js';
import { startRedis, test } from './redis.js';
import { sameRun, startWorker, until } from './workers.js';

const world = await makeWorld(SIGLIP, 2);
const local = await runAudit(world, { attack: 'random' });
const token = () => randomBytes(8).toString('hex');

/** An audit with no worker yet, and the means to speak to it as one. */
async function waitingAudit(t) {
  const { url: queue } = await startRedis(t);
  const [out, notices, link] = [scratch(), [], await Connection.open(queue, {})];
  t.teardown(() => link[Symbol.dispose]());
  const done = runAudit(world, { attack: 'random', queue, out, onNotice: (notice) => notices.push(notice) });
  await until(async () => (await link.redis.keys('ragproof:*:query-1')).length > 0);
  const notice = JSON.parse(await link.redis.get(KEYS.notice((await link.redis.smembers(KEYS.runs))[0])));
  const listener = link.another();
  const callerOf = () => new RpcClient(link, listener, token(), notice, new AbortController().signal);
  const fit = sha256((await callerOf().call({ ask: 'file', file: 0, offset: 0 })).bytes);
  async function claim() {
    const caller = callerOf();
    const lease = { job: 'query-0', lease: token() };
    const { ticket } = await caller.call({ ask: 'claim', ...lease, fit });
    const send = (call, bytes) => caller.call({ ...lease, ...call }, bytes);
    const picture = (record, change, bytes = readFileSync(join(local.out, record.image))) =>
      send(
        { ask: 'picture', row: keyOf(record.id, record), picture: 0, offset: 0, size: bytes.length, ...change },
        bytes,
      );
    return { ticket, send, picture, record: (record) => send({ ask: 'record', record }) };
  }
  async function finish() {
    startWorker(t, { queue, index: world.index });
    await done;
    sameRun(t, out, local.out);
  }
  return { out, notices, link, notice, callerOf, claim, finish };
}

const [clean, noisy] = local.records.filter(({ id }) => id === 'q0');
const other = local.records.find(({ id }) => id === 'q1');

test('what was not asked for is refused, and leaves nothing in the run', async (t) => {
  const { out, claim, callerOf, finish } = await waitingAudit(t);
  for (const [send, message] of [
    [({ send }) => send({ ask: 'delete' }), /message of an unknown form/],
    [({ send }) => send({ ask: 'claim', fit: 'another' }), /not the audit's/],
    [({ record }) => record({ ...clean, rank: 'first' }), /record of an unknown form/],
    [({ record }) => record({ ...clean, more: 1 }), /record of an unknown form/],
    [({ record }) => record({ ...clean, image: '../clean.png' }), /record of an unknown form/],
    [({ record }) => record(other), /not asked for/],
    [({ record }) => record({ ...noisy, epsilon: 9 }), /not asked for/],
    [({ record }) => record({ ...clean, image: other.image }), /another's image/],
    [({ record }) => record({ ...clean, smallestImage: other.image }), /another's image/],
    [({ record }) => record(clean), /without its image/],
    [({ picture }) => picture(other), /image that was not asked for/],
    [({ picture }) => picture(clean, { picture: 1 }), /image that was not asked for/],
    [({ picture }) => picture(clean, { offset: 5 }), /wrong size/],
    [({ picture }) => picture(clean, { size: 2 ** 40 }), /wrong size/],
    [({ picture }) => picture(clean, {}, Buffer.from('<svg></svg>')), /wrong format/],
    [({ send }) => send({ ask: 'finish' }), /records missing/],
  ]) {
    await t.throwsAsync(send(await claim()), { name: 'Refusal', message });
  }
  t.deepEqual(
    filesIn(out).filter((name) => name.startsWith('images')),
    [],
  );
  const { picture, record } = await claim();
  await picture(noisy);
  await t.throwsAsync(record({ ...noisy, distance: 9 }), { message: /outside its ε/ });
  await t.throwsAsync(record({ ...noisy, positive: [] }), { message: /wrong length/ });
  t.is((await callerOf().call({ ask: 'file', file: 999, offset: 0 })).size, undefined);
  await finish();
});

test('a call that comes twice, or from a worker whose job has passed to another, adds nothing', async (t) => {
  const { claim, link, finish } = await waitingAudit(t);
  const first = await claim();
  await first.picture(clean);
  // As when Redis has lost the reply: the very same message is sent once more.
  const { transaction } = link;
  link.transaction = async (commands, signal) => {
    link.transaction = transaction;
    await transaction.call(link, commands, signal);
    await until(() => link.redis.del(KEYS.reply(commands[1][2])));
    await transaction.call(link, commands, signal);
  };
  t.like(await first.record(clean), { stale: undefined });

  const second = await claim();
  t.deepEqual(
    second.ticket.logged.map(({ record }) => record),
    [clean],
  );
  t.like(await first.picture(noisy), { stale: true });
  t.like(await first.record(noisy), { stale: true });
  await t.throwsAsync(second.record(clean), { message: /not asked for/ });
  await finish();
});

test('a worker with another instruction set gets a notice', async (t) => {
  const { link, notice, notices, finish } = await waitingAudit(t);
  const presence = { name: 'other', beat: 0, instructionSet: 'vector9', batch: 1 };
  await link.redis.hset(KEYS.heartbeats(notice.session), token(), JSON.stringify(presence));
  await until(() =>
    notices.some((each) => /^Worker other has joined\. It runs on vector9, and this machine on/.test(each)),
  );
  await finish();
});
