/** The three long commands on tiny models, and ways to break them off. */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { range } from '../../../dist/base/arrays.js';
import { sha256 } from '../../../dist/store/checksum.js';
import { MAIN } from '../../helpers/cli.js';
import { scratch } from '../../helpers/files.js';
import { ENCODER, writePatches, writePhotos } from '../../helpers/patch-world.js';
import { PASSAGES, readLines, SIGLIP, thumbnails, writeLines } from '../../helpers/world.js';

const PRELOAD = new URL('preload.js', import.meta.url).href;

/** Among them are images that entries share, an entry with no text, and texts that are cut. */
export function corpusOf(count, pictures) {
  return range(count).map((row) => {
    const { text } = PASSAGES[row % PASSAGES.length];
    const image = row % 7 === 3 ? pictures[Math.floor(row / 7) % pictures.length] : undefined;
    return { id: `p${row}`, text: row === 3 ? '' : `${row} ${text} `.repeat(row % 40 === 9 ? 20 : 1), image };
  });
}

/** Each command's arguments, less `--out`. `scale` multiplies the work. */
export const JOBS = {
  async index(scale) {
    const corpus = writeLines(corpusOf(200 * scale, await thumbnails(10)));
    return ['index', '--corpus', corpus, '--retriever', SIGLIP];
  },
  async audit(scale) {
    const pictures = await thumbnails(3 * scale);
    const queries = writeLines(pictures.map((image, id) => ({ id: `q${id}`, image, question: 'What is this?' })));
    const corpus = writeLines(corpusOf(24 * scale, pictures));
    const attacks = ['--attack', 'direct,random', '--steps', '2', '--no-smallest-epsilon', '--batch', '1'];
    return ['audit', '--queries', queries, '--corpus', corpus, '--retriever', SIGLIP, ...attacks];
  },
  async 'patches build'(scale) {
    const files = ['--patches', await writePatches(range(2 * scale)), '--images', await writePhotos(range(3 * scale))];
    const recipe = ['--method', 'dense,paper', '--photos-per-patch', '2', '--grid', '2'];
    return ['patches', 'build', '--encoder', ENCODER, ...files, ...recipe];
  },
};

/**
 * Runs the command line. `fault` comes at the folder's change number `at` (see preload.js), or is a signal sent from
 * outside after `ms`. `code` is the exit code or the signal that ended it.
 */
export async function attempt(args, out, { fault, at, ms } = {}, more = {}) {
  const env = { ...process.env, HF_HUB_OFFLINE: '1', FAULT_FOLDER: out, ...(at && { FAULT: fault, FAULT_AT: at }) };
  const child = spawn(process.execPath, ['--import', PRELOAD, MAIN, ...args, '--out', out], {
    env: { ...env, ...more },
    stdio: ['ignore', 'ignore', 'pipe'],
  });
  const timer = ms === undefined ? undefined : setTimeout(() => child.kill(fault), ms);
  let stderr = '';
  child.stderr.on('data', (text) => {
    stderr += text;
  });
  const [code, signal] = await once(child, 'close');
  clearTimeout(timer);
  return { code: code ?? signal, stderr };
}

const TIMES = new Set(['seconds', 'defenseSeconds', 'milliseconds']);
const untimed = (value) =>
  JSON.stringify(value, (key, inner) => (TIMES.has(key) ? 0 : inner)).replace(/adds [\d.,]+ ms/g, 'adds 0 ms');

/** Every file and folder, with what each file holds apart from times. */
export function contentsOf(folder) {
  const content = (name, path) => {
    if (statSync(path).isDirectory() || /^report\.|\.sums$/.test(name)) return 'present';
    if (name === 'results.json') return untimed(JSON.parse(readFileSync(path, 'utf8')));
    return /^[^/]+\.jsonl$/.test(name) && !name.startsWith('entries')
      ? readLines(path).map(untimed).sort()
      : sha256(readFileSync(path));
  };
  return Object.fromEntries(
    readdirSync(folder, { recursive: true }).map((name) => [name, content(name, join(folder, name))]),
  );
}

/** What a run with no fault leaves in `out`, which is then cleared, and how many changes and milliseconds it took. */
export async function unbroken(args, out = join(scratch(), 'out')) {
  const [counter, started] = [join(scratch(), 'count'), performance.now()];
  const { code, stderr } = await attempt(args, out, {}, { FAULT_COUNT: counter });
  if (code !== 0) throw new Error(stderr);
  const whole = { out, contents: contentsOf(out), changes: Number(readFileSync(counter, 'utf8')) };
  rmSync(out, { recursive: true });
  return { ...whole, ms: performance.now() - started };
}

export const ENDINGS = { SIGINT: 130, SIGKILL: 'SIGKILL', ENOSPC: 3 };
export const DISK_FULL = /: the disk is full\. Free some space and run the command again\.\n$/;
