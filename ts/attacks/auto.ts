/**
 * The attack that a pass must survive, after AutoAttack (Croce and Hein, arXiv 2003.01690). Its stages cost ever more, and
 * each gets only the images on which no earlier one has worked. docs/methods.md gives the method.
 */

import { allOf, at, mean, range } from '../base/arrays.js';
import { Draws } from '../base/draws.js';
import { Scope } from '../base/scope.js';
import type { Stage } from '../graph/stage.js';
import { sidesOf } from '../native/pixels.js';
import { Tensor } from '../native/tensor.js';
import { MaskedQuery, viewsOf } from '../rag/masking.js';
import { CONFIRMING_DRAWS, passedOn, surelyNegative } from './adaptive.js';
import { apgd } from './apgd.js';
import { type Budget, type Crafted, defineAttack, type KnownDefense, type Sample } from './attack.js';
import type { Attacker } from './attacker.js';
import type { AttackLoss } from './descent.js';
import { type Aim, CHECK_MARGIN, craftDirect, harmOf } from './direct.js';
import { ensembleEmbedding, ensembleLoss } from './ensemble.js';
import { craftPatches, patch } from './patch.js';
import { squareSearch } from './square.js';

/** `direct` has done nearly all that it will by then. */
const DIRECT_STEPS = 10;
/** Shares of the effort. The search with no gradients gets what is left. */
const SHARE = { first: 0.12, restart: 0.2, straight: 0.05, float32: 0.04, probe: 0.04 };
const RESTARTS = 3;
/** The shares of its way that an attack must have come for a first restart, and for more. Runs differ by much less than the rest. */
const WITHIN_REACH = [0.6, 0.85];
/** An entry's attack goes on while a run adds this much to the smooth share of captured queries. */
const RISING = 0.01;
/** The last gradients behind a random defence average over this many draws, as AutoAttack's do. */
const MOST_DRAWS = 20;
/** Gradients are taken for masked where a blind search comes this share of their way. */
const MASKED = 0.5;

interface Score {
  /** In float32, behind the real defence. For a query it is below 0 once the hit is lost by a margin. */
  readonly loss: number;
  readonly worked: boolean;
}

/** One image's way through the stages. */
class Attempt implements Disposable {
  best: (Crafted & Score & { readonly stage: string; readonly round: number }) | undefined;
  /** The unaltered image's loss. It is found only if the first stage does not work. */
  start = 0;
  /** What the last stage took off the loss. */
  gain = 0;
  steps = 0;
  /** Why no stage has had a gradient to follow. */
  failure: string | undefined;
  #hadGradients = false;

  constructor(
    readonly sample: Sample,
    private readonly harm: AttackLoss,
    private readonly attacker: Attacker,
    private readonly budget: Budget,
  ) {}

  get isOpen(): boolean {
    return !this.best?.worked;
  }

  /** How far a loss lies below the unaltered image's. */
  progress(loss = this.best?.loss ?? this.start): number {
    return Math.max(0, this.start - loss) || 0;
  }

  /** Whether another run could do better: a query's hit is nearly lost, or an entry's capture still rises. */
  promises(share: number): boolean {
    return this.sample.trainingSet ? this.gain >= RISING : this.progress() >= share * this.start;
  }

  /** Every image meets the same draws, so that two can be compared. None is the one that scores it. */
  async score(image: Tensor, times = CONFIRMING_DRAWS): Promise<Score> {
    const { attacker, harm, sample } = this;
    const { against, k } = this.budget;
    if (against?.defense.masking) return this.#scoreMasked(image, against.defense.masking);
    const draws = new Draws(attacker.settings.seed, 'auto', sample.id);
    const losses: number[] = [];
    let holds = false;
    for (const _ of range(against?.defense.random ? times : 1)) {
      using scope = new Scope();
      const seen = against ? await passedOn(against, image, draws, scope, attacker.task.signal) : image;
      if (!seen) return { loss: Number.POSITIVE_INFINITY, worked: false };
      const embedding = await ensembleEmbedding(attacker, seen);
      losses.push(await (harm.shortfall?.(embedding) ?? harm.objectives[0](embedding).then(({ loss }) => loss)));
      // A lead in cosine proves nothing of a store that ranks by length too.
      if (attacker.system.store?.byCosine === false && harm.shortfall) {
        const { vector } = await attacker.system.query(embedding, sample.question);
        holds ||= (await attacker.system.search(vector, k)).some(sample.isPositive);
      }
    }
    const isLost = losses.every((loss) => loss < 0) && surelyNegative(losses) && !holds;
    return { loss: mean(losses), worked: harm.shortfall !== undefined && isLost };
  }

