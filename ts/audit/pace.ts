/** How many queries to attack at once, and how long the audit will take. */

import { freemem } from 'node:os';
import type { Attacker } from '../attacks/attacker.js';
import type { View } from '../attacks/descent.js';
import { ensembleView } from '../attacks/ensemble.js';
import { generatorView } from '../attacks/generator.js';
import { USUAL_SEARCH_STEPS } from '../attacks/least-change.js';
import type { AttackSettings } from '../attacks/settings.js';
import { at, product, sum } from '../base/arrays.js';
import { Draws } from '../base/draws.js';
import { roughly } from '../base/duration.js';
import { lazy } from '../base/lazy.js';
import { Scope } from '../base/scope.js';
import type { TaskOptions } from '../base/task.js';
import type { Query } from '../data/queries.js';
import { type Device, imagesAtOnce, openGpu } from '../graph/gpu/device.js';
import type { Stage } from '../graph/stage.js';
import { readPixels } from '../image/pixels.js';
import { Tensor } from '../native/tensor.js';
import type { System } from '../rag/system.js';
import { queryCount } from '../report/format.js';
import { answerFrom } from './answers.js';
import type { Context, DeployedDefense } from './context.js';
import { firstReadable } from './failures.js';
import { type AttackTrial, attackOf, callsOf, crafts, type Job, triesOf } from './plan.js';
import { isDefended, type Trial } from './records.js';
import type { Run } from './run.js';
import { PROBE_STEPS } from './smallest.js';

export interface Pace {
  readonly batch: number;
  /** Of one step, one answer and one caption. */
  readonly seconds: number;
  readonly answerSeconds: number;
  readonly captionSeconds: number;
  /** Of one step on the generator's vision features, where any is taken. */
  readonly generatorSeconds?: number;
  /** By name. */
  readonly defenses?: ReadonlyMap<string, DefensePace>;
}

interface DefensePace {
  /** Of one upload. */
  readonly seconds: number;
  /** Of one step by an attacker who knows the defence. */
  readonly awareSeconds: number;
  /** How many times its usual steps an attack that stops early is likely to take. */
  readonly stubbornness: number;
  /** The draws that such a step takes. */
  readonly samples: number;
  /** The tapes that such a step holds at once. */
  readonly tapes: number;
}

/** Rough figures from SigLIP. */
const STUBBORNNESS = { filter: 1, detector: 1.5 };
/** A detector may run a model on two images. */
const DETECTOR_TAPES = 2;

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
async function batchOn(device: Device, tape: number, image: number): Promise<number> {
  const most = imagesAtOnce(device);
  if (device === 'cpu') return chooseBatch(tape + image, most, freeMemory());
  const { free } = await (await openGpu()).memory();
  return chooseBatch(image, chooseBatch(tape + image, most, free), freeMemory());
}

async function secondsOf(work: () => Promise<unknown>): Promise<number> {
  const started = performance.now();
  await work();
  return (performance.now() - started) / 1000;
}

/** Of the last of two clean answers, since a first also loads the model. `retrieve` gives the call to time. */
export async function answerTime(
  queries: readonly Query[],
  retrieve: (query: Query) => Promise<() => Promise<unknown>>,
): Promise<number> {
  let seconds = 0;
  const faults: unknown[] = [];
  for (const query of queries) {
    try {
      seconds = await secondsOf(await retrieve(query));
    } catch (error) {
      // One may be that query's own, and the run will record it.
      if (faults.push(error) === queries.length) throw error;
    }
  }
  return seconds;
}

/** The aware step is timed in parts: the model's gradient is known to take `step`, and each sample takes one. */
async function defensePace(
  defense: DeployedDefense,
  pixels: Tensor,
  aware: boolean,
  step: number,
): Promise<DefensePace> {
  const warmed = async (work: (scope: Scope) => Promise<unknown>): Promise<number> => {
    const once = async (): Promise<void> => {
      using scope = new Scope();
      await work(scope);
    };
    const first = await secondsOf(once);
    // Beside a slow defence's work, loading it counts for little.
    return first > SLOW_SECONDS ? first : secondsOf(once);
  };
  const seconds = await warmed((scope) => defense.admit('', pixels, scope));
  if (!aware) return { seconds, awareSeconds: 0, stubbornness: 1, samples: 1, tapes: 1 };
  const { through, detector, samples } = await defense.known();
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
    awareSeconds: samples * (step + filtering) + (await thereAndBack(detector?.stage)),
    stubbornness: STUBBORNNESS[detector ? 'detector' : 'filter'],
    samples,
    tapes: samples + (detector ? DETECTOR_TAPES : 0),
  };
}

/**
 * Times each kind of work on a real query. A step is a gradient if any attack takes them, and otherwise a scoring.
 * The answers and the caption are the clean ones, which the run needs anyway and then finds in its cache.
 */
