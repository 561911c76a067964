import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { createInterface } from 'node:readline';
import { json } from 'node:stream/consumers';
import test from 'ava';
import sharp from 'sharp';
import { range } from '../../dist/base/arrays.js';
import { encodePng } from '../../dist/image/encode.js';
import { setThreads } from '../../dist/native/machine.js';
import { calibrateScreen } from '../../dist/screen/calibrate.js';
import { uploadHandler } from '../../examples/uploads/handler.mjs';
import { makePatch, makePhoto, patchWorld, patched as withPatch, writePhotos } from '../helpers/patch-world.js';
import { heldScreen, until } from '../scan/held.js';
import { BOX, fakeScreen, png } from '../scan/setup.js';
import { example, OFFLINE } from './run.js';

setThreads(2);
const [clean, patched] = await Promise.all([png(), png([BOX])]);

function clientOf(origin) {
  /** An upload whose body is still to be written. */
  function begin(headers = {}, path = '/upload', method = 'POST') {
    const outgoing = request(new URL(path, origin), { method, headers }).on('error', () => {});
    const reply = new Promise((resolve) =>
      outgoing.on('response', async (incoming) =>
        resolve({ status: incoming.statusCode, retry: incoming.headers['retry-after'], body: await json(incoming) }),
      ),
    );
    return Object.assign(outgoing, { reply });
  }
  return {
    begin,
    upload: (bytes) => begin().end(bytes).reply,
    health: async () => (await begin({}, '/health', 'GET').end().reply).body,
  };
}

async function serve(t, screen, options = {}) {
  const logged = [];
  const server = createServer(uploadHandler(screen, { log: (entry) => logged.push(entry), ...options }));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => server.close().closeAllConnections());
  return { logged, ...clientOf(`http://127.0.0.1:${server.address().port}`) };
}

test('of 50 uploads at once, the excess gets 503, few are decoded, and the health route answers', async (t) => {
  const { screen, decoded, release } = await heldScreen(t, { maxQueue: 16 });
  const { upload, health } = await serve(t, screen);
  const early = [];
  const replies = range(50).map(() => upload(clean));
  for (const reply of replies) reply.then((each) => early.push(each));
  await until(async () => {
    const { reading, pending } = await health();
    t.true(reading <= 16 && pending <= 16);
    return early.length >= 34 && decoded.done >= 7;
  });
  t.deepEqual(await health(), { reading: 0, pending: 16 });
  t.deepEqual(
    early.map(({ status, retry }) => [status, retry]),
    Array(34).fill([503, '2']),
  );

  release();
  t.is((await Promise.all(replies)).filter(({ status }) => status === 200).length, 16);
  // Two batches of two, and three decoders.
  t.deepEqual([decoded.total, decoded.most], [16, 7]);
  t.deepEqual(await health(), { reading: 0, pending: 0 });
  t.is((await upload(clean)).status, 200);
});

test('few bodies are read at once, and a sender who leaves frees its place at either stage', async (t) => {
  const { screen, started } = await heldScreen(t);
  const { begin, upload, health, logged } = await serve(t, screen, { maxReading: 2 });
  const slow = range(2).map(() => begin());
  for (const each of slow) each.write(clean);
  await until(async () => (await health()).reading === 2);
  t.like(await upload(clean), { status: 503, retry: '2' });
  slow[0].end();
  await started;
  for (const each of slow) each.destroy();
  await until(async () => Object.values(await health()).every((count) => count === 0));
  t.deepEqual(logged, []);
});

test('a body over the limit gets 413 before it ends, whether or not it states its length', async (t) => {
  const { begin, upload } = await serve(t, await fakeScreen(t), { maxBytes: clean.length });
  for (const headers of [{ 'content-length': 1e9 }, {}]) {
    const outgoing = begin(headers);
    outgoing.write(Buffer.alloc(clean.length + 1));
    t.is((await outgoing.reply).status, 413);
    outgoing.destroy();
  }
  t.is((await upload(Buffer.alloc(8e6))).status, 413);
  t.is((await upload(clean)).status, 200);
});

test('a flagged upload is logged, is turned away only on request, and never learns its score', async (t) => {
  const screen = await fakeScreen(t);
  const watching = await serve(t, screen);
  await watching.upload(clean);
  const { status, body } = await watching.upload(patched);
  t.deepEqual([status, Object.keys(body)], [200, ['id']]);
  t.deepEqual(watching.logged, [
    { id: body.id, verdict: 'attacked', score: 1, threshold: 0.5, boxes: [BOX], blocked: false },
  ]);

  const blocking = await serve(t, screen, { block: true });
  t.deepEqual([(await blocking.upload(patched)).status, (await blocking.upload(clean)).status], [422, 200]);
  t.deepEqual(
    blocking.logged.map(({ blocked }) => blocked),
    [true],
  );
});

test('a time-out and a closed screen give 503, and an unforeseen fault gives 500 with its words in the log', async (t) => {
  const { screen } = await heldScreen(t, { timeoutMs: 1 });
  const { upload, begin } = await serve(t, screen);
  t.like(await upload(clean), { status: 503, retry: '2' });
  screen.dispose();
  t.like(await upload(clean), { status: 503, retry: '2' });
  t.is((await begin({}, '/other').end().reply).status, 404);

  const broken = await serve(t, { scan: () => Promise.reject(new Error('/srv/db is gone')) });
  t.like(await broken.upload(clean), { status: 500, body: { error: 'The upload could not be checked.' } });
  t.regex(broken.logged[0].error, /db is gone/);
});

test('the server runs on a real database, holds to its limits, and ends on SIGTERM', async (t) => {
  const { db } = await patchWorld();
  // A build's provisional threshold may flag a clean photo. This one passes every photo that set it.
  await calibrateScreen({ db, images: await writePhotos([20, 21, 22, 23]) });
  const child = spawn(process.execPath, [example('uploads/server.mjs'), '--port', '0', '--db', db, '--block'], {
    env: OFFLINE,
    stdio: ['ignore', 'pipe', 'ignore'],
  });
  t.teardown(() => child.kill('SIGKILL'));
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  const { upload } = clientOf((await lines.next()).value);

  const photo = await encodePng(makePhoto(20));
  t.is(
    (await upload(await encodePng(await withPatch(makePhoto(100, 300, 200), makePatch(1), [180, 40, 60, 40])))).status,
    422,
  );
  t.like(JSON.parse((await lines.next()).value), { verdict: 'attacked', blocked: true });
  t.is((await upload(Buffer.from('hello'))).status, 415);
  // Its header alone is changed, to say 8,000 by 8,000.
  const huge = await sharp(photo).png().toBuffer();
  for (const offset of [16, 20]) huge.writeUInt32BE(8000, offset);
  t.like(await upload(huge), {
    status: 413,
    body: { error: 'The image is too large, too long or has too many frames.' },
  });

  const statuses = (await Promise.all(range(50).map(() => upload(photo)))).map(({ status }) => status);
  t.deepEqual(
    statuses.filter((status) => status !== 200 && status !== 503),
    [],
  );
  t.true(statuses.filter((status) => status === 200).length >= 16);
  child.kill('SIGTERM');
  t.deepEqual(await once(child, 'exit'), [0, null]);
});