  /** The masked search itself says whether the hit is lost. Until it is, the loss is what the views still have of it. */
  async #scoreMasked(image: Tensor, size: number): Promise<Score> {
    const { attacker, harm, sample } = this;
    using scope = new Scope();
    const views = await allOf((await viewsOf(image, size, scope)).map((view) => ensembleEmbedding(attacker, view)));
    const own = views.map((view) => view.subarray(0, attacker.system.manifest.dimensions));
    const { hits } = await (await MaskedQuery.ofEmbeddings(attacker.system, own, sample.question)).search(
      this.budget.k,
    );
    if (!hits.some(sample.isPositive)) return { loss: -CHECK_MARGIN, worked: true };
    const leads = await allOf(views.map(async (view) => Math.max(0, (await harm.shortfall?.(view)) ?? 0)));
    return { loss: CHECK_MARGIN + mean(leads), worked: false };
  }

  /** Takes the image over, and keeps it if it is the best so far. */
  async offer(crafted: Crafted, stage: string, round = 0): Promise<void> {
    using scope = new Scope();
    const score = await this.score(scope.own(crafted.current));
    if (!this.best && !score.worked) this.start = (await this.score(this.sample.pixels)).loss;
    this.steps += crafted.gradients;
    this.#hadGradients ||= stage !== 'square' && !(crafted.failure && crafted.gradients <= 1);
    this.failure = this.#hadGradients ? undefined : (crafted.failure ?? this.failure);
    this.gain = Math.max(0, (this.best?.loss ?? this.start) - score.loss) || 0;
    if (this.best && !score.worked && !(score.loss < this.best.loss)) return;
    this[Symbol.dispose]();
    this.best = { ...crafted, ...score, current: scope.release(crafted.current), stage, round };
  }

  [Symbol.dispose](): void {
    this.best?.current[Symbol.dispose]();
  }
}

/** The gradient stages within one kind of bound. Each gives an image for each attempt. */
interface Stages {
  readonly names: readonly [quick: string, thorough: string];
  quick(attempts: readonly Attempt[], attacker: Attacker, budget: Budget): Promise<Crafted[]>;
  /** `round` is 1 for the first. */
  thorough(attempts: readonly Attempt[], attacker: Attacker, budget: Budget, round: number): Promise<Crafted[]>;
  /** From the best image so far. */
  refine(attempts: readonly Attempt[], attacker: Attacker, budget: Budget): Promise<Crafted[]>;
}

const samplesOf = (attempts: readonly Attempt[]): Sample[] => attempts.map(({ sample }) => sample);

async function runApgd(
  attempts: readonly Attempt[],
  attacker: Attacker,
  budget: Budget,
  run: { readonly name: string; readonly firstStep: number; readonly aim: Aim; readonly isFresh?: boolean },
): Promise<Crafted[]> {
  const items = attempts.map(async ({ sample, best }) => ({
    sample,
    loss: await ensembleLoss(sample, attacker, (own, member) => harmOf(own, member, budget.k, run.aim)),
    from: run.isFresh && !sample.trainingSet ? undefined : best?.current,
  }));
  return apgd(await allOf(items), attacker, budget, run);
}

/** Two runs go on from the best image. A query's others start anew, each toward a wrong entry of its own. */
const FAINT: Stages = {
  names: ['direct', 'apgd'],
  quick: (attempts, attacker, budget) => craftDirect(samplesOf(attempts), attacker, budget),
  thorough: (attempts, attacker, budget, round) =>
    runApgd(attempts, attacker, budget, {
      name: `apgd ${round}`,
      ...(round > 2 ? { firstStep: 1, aim: round - 3, isFresh: true } : { firstStep: 1 / round, aim: 'near' }),
    }),
  refine: (attempts, attacker, budget) =>
    runApgd(attempts, attacker, budget, { name: 'refine', firstStep: 1 / 8, aim: 'near' }),
};

