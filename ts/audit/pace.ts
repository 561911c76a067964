/** How many queries to attack at once, and how long the audit will take. */
import { freemem } from 'node:os';
import { at, product } from '../base/arrays.js';
import { lazy } from '../base/lazy.js';
import { Scope } from '../base/scope.js';
import type { Query } from '../data/queries.js';
import { readPixels } from '../image/pixels.js';
import { threadCount } from '../native/machine.js';
import { Tensor } from '../native/tensor.js';
import { answerFrom } from './answers.js';
import type { Run } from './cases.js';
import { observe } from './judge.js';

export interface Pace {
  readonly batch: number;
  /** Of one step, one answer and one caption. */
  readonly seconds: number;
  readonly answerSeconds: number;
  readonly captionSeconds: number;
}

/** For each level of a picture: four copies of it, and the float32 gradient and momentum. */
const BYTES_A_LEVEL = 12;

/** One query a thread is fastest. A smaller batch still uses every thread, within each picture. */
export function chooseBatch(bytesAQuery: number, threads: number, freeBytes: number): number {
  return Math.max(1, Math.min(threads, Math.floor(freeBytes / 2 / bytesAQuery)));
}

function freeMemory(): number {
  // Unlike freemem, this knows a container's limit.
  return process.availableMemory?.() ?? freemem();
}

async function secondsOf(work: () => Promise<unknown>): Promise<number> {
  const started = performance.now();
  await work();
  return (performance.now() - started) / 1000;
}

/** Of the last of two clean answers, since a first also loads the model. */
async function answerTime({ system, answerer, ks }: Run, queries: readonly Query[]): Promise<number> {
  let seconds = 0;
  for (const { image, question } of answerer ? queries.slice(0, 2) : []) {
    using pixels = await readPixels(image);
    const { hits } = at(await observe(system, [{ pixels, question }], at(ks, -1)), 0);
    seconds = await secondsOf(() => answerFrom(answerer, image, question, hits.slice(0, at(ks, 0))));
  }
  return seconds;
}

/**
 * Times each kind of work on a real query. A step is a gradient if any attack takes them, and otherwise a scoring.
 * The answers and the caption are the clean ones, which the run needs anyway and then finds in its cache.
 */
export async function measurePace(
  run: Run,
  queries: readonly Query[],
  takes: { readonly gradients: boolean; readonly captions: boolean },
): Promise<Pace> {
  using scope = new Scope();
  const { system, attacker } = run;
  const pixels = scope.own(await readPixels(at(queries, 0).image));
  const embedding = lazy(async () => at(await attacker.system.embed([pixels]), 0));
  const gradient = async (): Promise<void> => {
    using pass = new Scope();
    const direction = await embedding();
    const seed = pass.own(await Tensor.of(direction, [1, direction.length]));
    await (await (await attacker.model())([pixels], pass)).pullBack([{ item: 0, tensor: seed }]);
  };
  const step = takes.gradients ? gradient : () => system.embed([pixels]);
  // A first run also loads weights and touches fresh memory, which the estimate must not count.
  await step();
  // Without gradients there is no tape, and the model need not have a way back.
  const tape = takes.gradients ? attacker.system.encoder.tapeBytes() : 0;
  const bytes = tape + BYTES_A_LEVEL * product(pixels.shape);
  return {
    seconds: await secondsOf(step),
    answerSeconds: await answerTime(run, queries),
    captionSeconds: takes.captions ? await secondsOf(async () => attacker.captioner.of(pixels, await embedding())) : 0,
    batch: chooseBatch(bytes, threadCount(), freeMemory()),
  };
}
