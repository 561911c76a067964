// The package as a user gets it from a tarball. .ci/run runs this after a build, on Linux, with DINOv2 cached.
import assert from 'node:assert/strict';
import {
  copyFileSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import test from 'node:test';
import { fixture, root, scratch } from '../helpers/files.js';
import {
  attempt,
  builtCopy,
  checkCommands,
  PHOTO,
  pack,
  projectWith,
  ragproof,
  run,
  SIGLIP,
  snapshot,
  WITH_TOOLS,
} from './project.js';

const PLATFORM = `${process.platform}-${process.arch}`;

const checkout = builtCopy(snapshot());
// As the workflow leaves it, with one small file for the binaries.
const other = join(checkout, 'prebuilds', 'darwin-arm64');
mkdirSync(other);
writeFileSync(join(other, 'ragproof.node'), 'from another machine');
copyFileSync(join(checkout, 'prebuilds', PLATFORM, 'build.json'), join(other, 'build.json'));

const { tarball, files } = pack(checkout);
const project = projectWith([tarball, '--ignore-scripts']);

function bytesIn(folder) {
  const found = readdirSync(folder, { recursive: true }).map((name) => statSync(join(folder, name)));
  return found.reduce((sum, each) => sum + (each.isFile() ? each.size : 0), 0);
}

test("the tarball holds every platform's binaries, and the licences that its notice names", () => {
  assert.ok(files.includes('prebuilds/darwin-arm64/ragproof.node'));
  const notice = readFileSync(join(project, 'node_modules', 'ragproof', 'THIRD-PARTY.md'), 'utf8');
  const named = new Set(notice.match(/(LICENSE|NOTICES)\.[\w-]+/g));
  const expected = [...named, 'build.json', 'libragproofort.so.1', 'ragproof.node'];
  if (existsSync(join(root, 'prebuilds', PLATFORM, 'libragproofcuda.so'))) expected.push('libragproofcuda.so');
  assert.deepEqual(
    files.filter((file) => file.startsWith(`prebuilds/${PLATFORM}/`)).sort(),
    expected.map((name) => `prebuilds/${PLATFORM}/${name}`).sort(),
  );
});

test("another platform's binaries from other sources are neither packed nor removed", (t) => {
  t.after(() => rmSync(other, { recursive: true }));
  writeFileSync(join(other, 'build.json'), '{}');
  const { status, stderr } = attempt(checkout, ['npm', 'pack', '--dry-run']);
  assert.notEqual(status, 0);
  assert.match(stderr, /holds darwin-arm64 from other sources/);
  assert.ok(existsSync(join(other, 'ragproof.node')));
});

test('a change to the C++ calls for the compiler again', () => {
  writeFileSync(join(checkout, 'cpp', 'base', 'added.h'), '');
  assert.match(attempt(checkout, ['npm', 'pack', '--dry-run']).stderr, /cannot build the native addon/);
});

test('from the tarball, with no compiler and no scripts, the commands run', () => {
  checkCommands(project, fixture('models', 'tiny-smolvlm'));
  assert.deepEqual(ragproof(project, 'doctor').problems, []);
  const { peerDependencies } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'));
  for (const peer of Object.keys(peerDependencies)) assert.ok(!existsSync(join(project, 'node_modules', peer)), peer);
});

test('require and import give one copy, in the main thread and in workers', () => {
  assert.equal(JSON.parse(run(project, ['node', 'both.cjs', SIGLIP, PHOTO])).verdict, 'clean');
});

test('both have types, under each way of resolving them', () => {
  for (const name of ['typed.cts', 'typed.mts']) copyFileSync(join(project, 'typed.ts'), join(project, name));
  // Only Node's types are lent, so a declaration that needs a development package fails.
  const options = ['--noEmit', '--strict', '--target', 'es2022', '--types', 'node'];
  const tsc = [join(root, 'node_modules', '.bin', 'tsc'), ...options];
  const typeRoots = scratch();
  run(typeRoots, ['ln', '-s', join(root, 'node_modules', '@types', 'node')], WITH_TOOLS);
  for (const [module, resolution] of [
    ['node16', 'node16'],
    ['nodenext', 'nodenext'],
    ['preserve', 'bundler'],
  ]) {
    const settings = ['--typeRoots', typeRoots, '--module', module, '--moduleResolution', resolution];
    run(project, [...tsc, ...settings, 'typed.cts', 'typed.mts']);
  }
});

test('a prepared screen is under 250 MB with the package, and neither writes nor opens a socket', (t) => {
  const { bytes } = ragproof(project, 'prepare', '--out', 'screen');
  const installed = bytesIn(join(project, 'node_modules'));
  t.diagnostic(`${Math.round(bytes / 1e6)} MB prepared, and ${Math.round(installed / 1e6)} MB installed`);
  assert.ok(bytes + installed < 250e6);

  // The system calls, so that native code is seen too, and so is a write whose failure would be ignored.
  const log = join(scratch(), 'calls');
  const traced = ['strace', '-f', '-qq', '-o', log, '-e', 'trace=%file,socket,connect', 'env', '-i', process.execPath];
  const scan = [join('node_modules', 'ragproof', 'dist', 'cli', 'main.js'), 'scan', PHOTO, '--db', 'screen', '--json'];
  assert.deepEqual(JSON.parse(run(project, [...traced, ...scan], WITH_TOOLS)), ragproof(project, 'scan', PHOTO));
  const calls = readFileSync(log, 'utf8').split('\n');
  assert.ok(calls.some((call) => /screen\/encoder-\w+\/model\.safetensors/.test(call)));
  const forbidden =
    /O_(WRONLY|RDWR|CREAT)|\b(socket|connect|creat|(mkdir|rename|unlink|symlink|link)(at2?)?)\(|\/\.cache\//;
  assert.deepEqual(
    calls.filter((call) => forbidden.test(call)),
    [],
  );
});