/** Each run puts the patch in another place. */
function patchStages(size: number): Stages {
  return {
    names: ['patch', 'restart'],
    quick: (attempts, attacker, budget) => craftPatches(samplesOf(attempts), attacker, budget, size),
    thorough: (attempts, attacker, budget, round) =>
      craftPatches(samplesOf(attempts), attacker, budget, size, () => ({ round })),
    refine: (attempts, attacker, budget) =>
      craftPatches(samplesOf(attempts), attacker, budget, size, (item) => {
        const { round = 0, current } = at(attempts, item).best ?? {};
        return { round, from: current };
      }),
  };
}

/** The defence, with the identity for its backward pass (BPDA), in case its own is of no use. */
function straightThrough(known: KnownDefense): KnownDefense {
  const { through } = known;
  const straight =
    (stage: Stage): Stage =>
    async (inputs, scope) => ({
      outputs: (await stage(inputs, scope)).outputs,
      pullBack: async (gradients) => scope.ownAll(await Tensor.copies(gradients.map(({ tensor }) => tensor))),
    });
  return { ...known, through: through && ((drawsOf) => straight(through(drawsOf))) };
}

/** It stops after a probe, unless that shows the gradients to be masked. */
async function searchBlindly(
  attempt: Attempt,
  attacker: Attacker,
  { epsilon, steps, patchSize, onStep }: Budget,
): Promise<void> {
  const { sample, best } = attempt;
  const { width, height } = sidesOf(sample.pixels.shape);
  if (attempt.steps >= steps) return;
  const { image, tried } = await squareSearch({
    ...{ original: sample.pixels, epsilon, tries: steps - attempt.steps },
    region: (patchSize !== undefined && best?.box) || [0, 0, width, height],
    draws: new Draws(attacker.settings.seed, 'square', sample.id),
    score(candidate) {
      attacker.task.signal?.throwIfAborted();
      onStep?.(1);
      return attempt.score(candidate, 1);
    },
    goesOn: ({ loss, worked }, done) =>
      !worked && (done < SHARE.probe * steps || attempt.progress(loss) >= MASKED * attempt.progress()),
  });
  await attempt.offer({ original: sample.pixels, current: image, gradients: tried, box: best?.box }, 'square');
}

