/** What a run was made with, as its results state it. */
import { resolve } from 'node:path';
import { choosePool } from '../attacks/materials.js';
import { openGpu } from '../graph/gpu/device.js';
import { instructionSets } from '../native/machine.js';
import type { Fusion } from '../rag/fusion.js';
import type { StoreSummary } from '../rag/stores/open.js';
import { fullNameOf } from '../rag/stores/source.js';
import type { Inputs } from './inputs.js';
import type { AuditOptions, AuditSettings } from './options.js';
import { indexOf } from './setup.js';
import type { Stand } from './stand.js';

export interface AuditConfig extends AuditSettings {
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
  readonly questionWeight: number;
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

/** `serviceAnswers`: whether the target's replies held answers. */
export async function describeRun(
  options: AuditOptions,
  settings: AuditSettings,
  { materials }: Inputs,
  { system, surrogates, speakers, target }: Stand,
  serviceAnswers = false,
): Promise<AuditConfig> {
  const { entries, images, fusion, textWeight } = system.manifest;
  const { store } = system;
  const isSampled = store && !materials.references && surrogates.length === 0 && store.references < images;
  const names = surrogates.map(({ encoder }) => encoder.name);
  const models = [...[system, ...surrogates].map(({ encoder }) => encoder), speakers.generator, speakers.captioner];
  return {
    retriever: target?.name ?? system.encoder.name,
    surrogate: names.join(', ') || undefined,
    surrogates: names,
    target: target?.name,
    commits: Object.fromEntries(
      models.flatMap((model) => (model?.commit === undefined ? [] : [[model.name, model.commit]])),
    ),
    queries: resolve(options.queries),
    index: fullNameOf(indexOf(options)),
    ...(store && { store: { name: store.name, search: store.search, checked: store.checked, cosine: store.cosine } }),
    entries,
    questionWeight: system.questionWeight,
    fusion: system.fusion,
    entryFusion: images > 0 ? { fusion, textWeight } : undefined,
    ...settings,
    referencePool: isSampled
      ? `up to ${store.references} of the knowledge base's ${images} images`
      : (await choosePool(materials, images)).description,
    generator: speakers.generator?.name ?? (serviceAnswers ? 'the service' : 'none'),
    captioner: speakers.captioner?.name,
    instructionSet: instructionSets().active,
    ...(settings.device === 'cuda' && options.queue === undefined && { gpu: (await openGpu()).name }),
  };
}
