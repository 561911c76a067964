/**
 * For `node --import`. It counts the changes made under FAULT_FOLDER, and at number FAULT_AT brings on FAULT: a signal,
 * or ENOSPC, which lasts. A write that meets SIGKILL or ENOSPC is half done. The count goes to FAULT_COUNT on exit.
 */
import fs from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';

const { FAULT, FAULT_AT, FAULT_FOLDER, FAULT_COUNT } = process.env;
const { promises } = fs;
const handles = new WeakSet();
const isWatched = (target) => handles.has(target) || String(target).startsWith(FAULT_FOLDER);
let count = 0;

/** Gives whether the change is cut short. One that needs no room goes through on a full disk. */
function isCut(needsRoom) {
  count++;
  if (FAULT === 'ENOSPC') return needsRoom && count >= Number(FAULT_AT);
  if (count !== Number(FAULT_AT)) return false;
  if (FAULT !== 'SIGKILL') process.kill(process.pid, FAULT);
  return FAULT === 'SIGKILL';
}

function fail() {
  if (FAULT === 'SIGKILL') process.kill(process.pid, FAULT);
  throw Object.assign(new Error('ENOSPC: no space left on device, write'), { code: 'ENOSPC', syscall: 'write' });
}

async function* faulty(data) {
  for await (const piece of typeof data === 'string' || data instanceof Uint8Array ? [data] : data) {
    const bytes = Buffer.from(piece);
    if (isCut(bytes.length > 0)) {
      yield bytes.subarray(0, bytes.length >> 1);
      fail();
    }
    yield bytes;
  }
}

function wrap(name, change) {
  const plain = promises[name];
  promises[name] = (target, ...rest) => (isWatched(target) ? change(plain, target, ...rest) : plain(target, ...rest));
}

for (const name of ['writeFile', 'appendFile']) {
  wrap(name, (plain, target, data, options) => plain(target, faulty(data), options));
}
for (const name of ['rename', 'rm']) wrap(name, async (plain, ...given) => (isCut(false) ? fail() : plain(...given)));
wrap('mkdir', async (plain, path, options) => (!fs.existsSync(path) && isCut(true) ? fail() : plain(path, options)));
wrap('open', async (plain, ...given) => {
  const handle = await plain(...given);
  const append = handle.appendFile.bind(handle);
  handles.add(Object.assign(handle, { appendFile: (data) => append(faulty(data)) }));
  return handle;
});
syncBuiltinESMExports();

if (FAULT_COUNT) process.on('exit', () => fs.writeFileSync(FAULT_COUNT, String(count)));