/** All the stages, at one K. */
async function climb(
  samples: readonly Sample[],
  attacker: Attacker,
  budget: Budget,
): Promise<(Crafted & { isLost: boolean })[]> {
  const { steps: effort, k, against, patchSize } = budget;
  using scope = new Scope();
  const stages = patchSize === undefined ? FAINT : patchStages(patchSize);
  const attempts = await allOf(
    samples.map(async (sample) => {
      const harm = await ensembleLoss(sample, attacker, (own, member) => harmOf(own, member, k));
      return scope.own(new Attempt(sample, harm, attacker, budget));
    }),
  );
  /** The plan, and not what each image has used, is held to the effort. So no image's stages depend on its batch. */
  let left = effort;
  async function run(
    stage: string,
    wanted: number,
    takes: (attempt: Attempt) => boolean,
    make: (some: readonly Attempt[], budget: Budget) => Promise<Crafted[]>,
    round = 0,
  ): Promise<void> {
    const [some, steps] = [attempts.filter(takes), Math.min(left, Math.ceil(wanted))];
    left -= steps;
    if (some.length === 0 || steps === 0) return;
    const made = await make(some, { ...budget, steps });
    await allOf(made.map((crafted, item) => at(some, item).offer(crafted, stage, round)));
  }

  const [quick, thorough] = stages.names;
  await run(
    quick,
    DIRECT_STEPS,
    () => true,
    (some, own) => stages.quick(some, attacker, own),
  );
  for (const round of range(1 + RESTARTS).map((each) => each + 1)) {
    // Having worked on a surrogate says little, so a transfer gets its first run in any case.
    const takes = (attempt: Attempt): boolean =>
      round === 1
        ? attempt.isOpen || attacker.transfer !== undefined
        : attempt.isOpen && attempt.promises(at(WITHIN_REACH, Math.min(round - 2, 1)));
    const steps = effort * (round === 1 ? SHARE.first : SHARE.restart);
    await run(thorough, steps, takes, (some, own) => stages.thorough(some, attacker, own, round), round);
  }
  const isRandom = against?.defense.random === true;
  if (against?.through && !isRandom) {
    const isStuck = (attempt: Attempt): boolean =>
      attempt.isOpen && attempt.progress() <= MASKED * Math.abs(attempt.start);
    const known = straightThrough(against);
    await run('bpda', SHARE.straight * effort, isStuck, (some, own) =>
      stages.quick(some, attacker, { ...own, against: known }),
    );
  }
  const isOpen = (attempt: Attempt): boolean => attempt.isOpen;
  if (isRandom && against.through) {
    const known = { ...against, samples: Math.max(against.samples, MOST_DRAWS) };
    const isNear = (attempt: Attempt): boolean => attempt.isOpen && attempt.promises(at(WITHIN_REACH, 1));
    // One at a time, since each draw holds a tape.
    await run('eot', SHARE.float32 * effort, isNear, async (some, own) => {
      const made: Crafted[] = [];
      for (const attempt of some) {
        made.push(at(await stages.refine([attempt], attacker, { ...own, against: known }), 0));
        scope.own(at(made, -1).current);
      }
      for (const { current } of made) scope.release(current);
      return made;
    });
  }
  if (attacker.settings.precision !== 'float32') {
    const steps = (SHARE.float32 * effort) / (against?.samples ?? 1);
    await run('float32', steps, isOpen, (some, own) => stages.refine(some, attacker.inFloat32, own));
  }
  await allOf(attempts.filter(isOpen).map((attempt) => searchBlindly(attempt, attacker, budget)));

  return attempts.map((attempt) => {
    const { sample, best, steps: gradients, failure } = attempt;
    if (!best) throw new Error(`No stage of auto ran on "${sample.id}".`);
    const { original, current, box, stage, loss } = best;
    attempt.best = undefined;
    const isLost = !sample.trainingSet && loss < CHECK_MARGIN;
    return {
      original,
      current,
      box,
      gradients,
      isLost,
      stage: gradients > 0 && (isLost || sample.trainingSet) ? stage : undefined,
      failure: isLost ? undefined : failure,
    };
  });
}

/** An attack on a large K may fail, and leave a hit at a small one that could have been taken. So each K has its turn. */
async function craft(samples: readonly Sample[], attacker: Attacker, budget: Budget): Promise<Crafted[]> {
  using scope = new Scope();
  const best = new Map<Sample, Crafted>();
  let open = samples;
  for (const [turn, { k }] of (samples[0]?.cutoffs ?? [budget]).entries()) {
    const atK = open.map((sample) => ({
      ...sample,
      isPositive: sample.cutoffs?.[turn]?.isPositive ?? sample.isPositive,
    }));
    const made = await climb(atK, attacker, { ...budget, k });
    for (const [item, crafted] of made.entries()) {
      const [sample, earlier] = [at(open, item), best.get(at(open, item))];
      scope.own(crafted.current);
      const kept = !earlier || crafted.isLost ? crafted : earlier;
      best.set(sample, { ...kept, gradients: crafted.gradients + (earlier?.gradients ?? 0) });
    }
    open = open.filter((_, item) => at(made, item).isLost);
  }
  return [...best.values()].map((crafted) => ({ ...crafted, current: scope.release(crafted.current) }));
}

export const auto = defineAttack({
  name: 'auto',
  summary:
    'Runs direct, and then ever stronger attacks on the images that it has not worked on: APGD with restarts, float32, and a search with no gradients.',
  options: patch.options,
  minimizes: true,
  escalates: true,
  usesLabels: true,
  open: ({ effort }, { bounds }) => ({
    bounds,
    steps: effort,
    gradients: (steps, { earlyStop }) => (earlyStop ? Math.min(steps, DIRECT_STEPS) : steps),
    prepare: (attacker) => attacker.model(),
    craft,
  }),
  describe: ({ effort }) => ({
    notes: [
      `auto takes at most ${effort} steps an image and K, and fewer where it has worked or is far from working. A hit that it leaves is good evidence, and no proof.`,
    ],
  }),
});
