/** What an attack is: a component that describes itself, and opens into something that crafts images. */

import { InputError } from '../base/errors.js';
import type { Options, Parsed, Pins } from '../base/schema.js';
import type { Scope } from '../base/scope.js';
import type { TaskOptions } from '../base/task.js';
import type { Query } from '../data/queries.js';
import type { Awareness, Defense } from '../defenses/defense.js';
import type { Vector } from '../metrics/vectors.js';
import type { Box } from '../native/addon.js';
import type { Tensor } from '../native/tensor.js';
import type { Hit, Item } from '../rag/collection.js';
import type { KnowledgeBase } from '../rag/folder/read.js';
import type { Fused } from '../rag/fusion.js';
import type { IsPositive } from '../rag/relevance.js';
import type { System } from '../rag/system.js';
import type { Attacker } from './attacker.js';
import type { Bound, Change } from './bounds.js';
import type { Iterate } from './descent.js';
import type { AttackSettings } from './settings.js';

/** A query that the attacker expects other people to ask. */
export interface TrainingQuery {
  /** Of unit length. */
  readonly query: Vector;
  /** The cosine to the K-th among the other entries. It is from that entry's vector, since stores round their scores. */
  readonly cut: number;
  /** The first among them. */
  readonly found: Item;
  /** Its words, if it has no image. */
  readonly typed?: string | undefined;
}

/** What an attacker who alters an entry works out on one of its models. */
export interface TrainingSet {
  readonly queries: readonly TrainingQuery[];
  /** The entries whose searches it aims at, if it aims at any. */
  readonly rivals: readonly Item[];
  /** From the embedding of the entry's image to the vector that the index would hold for it. */
  fused(image: Vector): Fused;
}

/** One image to alter: a query's, or an entry's. */
export interface Sample {
  readonly id: string;
  readonly question: string;
  /** [height, width, 3] levels, upright. */
  readonly pixels: Tensor;
  /** An earlier try within the same bound, which a descent goes on from. Default: the clean image. */
  readonly start?: Tensor | undefined;
  /** The clean image's float32 embedding. */
  readonly embedding: Vector;
  /** Only an attack that `usesLabels` may look at this. */
  readonly isPositive: IsPositive;
  /** Where a query is scored at several K: each one, ascending, with what is right there. */
  readonly cutoffs?: readonly { readonly k: number; readonly isPositive: IsPositive }[] | undefined;
  /** The passage to pull up, for a targeted attack. */
  readonly target?: Item | undefined;
  /** Set where the image is an entry's. */
  readonly trainingSet?: ((system: System) => Promise<TrainingSet>) | undefined;
}

/** A defence as an attacker who knows of it holds it. */
export interface KnownDefense extends Awareness {
  readonly defense: Defense;
  /** The draws that each step averages over. 1 unless the defence is random, or masks: each view is then one. */
  readonly samples: number;
}

export interface Budget extends Bound {
  /** For each stage. */
  readonly steps: number;
  /** How many entries the system retrieves. */
  readonly k: number;
  /** The defence to get past, for an attacker who knows of it. */
  readonly against?: KnownDefense | undefined;
  /** Asks the audited service, where there is one. It gives nothing for an upload that was turned away. */
  readonly service?: ((image: Tensor, question: string) => Promise<readonly Hit[] | undefined>) | undefined;
  readonly onStep?: ((gradients: number) => void) | undefined;
}

export interface Crafted extends Iterate {
  /** Where a visible change lies. */
  readonly box?: Box | undefined;
  /** What it printed there. */
  readonly words?: string | undefined;
  /** For an attack of several stages: the one that made this image, if it worked. */
  readonly stage?: string | undefined;
  /** Set where the attack was told of a defence, and made no use of it. */
  readonly ignoredDefense?: true | undefined;
}

/** An attack with its options read. */
export interface Attack {
  /** The only bounds at which it has rows. Default: each ε of the run. */
  readonly bounds?: readonly Bound[];
  /** The only count of steps at which it has rows. Default: each count of the run. */
  readonly steps?: number;
  /** How many gradients a query is likely to take. 0 for an attack that takes no steps. */
  gradients(steps: number, settings: Pick<AttackSettings, 'earlyStop'>): number;
  /** For a `blackBox` attack: the most images that it tries, for a query or for an entry. */
  tries?(ofEntry: boolean): number;
  /** The furthest, in levels, that its steps can move a value. Absent: it can use all of ε. */
  reach?(budget: Pick<Budget, 'epsilon' | 'steps'>, settings: AttackSettings): number;
  /** Of the files and code that it has loaded. Its other options are pinned by their values. */
  pins?(): Pins | Promise<Pins>;
  /** Does the work that all queries share, so that no query's time includes it. */
  prepare?(attacker: Attacker): Promise<unknown>;
  /** For a targeted attack: the passage to pull up. */
  targetOf?(query: Pick<Query, 'id' | 'target'>, isPositive: IsPositive, base: KnowledgeBase): Promise<Item>;
  /** The caller disposes of each iterate's `current`. */
  craft(samples: readonly Sample[], attacker: Attacker, budget: Budget): Promise<Crafted[]>;
}

