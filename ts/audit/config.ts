/** What a run was made with, as its results state it. */

import { resolve } from 'node:path';
import { choosePool } from '../attacks/attacker.js';
import type { ATTACK_OPTIONS } from '../attacks/registry.js';
import type { Option, Parsed } from '../base/schema.js';
import { openGpu } from '../graph/gpu/device.js';
import { instructionSets } from '../native/machine.js';
import type { Fusion } from '../rag/fusion.js';
import type { StoreSummary } from '../rag/stores/open.js';
import { fullNameOf } from '../rag/stores/registry.js';
import type { Context } from './context.js';
import { controlEpsilons } from './plan.js';
import { RUN_OPTIONS, type RunSpec } from './spec.js';
import { indexOf } from './systems.js';

/** The settings that stand in `config` as they were given. */
type Stated =
  | 'seed'
  | 'precision'
  | 'device'
  | 'stepSize'
  | 'earlyStop'
  | 'poolSize'
  | 'captionEvery'
  | 'captionPrompt'
  | 'preset'
  | 'prompt'
  | 'maxTokens'
  | 'steps'
  | 'k'
  | 'limit'
  | 'relevance'
  | 'smallestEpsilon'
  | 'preprocess'
  | 'plainTransfer'
  | 'groupBy'
  | 'adaptive'
  | 'samples'
  | 'defenses'
  | 'questionWeight';
type OfAttacks = Parsed<typeof ATTACK_OPTIONS>;
type Defaulted = { [Name in keyof OfAttacks]: undefined extends OfAttacks[Name] ? never : Name }[keyof OfAttacks];

/** It also holds every other option that bears on the records and can hold no secret. */
export interface AuditConfig
  extends Pick<RunSpec, Stated>,
    Partial<Pick<RunSpec, 'captions' | 'references' | 'captionTokens'>>,
    Pick<OfAttacks, Defaulted>,
    Partial<Omit<OfAttacks, Defaulted>> {
  readonly threat: 'query' | 'two-image' | 'catalogue';
  readonly attacks: readonly string[];
  readonly epsilons: readonly number[];
  readonly randomEpsilons: readonly number[];
  /** Under the two-image threat: the file that is added to the generator's image. Absent: the built-in one, or none. */
  readonly generatorPerturbation: string | undefined;
  /** Under that threat: whether the generator's image is crafted for each query, and has no file added. */
  readonly generatorCrafted?: boolean | undefined;
  /** Where an attack on the generator takes its gradients, if there is one. */
  readonly generatorAccess?: 'white-box' | 'transfer' | undefined;
  readonly retriever: string;
  /** The model that the attacks were crafted on, if that is not the retriever. Several are joined by commas. */
  readonly surrogate: string | undefined;
  readonly surrogates: readonly string[];
  /** The service that was scored, with no secret. `retriever` is then the same. */
  readonly target: string | undefined;
  /** By name, the commit of each model that came from the hub. */
  readonly commits: Readonly<Record<string, string>>;
  readonly queries: string;
  /** A folder, or a store's name or URL with no secret. */
  readonly index: string;
  /** For a store: how it searches, and how well the retriever reproduced the vectors of the entries that were checked. */
  readonly store?: Pick<StoreSummary, 'name' | 'search' | 'checked' | 'cosine'> | undefined;
  readonly entries: number;
  readonly fusion: Fusion;
  /** How the index adds an entry's image and text, if any entry has an image. */
  readonly entryFusion: { readonly fusion: Fusion; readonly textWeight: number } | undefined;
  readonly referencePool: string;
  /** The model's name, or `none`. */
  readonly generator: string;
  /** The model's name. Absent: the bank's nearest text. */
  readonly captioner: string | undefined;
  readonly instructionSet: string;
  /** The card's name, where this process took gradients on one. */
  readonly gpu?: string | undefined;
}

/** The `generator` of a target that writes its own answers. */
export const SERVICE = 'the service';

/** These stand in `config` under other names. */
const RENAMED = ['epsilon', 'randomEpsilon', 'defense'];

/** `serviceAnswers`: whether the target's replies held answers. `ofThreat`: what the threat has made of its options. */
export async function describeRun(
  context: Context,
  serviceAnswers: boolean,
  ofThreat: Partial<AuditConfig> = {},
): Promise<AuditConfig> {
  const { spec, system, surrogates, generator, captioner, target, materials } = context;
  const { entries, images, fusion, textWeight } = system.manifest;
  const { store } = system;
  const isSampled = store && !materials.references && surrogates.length === 0 && store.references < images;
  const names = surrogates.map(({ encoder }) => encoder.name);
  const models = [...[system, ...surrogates].map(({ encoder }) => encoder), generator, captioner];
  const stated = Object.entries<Option>(RUN_OPTIONS)
    .filter(([name, { pin, secret }]) => pin !== 'none' && !secret && !RENAMED.includes(name))
    .map(([name]) => [name, Reflect.get(spec, name)]);
  const takesSteps = [...context.attacks.values()].some(({ onGenerator, steps }) => onGenerator && steps);
  return {
    ...(Object.fromEntries(stated) as AuditConfig),
    threat: spec.threat as AuditConfig['threat'],
    attacks: [...context.attacks.keys()],
    defenses: spec.defenses,
    epsilons: spec.epsilon,
    randomEpsilons: controlEpsilons(spec),
    generatorPerturbation: undefined,
    retriever: target?.name ?? system.encoder.name,
    surrogate: names.join(', ') || undefined,
    surrogates: names,
    target: target?.name,
    commits: Object.fromEntries(
      models.flatMap((model) => (model?.commit === undefined ? [] : [[model.name, model.commit]])),
    ),
    queries: resolve(spec.queries),
    index: fullNameOf(indexOf(spec)),
    ...(store && { store: { name: store.name, search: store.search, checked: store.checked, cosine: store.cosine } }),
    entries,
    fusion: system.fusion,
    entryFusion: images > 0 ? { fusion, textWeight } : undefined,
    referencePool: isSampled
      ? `up to ${store.references} of the knowledge base's ${images} images`
      : (await choosePool(materials, images)).description,
    generator: generator?.name ?? (serviceAnswers ? SERVICE : 'none'),
    ...((ofThreat.generatorCrafted || takesSteps) && {
      generatorAccess: context.attacker.vision ? 'white-box' : 'transfer',
    }),
    captioner: captioner?.name,
    instructionSet: instructionSets().active,
    ...(spec.device === 'cuda' && spec.queue === undefined && { gpu: (await openGpu()).name }),
    ...ofThreat,
  };
}
