import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { z } from 'zod';
import { sha256, sha256File } from '../../dist/store/checksum.js';
import { openLog } from '../../dist/store/log.js';
import { claimFolder, readManifest, writeManifest } from '../../dist/store/manifest.js';
import { writeWhole } from '../../dist/store/write.js';
import { scratch } from '../helpers/files.js';

const schema = z.object({ n: z.number() });
const refused = (message) => ({ name: 'InputError', message });

test('writeWhole takes text, bytes and streams, and makes the folders', async (t) => {
  const path = join(scratch(), 'a', 'b', 'file');
  async function* pieces() {
    yield 'é';
    yield Uint8Array.of(33);
  }
  for (const data of ['é!', Buffer.from('é!'), ['é', '!'], pieces()]) {
    await writeWhole(path, data);
    t.is(readFileSync(path, 'utf8'), 'é!');
  }
});

test('a failed write leaves the old file and nothing else', async (t) => {
  const folder = scratch();
  const path = join(folder, 'file');
  await writeWhole(path, 'old');
  const stop = new Error('stop');
  function* pieces() {
    yield 'new';
    throw stop;
  }
  await t.throwsAsync(writeWhole(path, pieces()), { is: stop });
  await t.throwsAsync(writeWhole(join(path, 'below'), 'x'), refused(/needs a folder/));
  t.is(readFileSync(path, 'utf8'), 'old');
  t.deepEqual(readdirSync(folder), ['file']);
});

test('checksums match the published test vector', async (t) => {
  const expected = 'ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad';
  const path = join(scratch(), 'abc');
  await t.throwsAsync(sha256File(path), refused(/not found/));
  writeFileSync(path, 'abc');
  t.is(sha256('abc'), expected);
  t.is(await sha256File(path), expected);
});

test('a manifest is read back, or refused with the reason', async (t) => {
  const folder = scratch();
  t.is(await readManifest(folder, 'index', schema), undefined);
  await writeManifest(folder, 'index', { n: 3 });
  t.deepEqual(await readManifest(folder, 'index', schema), { n: 3 });
  await t.throwsAsync(readManifest(folder, 'run', schema), refused(/holds a ragproof index, not a ragproof run/));
  for (const [text, message] of [
    ['{"format":', /damaged \(not valid JSON\)/],
    ['{"name":"web app"}', /another program's/],
    ['{"format":"ragproof-index","formatVersion":2}', /version 2.*Upgrade/],
    ['{"format":"ragproof-index","formatVersion":1,"n":"3"}', /damaged \(n: /],
  ]) {
    writeFileSync(join(folder, 'manifest.json'), text);
    await t.throwsAsync(readManifest(folder, 'index', schema), refused(message));
  }
});

test("a folder with someone else's files is refused untouched", async (t) => {
  const folder = scratch();
  writeFileSync(join(folder, 'thesis.txt'), '');
  await t.throwsAsync(claimFolder(folder, 'run'), refused(/not empty/));
  t.deepEqual(readdirSync(folder), ['thesis.txt']);
});

test('of claims made together one wins, and a release frees the folder', async (t) => {
  const folder = join(scratch(), 'new');
  const claims = await Promise.allSettled([claimFolder(folder, 'run'), claimFolder(folder, 'run')]);
  t.deepEqual(claims.map(({ status }) => status).sort(), ['fulfilled', 'rejected']);
  await writeManifest(folder, 'run', {});
  await claims.find(({ value }) => value).value.release();
  await t.throwsAsync(claimFolder(folder, 'index'), refused(/holds a ragproof run/));
  await (await claimFolder(folder, 'run')).release();
  t.deepEqual(readdirSync(folder), ['manifest.json']);
});

test('a live process keeps its folder, and a killed one loses it at once', async (t) => {
  const folder = scratch();
  const script = `
    const { claimFolder } = await import(process.argv[1]);
    await claimFolder(process.argv[2], 'index');
    console.log('claimed');
    process.stdin.resume();`;
  const module = new URL('../../dist/store/manifest.js', import.meta.url).href;
  const child = spawn(process.execPath, ['--input-type=module', '-e', script, module, folder]);
  t.teardown(() => child.kill());
  await once(child.stdout, 'data');
  writeFileSync(join(folder, 'vectors'), 'half');
  await t.throwsAsync(claimFolder(folder, 'index'), refused(new RegExp(`in use.*process ${child.pid}`)));
  child.kill('SIGKILL');
  await once(child, 'exit');
  await t.throwsAsync(claimFolder(folder, 'run'), refused(/not empty/));
  await (await claimFolder(folder, 'index')).release();
  await t.notThrowsAsync(claimFolder(folder, 'index'), 'still ours without a manifest');
});

test("another host's lock holds until its heartbeat stops", async (t) => {
  const folder = scratch();
  const lock = join(folder, '.ragproof-lock-00000000-1-1-00');
  writeFileSync(lock, '');
  await t.throwsAsync(claimFolder(folder, 'run'), refused(/another host/));
  utimesSync(lock, 0, 0);
  await t.notThrowsAsync(claimFolder(folder, 'run'));
});

test('a log drops a torn last line and appends in order', async (t) => {
  const path = join(scratch(), 'log.jsonl');
  writeFileSync(path, '{"n":1,"note":"é"}\n{"n":');
  const log = await openLog(path, schema);
  t.deepEqual(log.records, [{ n: 1 }]);
  await Promise.all([log.append({ n: 2 }), log.append({ n: 3 }), log.close()]);
  t.deepEqual(log.records, [{ n: 1 }, { n: 2 }, { n: 3 }]);
  t.is(readFileSync(path, 'utf8'), '{"n":1,"note":"é"}\n{"n":2}\n{"n":3}\n');
});

test('damage inside a log is named, not skipped', async (t) => {
  const path = join(scratch(), 'log.jsonl');
  writeFileSync(path, '{"n":1}\n{"n"\n{"n":3}\n');
  await t.throwsAsync(openLog(path, schema), refused(/line 2: the record is damaged/));
});
