/** Packs the working tree, and installs it into empty projects outside the checkout. */
import assert from 'node:assert/strict';
import { execFileSync, spawnSync } from 'node:child_process';
import { cpSync, existsSync, symlinkSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { fixture, root, scratch } from '../helpers/files.js';

export const PHOTO = join(root, 'demo', 'photos', 'cat.jpg');
export const SIGLIP = fixture('models', 'tiny-siglip');

const INSTALL = ['install', '--no-audit', '--no-fund', '--prefer-offline', '--loglevel=error'];

/** A PATH with Node, npm and a shell, and no compiler, CMake, make, Python or Git. */
export const BARE_PATH = scratch();
for (const name of ['node', 'npm', 'npx', 'sh']) {
  const path = execFileSync('sh', ['-c', `command -v ${name}`], { encoding: 'utf8' }).trim();
  symlinkSync(path, join(BARE_PATH, name));
}

/** Gives `{ status, stdout, stderr }`. */
export function attempt(cwd, [program, ...args], env = {}) {
  const inherited = { ...process.env, PATH: BARE_PATH, NODE_PATH: '' };
  const { error, ...result } = spawnSync(program, args, {
    cwd,
    env: { ...inherited, ...env },
    encoding: 'utf8',
    maxBuffer: 1 << 26,
    timeout: 900_000,
  });
  if (error) throw error;
  return result;
}

/** Gives what it printed. */
export function run(cwd, command, env) {
  const { status, stdout, stderr } = attempt(cwd, command, env);
  assert.equal(status, 0, `${command.join(' ')}\n${stdout}\n${stderr}`);
  return stdout;
}

export const WITH_TOOLS = { PATH: [BARE_PATH, process.env.PATH].join(delimiter) };

/** A Git repository of the working tree, with its uncommitted changes and without what Git ignores. */
export function snapshot() {
  const folder = scratch();
  const git = (...args) => run(root, ['git', `--git-dir=${join(folder, '.git')}`, ...args], WITH_TOOLS);
  run(folder, ['git', 'init', '--quiet'], WITH_TOOLS);
  git('--work-tree=.', 'add', '--all');
  git(
    '-c',
    'user.name=test',
    '-c',
    'user.email=test@example.com',
    'commit',
    '--quiet',
    '--no-gpg-sign',
    '-m',
    'Snapshot',
  );
  return folder;
}

/** The repository's files, with this checkout's packages and binaries, so that packing disturbs nothing here. */
export function builtCopy(repository) {
  const folder = scratch();
  run(folder, ['git', 'clone', '--quiet', repository, '.'], WITH_TOOLS);
  symlinkSync(join(root, 'node_modules'), join(folder, 'node_modules'));
  const own = join('prebuilds', `${process.platform}-${process.arch}`);
  cpSync(join(root, own), join(folder, own), { recursive: true });
  return folder;
}

/** With no compiler, so it fails unless the binaries are fresh. Gives the tarball's path, and the names in it. */
export function pack(folder) {
  const out = scratch();
  const printed = JSON.parse(run(folder, ['npm', 'pack', '--json', '--pack-destination', out]));
  const [{ filename, files }] = Object.values(printed);
  return { tarball: join(out, filename), files: files.map(({ path }) => path) };
}

/** A new project with these packages, and the programs of programs/. */
export function projectWith(packages, env) {
  const folder = scratch();
  writeFileSync(join(folder, 'package.json'), JSON.stringify({ name: 'host', private: true }));
  run(folder, ['npm', ...INSTALL, ...packages], env);
  cpSync(new URL('programs', import.meta.url), folder, { recursive: true });
  return folder;
}

/** What the command that is installed in a project prints with `--json`. */
export const ragproof = (folder, ...args) =>
  JSON.parse(run(folder, ['npx', '--no', '--', 'ragproof', ...args, '--json']));

export function checkCommands(folder, generator) {
  const { rows } = ragproof(folder, 'demo', '--retriever', SIGLIP, '--generator', generator);
  assert.ok(rows.length > 1 && rows.every(({ queries, failed }) => queries === 10 && failed === 0));
  assert.ok(existsSync(join(folder, 'ragproof-demo', 'report.html')));
  assert.equal(ragproof(folder, 'scan', PHOTO).verdict, 'clean');
}
