/** Who may not work for a run, and what may not be asked of a queue. */
import { execFileSync } from 'node:child_process';
import { cpSync, existsSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { inspect } from 'node:util';
import plainTest from 'ava';
import { parseQueue } from '../../dist/audit/queue/connection.js';
import { runWorker } from '../../dist/audit/queue/worker.js';
import { filesIn, root, scratch } from '../helpers/files.js';
import { CLIP, copyOf, indexOf, makeWorld, PASSAGES, runAudit, SIGLIP, SMOLVLM, writeLines } from '../helpers/world.js';
import { PASSWORD, startRedis, test } from './redis.js';
import { gatedAttack, startCommand, startWorker, until } from './workers.js';

const world = await makeWorld(SIGLIP, 2);
const { index } = world;

/** The package as it is, under another version. */
function otherRelease(version) {
  const folder = scratch();
  cpSync(join(root, 'dist'), join(folder, 'dist'), { recursive: true, filter: (path) => !path.endsWith('.d.ts') });
  for (const name of ['node_modules', 'prebuilds', 'models']) symlinkSync(join(root, name), join(folder, name));
  const facts = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'));
  writeFileSync(join(folder, 'package.json'), JSON.stringify({ ...facts, version }));
  return join(folder, 'dist', 'cli', 'main.js');
}

test('a worker that differs is refused by name on both sides, and one that fits does the work', async (t) => {
  const { url: queue } = await startRedis(t);
  const [{ file }, edited] = [gatedAttack(), gatedAttack().file];
  writeFileSync(edited, `${readFileSync(edited)}\n// Edited.`);
  const otherGenerator = copyOf(SMOLVLM);
  const weights = join(otherGenerator, 'model.safetensors');
  const bytes = readFileSync(weights);
  writeFileSync(weights, bytes.fill(0, bytes.length - 4));
  const fitting = { queue, index, attack: file, generator: SMOLVLM, surrogate: CLIP };
  const misfits = [
    [
      { index: await indexOf(PASSAGES, { retriever: CLIP }) },
      /--retriever is model \w+ there, and model \w+ in the audit/,
    ],
    [{ index: await indexOf(PASSAGES.slice(1)) }, /the corpus is .* there, .* --index/],
    [{ attack: undefined }, /lacks the audit's attack gated\. .*--attack/],
    [{ attack: edited }, /gated.* there, .* --attack/],
    [{ generator: undefined }, /lacks the audit's generator, tiny-smolvlm .*--generator/],
    [{ generator: otherGenerator }, /--generator is \S+copy \(\w+\) there, and tiny-smolvlm/],
    [{ surrogate: SIGLIP }, /lacks the audit's surrogate tiny-clip/],
  ];
  const notices = [];
  const options = { attack: file, steps: 1, generator: SMOLVLM, maxTokens: 1, surrogate: CLIP, lockTime: 2 };
  const done = runAudit(world, { ...options, queue, onNotice: (notice) => notices.push(notice) });
  const toldOf = async (name) => {
    const find = () => notices.find((notice) => notice.startsWith(`Worker ${name} is refused: `));
    await Promise.race([until(find), done]);
    return find();
  };
  const old = startCommand(t, ['worker', '--queue', queue, '--index', index, '--name', 'old'], {
    main: otherRelease('0.0.1'),
  });
  const refused = misfits.map(async ([change, reason], place) => {
    const worker = startWorker(t, { ...fitting, ...change, name: `w${place}` });
    t.regex(await toldOf(`w${place}`), reason);
    await worker.says(/is refused/);
    t.regex(worker.notices.at(-1), reason);
  });
  await Promise.all(refused);
  t.regex(await toldOf('old'), /it runs ragproof 0\.0\.1, and the audit \d/);
  await old.says(/Worker old is refused by the run .*: it runs ragproof 0\.0\.1/);
  old.child.kill('SIGINT');
  t.deepEqual([await old.code, readdirSync(old.temporary)], [130, []]);
  await until(() => notices.some((notice) => notice.startsWith('No worker serves')));

  startWorker(t, { ...fitting, name: 'right' });
  const { result } = await done;
  t.like(result, { errors: undefined, rows: [{ queries: 2 }, { queries: 2 }] });
  t.is(notices.filter((notice) => /is refused/.test(notice)).length, misfits.length + 1);
});

test('over TLS and from the command line, no password shows', async (t) => {
  const [cert, key] = ['cert.pem', 'key.pem'].map((name) => join(scratch(), name));
  const subject = ['-subj', '/CN=test', '-addext', 'subjectAltName=IP:127.0.0.1'];
  const curve = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:prime256v1'];
  execFileSync('openssl', ['req', '-x509', '-nodes', ...curve, ...subject, '-out', cert, '-keyout', key], {
    stdio: 'ignore',
  });
  const { url } = await startRedis(t, { tls: { cert, key } });
  await t.throwsAsync(runWorker({ queue: url, index }), {
    name: 'EnvironmentError',
    message: /self.signed certificate/,
  });

  const [out, env] = [scratch(), { NODE_EXTRA_CA_CERTS: cert, RAGPROOF_QUEUE: url, RAGPROOF_DEBUG: '1' }];
  const flags = ['--queries', writeLines(world.queries), '--index', index, '--out', out, '--attack', 'random'];
  const audit = startCommand(t, ['audit', ...flags, '--json', '--lock-time', '1', '--queue'], { env });
  await audit.says(/No worker serves/);
  const worker = startCommand(t, ['worker', '--index', index, '--idle-exit', '0', '--json'], { env });
  t.deepEqual([await audit.code, await worker.code], [0, 0], audit.output + worker.output);
  t.regex(worker.output, /{"runs":1,"records":4,"refusals":\[\]}/);
  const everything = [audit.output, worker.output, ...filesIn(out).map((name) => readFileSync(join(out, name)))].join();
  for (const secret of [PASSWORD, encodeURIComponent(PASSWORD)]) t.false(everything.includes(secret));
});

test('a wrong password, database or port is found before any work, and shows no password', async (t) => {
  const redis = await startRedis(t);
  const out = join(scratch(), 'run');
  async function refuses(queue, name, message) {
    const error = await t.throwsAsync(runAudit(world, { queue, out }), { name, message });
    t.notRegex(inspect(error, { depth: 9 }), /w0rd/);
  }
  await refuses(redis.url.replace('qu3ue', 'other'), 'InputError', /^redis:\/\/127\.0\.0\.1:\d+: .*WRONGPASS/);
  await refuses(redis.url.replace(/:qu3ue.*@/, ''), 'InputError', /NOAUTH/);
  await refuses(`${redis.url}/99`, 'InputError', /DB index/);
  await redis.kill();
  await refuses(redis.url, 'EnvironmentError', /ECONNREFUSED/);
  t.false(existsSync(out));
});

plainTest('a URL is read whole or refused, and is never quoted', (t) => {
  const address = parseQueue(' rediss://me:s%40cret-word@[::1]/2 ');
  t.like(address, { name: 'rediss://[::1]:6379/2', host: '::1', port: 6379, db: 2, tls: true });
  t.deepEqual(address.login(), { username: 'me', password: 's@cret-word' });
  t.notRegex(inspect(address) + address.hide('it was s@cret-word'), /cret/);
  t.deepEqual(parseQueue('redis://cret@127.0.0.1').login(), { password: 'cret' });
  const faulty = ['me:cret@h', 'http://:cret@h', 'redis://:cret', 'redis://me:12/cret@h', 'redis://me:12#cret@h'];
  for (const url of [...faulty, 'redis://h?password=cret', 'redis://', '', 7]) {
    t.notRegex(t.throws(() => parseQueue(url), { name: 'InputError' }).message, /cret/);
  }
});

test('what workers cannot do is refused with a remedy', async (t) => {
  const { url: queue } = await startRedis(t);
  for (const [options, message] of [
    [{ target: () => ({ ids: [] }) }, /Leave out --queue, or --target/],
    [{ threat: 'catalogue' }, /Leave out --queue/],
    [{ batch: 2 }, /Give --batch to "ragproof worker"/],
    [{ lockTime: 0 }, /for lockTime/],
    [{ queue: undefined, lockTime: 5 }, /Name a --queue/],
  ]) {
    await t.throwsAsync(runAudit(world, { queue, ...options }), { name: 'InputError', message });
  }
  for (const [options, message] of [
    [{ index: scratch() }, /no index found/],
    [{ retriever: CLIP }, /the index was made with/],
    [{ attack: 'files:altered' }, /cannot score files:/],
    [{ idleExit: -1 }, /for idleExit/],
    [{ batch: 0 }, /for batch/],
  ]) {
    await t.throwsAsync(runWorker({ queue, index, ...options }), { name: 'InputError', message });
  }
  t.deepEqual(await runWorker({ queue, index, idleExit: 0 }), { runs: 0, records: 0, refusals: [] });
});
