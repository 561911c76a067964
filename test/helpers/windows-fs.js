/**
 * Importing this makes `node:fs/promises` refuse what libuv refuses on Windows. It needs Linux, whose /proc tells which
 * files this process has open or mapped, the addon's included. Preload it with `--import` to hold a command to the rules.
 */
import { constants, existsSync, readdirSync, readFileSync, readlinkSync, statSync } from 'node:fs';
import fs from 'node:fs/promises';
import { syncBuiltinESMExports } from 'node:module';
import { basename, resolve } from 'node:path';

const RESERVED = /[<>:"\\|?*\p{Cc}]|[. ]$|^(con|prn|aux|nul|com\d|lpt\d)(\.|$)/iu;

function refuse(code, syscall, path) {
  throw Object.assign(new Error(`${code}: Windows refuses this, ${syscall} '${path}'`), { code, syscall, path });
}

const mapped = () => readFileSync('/proc/self/maps', 'utf8').match(/\/.*/g);

function opened() {
  return readdirSync('/proc/self/fd').flatMap((fd) => {
    try {
      return readlinkSync(`/proc/self/fd/${fd}`);
    } catch {
      // The listing's own descriptor is closed by now.
      return [];
    }
  });
}

const isAt = (path) => (held) => held === resolve(path);
const isBelow = (path) => (held) => held.startsWith(`${resolve(path)}/`);

/** Of the parts that do not exist yet. */
function checkName(syscall, path) {
  for (let part = resolve(path); !existsSync(part); part = resolve(part, '..')) {
    if (RESERVED.test(basename(part))) refuse('EINVAL', syscall, path);
  }
}

function checkRemoval(path) {
  if (mapped().some(isAt(path))) refuse('EPERM', 'unlink', path);
  // An open file can be deleted, but keeps its place in the folder until it is closed.
  if ([...opened(), ...mapped()].some(isBelow(path))) refuse('ENOTEMPTY', 'rmdir', path);
}

const CHECKS = {
  appendFile: (path) => typeof path === 'string' && checkName('open', path),
  writeFile: (path) => typeof path === 'string' && checkName('open', path),
  mkdir: (path) => checkName('mkdir', path),
  copyFile: (_, to) => checkName('copyfile', to),
  // Only an administrator, or a user in developer mode, may make one.
  symlink: (_, path) => refuse('EPERM', 'symlink', path),
  truncate: (path) => mapped().some(isAt(path)) && refuse('EPERM', 'ftruncate', path),
  unlink: checkRemoval,
  rm: checkRemoval,
  rename(from, to) {
    checkName('rename', to);
    const held = [...opened(), ...mapped()];
    const ontoFolder = statSync(to, { throwIfNoEntry: false })?.isDirectory();
    if (ontoFolder || held.some(isAt(to)) || held.some(isBelow(from))) refuse('EPERM', 'rename', from);
  },
  // There is no /proc.
  readFile: (path) => String(path).startsWith('/proc/') && refuse('ENOENT', 'open', path),
};

for (const [name, check] of Object.entries(CHECKS)) {
  const real = fs[name];
  fs[name] = async (...args) => {
    check(...args);
    return real(...args);
  };
}

const { open } = fs;
fs.open = async (path, flags = 'r', mode = undefined) => {
  const [appends, writes] =
    typeof flags === 'string'
      ? [flags.includes('a'), /[wa+]/.test(flags)]
      : [flags & constants.O_APPEND, flags & (constants.O_WRONLY | constants.O_RDWR)];
  if (writes) checkName('open', path);
  const handle = await open(path, flags, mode);
  if (appends || !writes) handle.truncate = async () => refuse('EPERM', 'ftruncate', path);
  if (!writes) handle.sync = handle.datasync = async () => refuse('EPERM', 'fsync', path);
  return handle;
};

syncBuiltinESMExports();
