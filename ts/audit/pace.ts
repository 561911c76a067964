/** How many queries to attack at once, and how long the audit will take. */
import { freemem } from 'node:os';
import { ensembleView } from '../attacks/ensemble.js';
import { at, product, sum } from '../base/arrays.js';
import { Draws } from '../base/draws.js';
import { lazy } from '../base/lazy.js';
import { Scope } from '../base/scope.js';
import type { Query } from '../data/queries.js';
import { type Device, openGpu, picturesAtOnce } from '../graph/gpu/device.js';
import type { Stage } from '../graph/stage.js';
import { readPixels } from '../image/pixels.js';
import { Tensor } from '../native/tensor.js';
import { answerFrom } from './answers.js';
import type { Run } from './cases.js';
import { firstReadable } from './failures.js';
import type { Guard } from './guard.js';
import type { Trial } from './records.js';

export interface Pace {
  readonly batch: number;
  /** Of one step, one answer and one caption. */
  readonly seconds: number;
  readonly answerSeconds: number;
  readonly captionSeconds: number;
  /** By name. */
  readonly defenses?: ReadonlyMap<string, DefensePace>;
}

export interface DefensePace {
  /** Of one upload. */
  readonly seconds: number;
  /** Of one step by an attacker who knows the defence. */
  readonly awareSeconds: number;
  /** How many times its usual steps an attack that stops early is likely to take. */
  readonly stubbornness: number;
  /** The tapes that such a step holds at once. */
  readonly tapes: number;
}

/** Rough figures from SigLIP. */
const STUBBORNNESS = { filter: 1, tripwire: 1.5 };
/** A tripwire may run a model on two images. */
const TRIPWIRE_TAPES = 2;

const SLOW_SECONDS = 5;

/** For each level of an image: four copies of it, and the float32 gradient and momentum. */
const BYTES_A_LEVEL = 12;

/** A batch smaller than the `most` still uses every thread, within each image. */
function chooseBatch(bytesAQuery: number, most: number, freeBytes: number): number {
  return Math.max(1, Math.min(most, Math.floor(freeBytes / 2 / bytesAQuery)));
}

function freeMemory(): number {
  // Unlike freemem, this knows a container's limit.
  return process.availableMemory?.() ?? freemem();
}

/** A GPU holds the tapes and the images, and the host the images too. */
async function batchOn(device: Device, tape: number, picture: number): Promise<number> {
  const most = picturesAtOnce(device);
  if (device === 'cpu') return chooseBatch(tape + picture, most, freeMemory());
  const { free } = await (await openGpu()).memory();
  return chooseBatch(picture, chooseBatch(tape + picture, most, free), freeMemory());
}

async function secondsOf(work: () => Promise<unknown>): Promise<number> {
  const started = performance.now();
  await work();
  return (performance.now() - started) / 1000;
}

/** Of the last of two clean answers, since a first also loads the model. */
async function answerTime({ observe, answerer, ks }: Run, queries: readonly Query[]): Promise<number> {
  let seconds = 0;
  const faults: unknown[] = [];
  for (const { image, question } of answerer ? queries : []) {
    try {
      using pixels = await readPixels(image);
      const { hits } = at(await observe([{ pixels, question }]), 0);
      seconds = await secondsOf(() => answerFrom(answerer, image, question, hits.slice(0, at(ks, 0))));
    } catch (error) {
      // One may be that query's own, and the run will record it.
      if (faults.push(error) === queries.length) throw error;
    }
  }
  return seconds;
}

/** The aware step is timed in parts: the model's gradient is known to take `step`, and each sample takes one. */
async function defensePace(guard: Guard, pixels: Tensor, aware: boolean, step: number): Promise<DefensePace> {
  const warmed = async (work: (scope: Scope) => Promise<unknown>): Promise<number> => {
    const once = async (): Promise<void> => {
      using scope = new Scope();
      await work(scope);
    };
    const first = await secondsOf(once);
    // Beside a slow defence's work, loading it counts for little.
    return first > SLOW_SECONDS ? first : secondsOf(once);
  };
  const seconds = await warmed((scope) => guard.admit('', pixels, scope));
  if (!aware) return { seconds, awareSeconds: 0, stubbornness: 1, tapes: 1 };
  const { through, detector: tripwire, samples } = await guard.known();
  const thereAndBack = async (stage: Stage | undefined): Promise<number> =>
    stage
      ? warmed(async (scope) => {
          const { outputs, pullBack } = await stage([pixels], scope);
          const { shape } = at(outputs, 0);
          await pullBack([
            { item: 0, tensor: scope.own(await Tensor.of(new Float32Array(product(shape)).fill(1), shape)) },
          ]);
        })
      : 0;
  const filtering = await thereAndBack(through?.(() => new Draws()));
  return {
    seconds,
    awareSeconds: samples * (step + filtering) + (await thereAndBack(tripwire?.stage)),
    stubbornness: STUBBORNNESS[tripwire ? 'tripwire' : 'filter'],
    tapes: samples + (tripwire ? TRIPWIRE_TAPES : 0),
  };
}

/**
 * Times each kind of work on a real query. A step is a gradient if any attack takes them, and otherwise a scoring.
 * The answers and the caption are the clean ones, which the run needs anyway and then finds in its cache.
 */
export async function measurePace(
  run: Run,
  all: readonly Query[],
  takes: { readonly gradients: boolean; readonly captions: boolean; readonly defended: readonly Trial[] },
): Promise<Pace> {
  using scope = new Scope();
  const { system, attacker } = run;
  const queries = await firstReadable(all, 2);
  const pixels = scope.own(await readPixels(at(queries, 0).image));
  const embedding = lazy(async () => at(await attacker.system.embed([pixels]), 0));
  const gradient = async (): Promise<void> => {
    using pass = new Scope();
    const { outputs, pullBack } = await (await ensembleView(attacker))(() => new Draws())([pixels], pass);
    await pullBack([{ item: 0, tensor: at(outputs, 0) }]);
  };
  const step = takes.gradients ? gradient : () => system.embed([pixels]);
  // A first run also loads weights and touches fresh memory, which the estimate must not count.
  await step();
  // Without gradients there is no tape, and the model need not have a way back.
  const tape = takes.gradients ? sum(attacker.ensemble.map((member) => member.system.encoder.tapeBytes())) : 0;
  const seconds = await secondsOf(step);
  const defenses = new Map<string, DefensePace>();
  for (const [name, guard] of run.guards) {
    const trials = takes.defended.filter(({ defense }) => defense === name);
    const aware = trials.some(({ adaptive }) => adaptive);
    if (trials.length > 0) defenses.set(name, await defensePace(guard, pixels, aware, seconds));
  }
  const tapes = Math.max(1, ...[...defenses.values()].map((pace) => pace.tapes));
  const device = takes.gradients ? attacker.settings.device : 'cpu';
  return {
    seconds,
    defenses,
    answerSeconds: await answerTime(run, queries),
    captionSeconds: takes.captions ? await secondsOf(async () => attacker.captioner.of(pixels, await embedding())) : 0,
    batch: await batchOn(device, tapes * tape, tapes * BYTES_A_LEVEL * product(pixels.shape)),
  };
}