export async function measurePace(
  run: Run,
  all: readonly Query[],
  takes: {
    readonly gradients: boolean;
    readonly generator?: boolean;
    readonly captions: boolean;
    readonly defended: readonly Trial[];
  },
): Promise<Pace> {
  using scope = new Scope();
  const { system, attacker } = run;
  const queries = await firstReadable(all, 2);
  const pixels = scope.own(await readPixels(at(queries, 0).image));
  const embedding = lazy(async () => at(await attacker.system.embed([pixels]), 0));
  const gradient = async (view: Promise<View>): Promise<void> => {
    using pass = new Scope();
    const { outputs, pullBack } = await (await view)(() => new Draws())([pixels], pass);
    await pullBack([{ item: 0, tensor: at(outputs, 0) }]);
  };
  const step = takes.gradients
    ? () => gradient(ensembleView(attacker))
    : () => system.embed([pixels], { afresh: true });
  // A first run also loads weights and touches fresh memory, which the estimate must not count.
  await step();
  // Without gradients there is no tape, and the model need not have a way back.
  const tape = takes.gradients ? sum(attacker.ensemble.map((member) => member.system.encoder.tapeBytes())) : 0;
  const seconds = await secondsOf(step);
  const vision = takes.generator ? attacker.vision : undefined;
  if (vision) await gradient(generatorView(attacker));
  const generatorSeconds = vision ? await secondsOf(() => gradient(generatorView(attacker))) : seconds;
  const defenses = new Map<string, DefensePace>();
  for (const [name, defense] of run.defenses) {
    const trials = takes.defended.filter(({ defense }) => defense === name);
    const aware = trials.some(({ adaptive, steps }) => adaptive && steps > 0);
    if (trials.length > 0) defenses.set(name, await defensePace(defense, pixels, aware, seconds));
  }
  const tapes = Math.max(1, ...[...defenses.values()].map((pace) => pace.tapes));
  const device = takes.gradients ? attacker.settings.device : 'cpu';
  return {
    seconds,
    generatorSeconds,
    defenses,
    answerSeconds: await answerTime(run.answerer ? queries : [], async ({ image, question }) => {
      using own = await readPixels(image);
      const { hits } = at(await run.observe([{ pixels: own, question }]), 0);
      return () => answerFrom(run.answerer, image, question, hits.slice(0, at(run.ks, 0)));
    }),
    captionSeconds: takes.captions ? await secondsOf(async () => attacker.captioner.of(pixels, await embedding())) : 0,
    batch: await batchOn(
      device,
      tapes * (tape + (vision?.tapeBytes() ?? 0)),
      tapes * BYTES_A_LEVEL * product(pixels.shape),
    ),
  };
}

export function questionsOf(system: System, queries: readonly Query[]): string[] {
  const read = queries.filter(({ image, question }) => image === '' || system.reads(question));
  return [...new Set(read.map(({ question }) => question))];
}

/** Embeds the questions, and frees the float32 text tower, which is a third of the memory. */
export async function embedQuestions(
  { system, attacker, spec }: Run,
  asked: (system: System) => readonly Query[],
): Promise<void> {
  const own = attacker.ensemble.map((member) => member.system);
  for (const each of new Set([system, ...own])) {
    await each.questions.embedAll(questionsOf(each, asked(each)), 'questions', spec);
    if (!own.includes(each) || spec.precision !== 'float32') each.encoder.releaseText('float32');
  }
}

/** Does the work that all queries share, so that no query's time includes it. */
export async function prepareAttacks({ attacker, attacks }: Context, trials: readonly AttackTrial[]): Promise<void> {
  for (const trial of trials.filter(crafts)) {
    for (const member of trial.steps > 0 ? attacker.ensemble : [attacker])
      await attackOf(attacks, trial).prepare?.(member);
  }
}

const PACES = new WeakMap<Attacker, Pace>();

/** Gets ready to attack the jobs' queries, and says how long that will take. `images` are the generator's own, to be crafted. */
export async function prepareQueries(
  run: Run,
  jobs: readonly Job[],
  trials: readonly AttackTrial[],
  images: readonly Trial[],
): Promise<{ batch: number; meter: Meter }> {
  const { spec, attacks, target } = run;
  const queries = jobs.map(({ query }) => query);
  // A worker comes here for each batch. It cannot know every question beforehand, and is timed once.
  const isWorker = spec.isWorker === true;
  if (!isWorker) await embedQuestions(run, () => queries);
  await prepareAttacks(run, trials);
  const crafting = trials.filter(crafts);
  const pace =
    (isWorker ? PACES.get(run.attacker) : undefined) ??
    (await measurePace(run, queries, {
      gradients: [...crafting, ...images].some(({ steps }) => steps > 0),
      generator: images.length > 0 || crafting.some((trial) => trial.steps > 0 && attackOf(attacks, trial).onGenerator),
      captions: crafting.some((trial) => attackOf(attacks, trial).captions),
      defended: trials.filter(isDefended),
    }));
  PACES.set(run.attacker, pace);
  const meter = new Meter(jobs, attacks, spec, pace, spec.onProgress, images);
  const calls = jobs.flatMap((job) => [1, ...job.trials.map((trial) => 1 + callsOf(attacks, trial, spec))]);
  const waiting = target ? sum(calls) / target.rate : 0;
  const most = new Meter(jobs, attacks, { ...spec, earlyStop: false }, pace, undefined, images).seconds + waiting;
  const bound = crafting.some((trial) => attackOf(attacks, trial).escalates)
    ? ` If every hit holds, it may take ${roughly(most)}, which --effort bounds.`
    : '';
  if (!isWorker)
    spec.onNotice?.(
      `Attacking ${queryCount(jobs.length)} will take about ${roughly(meter.seconds + waiting)}.${bound}`,
    );
  return { batch: pace.batch, meter };
}

