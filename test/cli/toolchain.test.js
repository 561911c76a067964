import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import ava from 'ava';
import { scratch } from '../helpers/files.js';

// The stand-in tools are shell scripts.
const test = process.platform === 'win32' ? ava.skip : ava;

const MODULE = new URL('../../scripts/toolchain.js', import.meta.url);
const TOOLS = { cmake: 'echo cmake version 3.25.1', 'c++': 'while read line; do :; done', make: 'echo make' };

/** What is said to be missing when the PATH holds only these tools. */
function missingWith(tools, env = {}) {
  const PATH = scratch();
  for (const [name, body] of Object.entries(tools))
    if (body) writeFileSync(join(PATH, name), `#!/bin/sh\n${body}\n`, { mode: 0o755 });
  const script = `import { missingTools } from ${JSON.stringify(MODULE)}; console.log(missingTools().join('\\n'));`;
  return execFileSync(process.execPath, ['--input-type=module', '-e', script], {
    env: { PATH, ...env },
    encoding: 'utf8',
  }).trim();
}

test('nothing is missing from a whole toolchain', (t) => t.is(missingWith(TOOLS), ''));

test('a missing or old CMake is named, with how to install it', (t) => {
  for (const cmake of [undefined, 'echo cmake version 3.10.2'])
    t.regex(missingWith({ ...TOOLS, cmake }), /^CMake 3\.18 .*install cmake.*$/);
});

test('a missing compiler is named, with how to install one', (t) => {
  t.regex(missingWith({ ...TOOLS, 'c++': undefined }), /^No C\+\+17 compiler.*(build-essential|xcode-select).*$/);
  t.regex(missingWith(TOOLS, { CXX: 'absent-compiler' }), /^No C\+\+17 compiler.*absent-compiler.*$/);
});

test('a missing make is named', (t) =>
  t.regex(missingWith({ ...TOOLS, make: undefined }), /^CMake needs make or ninja/));

test('both prerequisites are named at once', (t) => t.regex(missingWith({}), /^CMake .*\nNo C\+\+17 compiler/));