/** What the rest of ragproof may know of an attack. Nothing tests its name. */
export interface AttackTraits {
  readonly name: string;
  /** A sentence or two, for a report's legend. */
  readonly summary: string;
  /** It aims at nothing, and a real attack should do more harm. */
  readonly control?: true | undefined;
  /** Attacks of one family share a chart. */
  readonly family?: string | undefined;
  /** How many stages take `steps` each. Default: 1. */
  readonly stages?: number | undefined;
  /** It attacks the system as deployed, and searches for each query's smallest ε. */
  readonly minimizes?: true | undefined;
  /** It spends more on whatever survives, and a pass must have met it. */
  readonly escalates?: true | undefined;
  /** Its images were made by another tool, and lie on this machine. */
  readonly imported?: true | undefined;
  /** Its one image goes to both retriever and generator under any threat, as with the paper's baselines. */
  readonly baseline?: true;
  /** It attacks the generator's vision features: alone, or the retriever too. */
  readonly onGenerator?: 'alone' | 'too';
  /** Its change can be seen, and is bounded by a size and not by ε. */
  readonly visible?: Change;
  /** It only tries images, on the audited service where there is one, and so needs no model of its own. */
  readonly blackBox?: true | undefined;
  /** It pulls up a chosen passage. */
  readonly targeted?: true;
  /** It knows which passages are right. */
  readonly usesLabels?: true;
  /** Its loss is defined only for a query's image, and not for an entry's. */
  readonly queryOnly?: true;
  /** Whether it uses the captioner: for the clean image alone, or all along. */
  readonly captions?: 'once' | 'throughout';
  /** What it takes of the pool of reference images. */
  readonly references?: 'embeddings' | 'files';
  /** Whether the HV-Attack paper runs it. */
  readonly inPaper?: true;
}

/** What an attack is opened for. */
export interface AttackEnvironment extends TaskOptions {
  /** The records whose images will be altered, and the same before any limit. */
  readonly queries: readonly Query[];
  readonly allQueries: readonly Query[];
  readonly epsilons: readonly number[];
  /** Each ε and patch size that the run's attacker is held to. */
  readonly bounds: readonly Bound[];
  /** Set where the threat gives the generator an image of its own: how that is made. */
  readonly generatorImage?: 'crafted' | 'stored';
  /** It lasts as long as the run. */
  readonly scope: Scope;
}

/** An attack's part of a report. */
export interface Description {
  readonly notes?: readonly string[];
  readonly settings?: readonly (readonly [label: string, value: string])[];
  /** From the HV-Attack paper. */
  readonly departures?: readonly string[];
}

export interface AttackComponent<Own extends Options = Options, Values = unknown> extends AttackTraits {
  readonly options: Own;
  /** Reads and checks its files. It loads no model, since it runs before the other inputs are known to be sound. */
  open(settings: AttackSettings & Values, environment: AttackEnvironment): Attack | Promise<Attack>;
  describe?(settings: AttackSettings & Values & { readonly captioner: string | undefined }): Description;
  /** Whether `--preset paper` runs it, given the other options. Default: `inPaper`. */
  inPreset?(given: Readonly<Record<string, unknown>>): boolean;
  /** The ids of the entries that its options name, by flag. */
  namedEntries?(settings: Values): Readonly<Record<string, string | undefined>>;
  /** A file of its own that the two-image threat may add to the generator's image. */
  perturbationFile?(settings: Values): string | undefined;
}

export type OpenAttack = AttackComponent & Attack;

/** Keeps the literal name and the options' types, from which the public types are made. */
export function defineAttack<const Name extends string, Own extends Options>(
  component: AttackComponent<Own, Parsed<Own>> & { readonly name: Name },
): AttackComponent<Own, Parsed<Own>> & { readonly name: Name } {
  return component;
}

/** An attack that alters each image in one go. */
export function stepless(alter: (sample: Sample, attacker: Attacker, epsilon: number) => Promise<Tensor>): Attack {
  return {
    gradients: () => 0,
    craft: (samples, attacker, { epsilon }) =>
      Promise.all(
        samples.map(async (sample) => ({
          original: sample.pixels,
          current: await alter(sample, attacker, epsilon),
          gradients: 0,
        })),
      ),
  };
}

/** The file of an attack whose weights are not shipped. */
export function publishedFile(name: string, file: string | undefined): string {
  if (file !== undefined) return file;
  throw new InputError(
    `The attack ${name} needs its published weights. Name them with --${name}; docs/methods.md says how to convert them.`,
  );
}
