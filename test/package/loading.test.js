import { spawnSync } from 'node:child_process';
import { cpSync, mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { PLATFORM, wayOut } from '../../dist/native/platform.js';
import { fixture, root, scratch } from '../helpers/files.js';

const TARBALL = {
  platform: 'linux-x64',
  libc: { family: 'glibc', version: '2.31' },
  folder: '/app/ragproof',
  prebuilds: ['darwin-arm64', 'linux-x64'],
  sources: false,
};

const CASES = {
  'an Intel Mac': [{ platform: 'darwin-x64', libc: null }, /no build for it\. On Apple silicon.* Linux container/],
  'another processor, even in a clone': [{ platform: 'linux-s390x', sources: true }, /no build for it\. Use Linux/],
  'musl, even in a clone': [{ libc: { family: 'musl', version: '1.2.5' }, sources: true }, /has musl.*bookworm-slim/],
  'a glibc too old for any build': [{ libc: { family: 'glibc', version: '2.9' } }, /glibc 2\.9, .* needs 2\.28\. Use/],
  'a clone': [{ sources: true, prebuilds: [] }, /^Run "npm run build" in \/app\/ragproof/],
  "other platforms' tarball": [{ platform: 'win32-x64', libc: null }, /only for darwin-arm64, linux-x64\..*git URL/],
  'an older glibc': [{}, /newer C and C\+\+ libraries.*git URL/, "libc.so.6: version `GLIBC_2.34' not found"],
  'an older libstdc++': [{}, /newer C and C\+\+ libraries/, "libstdc++.so.6: version `GLIBCXX_3.4.30' not found"],
  'a damaged file': [{}, /^Install ragproof again/, 'invalid ELF header'],
};

for (const [title, [facts, expected, fault = '']] of Object.entries(CASES)) {
  test(`the way out for ${title}`, (t) => t.regex(wayOut(fault, { ...TARBALL, ...facts }), expected));
}

test('with no binary, or half of them, a command and the doctor say what to do', (t) => {
  const folder = scratch();
  for (const name of ['dist', 'package.json']) cpSync(join(root, name), join(folder, name), { recursive: true });
  for (const name of ['node_modules', 'models']) symlinkSync(join(root, name), join(folder, name), 'junction');
  mkdirSync(join(folder, 'prebuilds', 'other-x64'), { recursive: true });
  writeFileSync(join(folder, 'prebuilds', 'other-x64', 'ragproof.node'), '');
  const ragproof = (...args) =>
    spawnSync(process.execPath, [join(folder, 'dist', 'cli', 'main.js'), ...args], {
      env: { HF_HOME: scratch() },
      encoding: 'utf8',
    });

  const embedded = ragproof('embed', '--retriever', fixture('models', 'tiny-clip'), '--text', 'a cat');
  t.is(embedded.status, 3);
  t.regex(embedded.stderr, /^ragproof: Cannot load the native addon .*binaries only for other-x64\..*git URL.*\n$/);
  const examined = ragproof('doctor');
  t.is(examined.status, 3);
  t.regex(examined.stdout, /^instruction set +unknown.*^cache +.*writable.*only\sfor\sother-x64/ms);

  const addon = join('prebuilds', PLATFORM, 'ragproof.node');
  cpSync(join(root, addon), join(folder, addon));
  const { problems } = JSON.parse(ragproof('doctor', '--json').stdout);
  t.regex(problems.join('\n'), /^Cannot load ONNX Runtime .*keep all of its prebuilds.*$/);
});