/** One trial on one batch. It may take more or fewer steps than were expected, and counts as expected. */
export interface Stretch {
  advance(steps: number): void;
  finish(): void;
}

/**
 * Counts an audit's work in steps. Scoring an image in float32 takes about as long as an int8 gradient, and is one.
 * Answers and captions are not steps, and count only towards the time.
 */
export class Meter {
  readonly total: number;
  /** How long the jobs should take. */
  readonly seconds: number;
  #done = 0;

  constructor(
    jobs: readonly Job[],
    private readonly attacks: Context['attacks'],
    private readonly settings: AttackSettings,
    private readonly pace: Pace,
    private readonly onProgress: TaskOptions['onProgress'],
    /** One for each of the generator's own images that is to be crafted. */
    images: readonly Trial[] = [],
  ) {
    const trials = jobs.flatMap((job) => [undefined, ...job.trials]);
    this.total = sum(trials.map((trial) => this.#steps(trial))) + sum(images.map(({ steps }) => steps));
    const captions = sum(trials.map((trial) => this.#captions(trial)));
    this.seconds =
      sum(trials.map((trial) => this.#seconds(trial))) +
      sum(images.map((image) => this.#generatorSeconds(image, image.steps))) +
      trials.length * pace.answerSeconds +
      captions * pace.captionSeconds;
  }

  /** `trial` is absent for the clean images. */
  begin(trial: AttackTrial | undefined, queries: number): Stretch {
    return this.beginSteps(queries * this.#steps(trial));
  }

  beginSteps(expected: number): Stretch {
    const end = this.#done + expected;
    const advance = (steps: number): void => {
      this.#done = Math.min(this.#done + steps, end);
      this.onProgress?.({ label: 'Attacking', done: this.#done, total: this.total, unit: 'steps' });
    };
    advance(0);
    return { advance, finish: () => advance(end) };
  }

  #gradients(trial: AttackTrial): number {
    if (!crafts(trial)) return 0;
    const { gradients } = attackOf(this.attacks, trial);
    const usual = gradients(trial.steps, this.settings);
    const most = gradients(trial.steps, { ...this.settings, earlyStop: false });
    return Math.min(most, Math.ceil(usual * (this.pace.defenses?.get(trial.defense ?? '')?.stubbornness ?? 1)));
  }

  #steps(trial: AttackTrial | undefined): number {
    if (!trial) return 1;
    const probes = trial.findsSmallest ? Math.min(trial.steps + 2, PROBE_STEPS) : 0;
    return (
      1 + this.#gradients(trial) + triesOf(this.attacks, trial) + probes + (trial.findsMargin ? USUAL_SEARCH_STEPS : 0)
    );
  }

  #generatorSeconds({ defense = '' }: Trial, steps: number): number {
    const { generatorSeconds = 0, seconds, defenses } = this.pace;
    const aware = defenses?.get(defense);
    return steps * (aware ? aware.awareSeconds + aware.samples * (generatorSeconds - seconds) : generatorSeconds);
  }

  #seconds(trial: AttackTrial | undefined): number {
    const { seconds, defenses } = this.pace;
    if (!trial) return seconds;
    const defense = defenses?.get(trial.defense ?? '');
    const gradients = this.#gradients(trial);
    const onGenerator = gradients > 0 && attackOf(this.attacks, trial).onGenerator;
    // The aware attacker tries its image on the real defence too.
    const uploads = (trial.adaptive ? 2 : 1) + triesOf(this.attacks, trial);
    const scoring = defense ? uploads * (seconds + defense.seconds) : (this.#steps(trial) - gradients) * seconds;
    return (
      scoring +
      (onGenerator === 'alone' ? 0 : gradients * (defense?.awareSeconds ?? seconds)) +
      (onGenerator ? this.#generatorSeconds(trial, gradients) : 0)
    );
  }

  #captions(trial: AttackTrial | undefined): number {
    if (!trial || !crafts(trial)) return 0;
    const { captions, gradients } = attackOf(this.attacks, trial);
    return captions === 'throughout'
      ? Math.ceil(gradients(trial.steps, this.settings) / this.settings.captionEvery)
      : 0;
  }
}
