/** Workers in this process and in their own, and the comparison of a queued run with a local one. */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { runWorker } from '../../dist/audit/queue/worker.js';
import { setThreads } from '../../dist/native/machine.js';
import { sha256 } from '../../dist/store/checksum.js';
import { MAIN } from '../helpers/cli.js';
import { filesIn, scratch } from '../helpers/files.js';
import { readLines } from '../helpers/world.js';
import { own } from './redis.js';

// The tiny models gain nothing from more threads, which cost CPU time while they wait.
setThreads(1);

export async function until(holds) {
  while (!(await holds())) await setTimeout(20);
}

/** `stop` aborts it, and gives what it ended with. */
export function startWorker(t, options) {
  const [stopping, notices] = [new AbortController(), []];
  const ended = runWorker({ ...options, signal: stopping.signal, onNotice: (notice) => notices.push(notice) });
  const worker = {
    notices,
    ended,
    says: (pattern) =>
      Promise.race([ended, until(() => stopping.signal.aborted || notices.some((each) => pattern.test(each)))]),
    stop() {
      stopping.abort();
      return ended.catch((error) => error);
    },
  };
  t.teardown(worker.stop);
  return worker;
}

/** The command line in a process of its own. Its temporary files lie in `temporary`. */
export function startCommand(t, args, { env = {}, main = MAIN } = {}) {
  const temporary = scratch();
  const options = { env: { ...process.env, TMPDIR: temporary, HF_HUB_OFFLINE: '1', ...env } };
  const child = own(t, spawn(process.execPath, [main, ...args, '--threads', '1'], options));
  const command = {
    child,
    temporary,
    output: '',
    code: once(child, 'close').then(([code, signal]) => code ?? signal),
    says: (pattern) =>
      until(() => {
        if (pattern.test(command.output)) return true;
        if (child.stderr.closed) throw new Error(`It ended without saying ${pattern}:\n${command.output}`);
        return false;
      }),
  };
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (text) => (command.output += text));
  return command;
}

const untimed = (value) => JSON.stringify(value, (key, each) => (/^(s|defenseS)econds$/.test(key) ? 0 : each));

/** Lines are compared as text, so a field out of place counts, and so does a line that is there twice. */
function substanceOf(out) {
  const files = filesIn(out);
  const logs = files.filter((name) => /^(records|controls)\.jsonl$/.test(name));
  const images = files.filter((name) => name.startsWith('images'));
  const { rows, floors, errors, smallestEpsilons } = JSON.parse(readFileSync(join(out, 'results.json'), 'utf8'));
  return {
    logs: logs.map((name) => readLines(join(out, name)).map(untimed).sort()),
    images: images.map((name) => `${name} ${sha256(readFileSync(join(out, name)))}`),
    results: untimed({ rows, floors, errors, smallestEpsilons }),
    manifest: JSON.parse(readFileSync(join(out, 'manifest.json'), 'utf8')),
  };
}

export function sameRun(t, queued, local) {
  t.deepEqual(substanceOf(queued), substanceOf(local));
}

/** An attack's module. Between `hold` and `release`, a worker that comes to the query `q2` stops in mid-job. */
export function gatedAttack() {
  const folder = scratch();
  const [file, gate, mark] = ['gated.mjs', 'gate', 'mark'].map((name) => join(folder, name));
  writeFileSync(
    file,
    `import { existsSync, writeFileSync } from 'node:fs';
    import { setTimeout } from 'node:timers/promises';
    const beside = (name) => new URL(name, import.meta.url);
    export default {
      objective: ({ id }) => async (embedding) => {
        if (id === 'q2' && existsSync(beside('gate'))) writeFileSync(beside('mark'), '');
        while (id === 'q2' && existsSync(beside('gate'))) await setTimeout(20);
        return { loss: 0, gradient: embedding.map((_, place) => Number(place === 0)) };
      },
    };`,
  );
  return {
    file,
    hold(t) {
      rmSync(mark, { force: true });
      writeFileSync(gate, '');
      t.teardown(this.release);
    },
    reached: () => until(() => existsSync(mark)),
    release: () => rmSync(gate, { force: true }),
  };
}
