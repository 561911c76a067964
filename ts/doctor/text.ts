/** A diagnosis for the terminal: a label and its lines for each part. */
import { counted, decimal, milliseconds } from '../report/format.js';
import { plain } from '../report/plain.js';
import { wrap } from '../report/render/terminal.js';
import type { Diagnosis } from './doctor.js';

const LABEL_WIDTH = 17;
/** A shared cache may hold hundreds. The JSON has them all. */
const MOST_MODELS = 12;
const FAILED = 'failed: see below';

function size(bytes: number): string {
  return bytes >= 1e9 ? `${decimal(bytes / 1e9)} GB` : `${decimal(Math.ceil(bytes / 1e6))} MB`;
}

function commas(...parts: readonly (string | false | null)[]): string {
  return parts.filter(Boolean).join(', ');
}

function instructionSet({ addon }: Diagnosis): string {
  if ('error' in addon) return 'unknown, since the native code does not load: see below';
  const others = addon.instructionSets.filter((name) => name !== addon.instructionSet);
  return addon.instructionSet + (others.length > 0 ? ` (this CPU also runs ${others.join(', ')})` : '');
}

function threads({ addon, cpu }: Diagnosis): string[] {
  if ('error' in addon) return ['unknown'];
  const usable = Math.min(cpu.cores, Math.ceil(cpu.quota ?? cpu.cores));
  const advice = `This process may use only ${counted(usable, 'core')}: pass --threads ${usable}, or call setThreads.`;
  return [String(addon.threads), ...(addon.threads > usable ? [advice] : [])];
}

function gpu({ gpu: { used, obstacle, driver, devices } }: Diagnosis): string[] {
  return [
    `${driver === null ? 'no NVIDIA driver found' : `NVIDIA driver ${driver}`}. Gradients are taken on the ${used ? 'GPU, which passed its test' : 'CPU'}.`,
    ...devices.map(({ name, memory }) => commas(name, memory !== null && size(memory))),
    ...(driver !== null && obstacle !== null ? obstacle.split(/ (?=\(\d\) )/).flatMap((part) => wrap(part)) : []),
  ];
}

function cache({ cache }: Diagnosis): Record<string, string[]> {
  if ('error' in cache) return { cache: [FAILED] };
  const { folder, exists, writable, freeBytes, hub, offline, token, defaults } = cache;
  const models = cache.models.toSorted((a, b) => b.bytes - a.bytes);
  const state = commas(
    !exists && 'not made yet',
    writable ? 'writable' : 'not writable',
    freeBytes !== null && `${size(freeBytes)} free`,
  );
  const missing = offline || !writable ? 'not cached, and cannot be fetched' : 'fetched on first use';
  return {
    cache: [
      `${folder} (${state})`,
      ...(writable ? [] : ['To fetch models, set HF_HOME to a folder that is.']),
      ...models.slice(0, MOST_MODELS).map(({ id, bytes }) => `${size(bytes).padStart(8)}  ${id}`),
      ...(models.length > MOST_MODELS ? [`and ${counted(models.length - MOST_MODELS, 'smaller model')}`] : []),
    ],
    hub: [
      commas(
        hub,
        offline && 'not used, since HF_HUB_OFFLINE or TRANSFORMERS_OFFLINE is set',
        token ? 'a token is set' : 'no token',
      ),
    ],
    ...Object.fromEntries(defaults.map(({ role, id, cached }) => [role, [`${id}: ${cached ? 'cached' : missing}`]])),
  };
}

function endpoint({ endpoint }: Diagnosis): string[] {
  if (endpoint === null) return ['not checked. Name one with --endpoint URL.'];
  if ('error' in endpoint) return [FAILED];
  const { name, reply, seconds } = endpoint;
  const said =
    reply === null ? 'it gave no words, as a model that reasons first may' : `it said "${reply.slice(0, 80)}"`;
  return [name, `Asked the colour of a red square, ${said} (${milliseconds(1000 * seconds)}).`];
}

export function describe(found: Diagnosis): string {
  const { version, folder, node, platform, libc, prebuilds, cpu, memory, optional, problems } = found;
  const parts: Record<string, string[]> = {
    ragproof: [`${version}, in ${folder}`],
    platform: [commas(platform, libc && `${libc.family} ${libc.version ?? ''}`.trim(), `Node ${node}`)],
    binaries: [prebuilds.join(', ') || 'none'],
    CPU: [commas(cpu.model, counted(cpu.cores, 'core'), cpu.quota !== null && `limited to ${decimal(cpu.quota)}`)],
    'instruction set': [instructionSet(found)],
    threads: threads(found),
    memory: [
      commas(
        size(memory.total),
        `${size(memory.free)} free`,
        memory.limit !== null && `limited to ${size(memory.limit)}`,
      ),
    ],
    GPU: gpu(found),
    optional: [commas(...Object.entries(optional).map(([name, held]) => (held ? `${name} ${held}` : `no ${name}`)))],
    ...cache(found),
    endpoint: endpoint(found),
  };
  const table = Object.entries(parts).flatMap(([label, lines]) =>
    lines.map((line, place) => (place === 0 ? label : '').padEnd(LABEL_WIDTH) + plain(line)),
  );
  const closing = problems.length > 0 ? problems.flatMap((each) => ['', ...wrap(each)]) : ['', 'No problems found.'];
  return `${[...table, ...closing].join('\n')}\n`;
}
