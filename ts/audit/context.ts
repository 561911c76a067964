/** Opens all that a spec names. An audit, a worker and `attack` all do so here, and each part adds its fingerprints. */

import { join } from 'node:path';
import { learnDefense } from '../attacks/adaptive.js';
import type { KnownDefense } from '../attacks/attack.js';
import { Attacker, type Materials, type Transfer } from '../attacks/attacker.js';
import { ATTACK_OPTIONS } from '../attacks/registry.js';
import { CAPTION_OPTIONS } from '../attacks/settings.js';
import { at } from '../base/arrays.js';
import { Draws } from '../base/draws.js';
import { lazy } from '../base/lazy.js';
import { contentPin, type Pins, pinsOf } from '../base/schema.js';
import { Scope } from '../base/scope.js';
import { flagOf } from '../base/wording.js';
import type { Entry } from '../data/corpus.js';
import type { Defended, Defense } from '../defenses/defense.js';
import { openDefense, optionsOfDefense } from '../defenses/registry.js';
import { withReplyCache } from '../models/vlm/cache.js';
import type { VisionLanguageModel } from '../models/vlm/model.js';
import type { Tensor } from '../native/tensor.js';
import { readIndexManifest } from '../rag/folder/format.js';
import { readEntries } from '../rag/folder/read.js';
import { countOf } from '../rag/stores/open.js';
import { folderOf, openStore, type Source } from '../rag/stores/registry.js';
import type { System } from '../rag/system.js';
import type { Target } from '../rag/target/target.js';
import { sha256, sha256File } from '../store/checksum.js';
import {
  attackPart,
  defensePart,
  type Fingerprints,
  namedPin,
  RECORDS,
  vectorPins,
  WORKERS,
  workerPins,
} from './fingerprints.js';
import type { Grouping } from './groups.js';
import type { Inputs } from './inputs.js';
import { type Models, openModels } from './models.js';
import { ADAPTIVE_OPTIONS, ANSWER_OPTIONS, RUN_OPTIONS, type RunSpec, realDefenses } from './spec.js';
import { openSystems, type Systems } from './systems.js';

/** What a run holds until it ends. */
export interface Resources {
  readonly scope: Scope;
  /** They are closed in turn, before the scope ends. */
  readonly files: { close(): Promise<void> }[];
}

export async function withResources<T>(use: (resources: Resources) => Promise<T>): Promise<T> {
  using scope = new Scope();
  const files: Resources['files'] = [];
  try {
    return await use({ scope, files });
  } finally {
    for (const file of files) await file.close();
  }
}

export interface Admission extends Defended {
  readonly seconds: number;
}

/** A defence in front of the audited system. */
export interface DeployedDefense {
  readonly defense: Defense;
  /** What the aware attacker holds. It is prepared when first asked for. */
  known(): Promise<KnownDefense>;
  /**
   * Takes one upload at a time, as a server would, so that its time is one upload's. A query's uploads meet the same
   * draws in every row, which pairs the rows.
   */
  admit(id: string, pixels: Tensor, scope: Scope, role?: 'retriever' | 'generator'): Promise<Admission>;
}

function deploy(
  defense: Defense,
  { seed, samples }: { readonly seed: number; readonly samples: number },
  signal: AbortSignal | undefined,
): DeployedDefense {
  return {
    defense,
    known: lazy(() => learnDefense(defense, samples)),
    async admit(id, pixels, scope, role = 'retriever') {
      const started = performance.now();
      const defended = at(
        await defense.apply([{ id, pixels, draws: new Draws(seed, 'score', role, id) }], scope, signal),
        0,
      );
      return { seconds: (performance.now() - started) / 1000, ...defended };
    },
  };
}

export interface Context extends Systems, Models {
  readonly spec: RunSpec;
  /** By name. */
  readonly attacks: Inputs['attacks'];
  readonly defenses: ReadonlyMap<string, DeployedDefense>;
  readonly grouping: Grouping | undefined;
  readonly materials: Materials;
  readonly attacker: Attacker;
  /** The generator with no cache before it, to ask it the same twice. */
  readonly uncachedGenerator: VisionLanguageModel | undefined;
  readonly target: Target | undefined;
}

interface Environment extends Resources {
  /** Where models' replies are kept. */
  readonly folder: string;
  /** Absent where nothing is stored or compared. */
  readonly fingerprints?: Fingerprints | undefined;
  readonly target?: Target | undefined;
  /** The clean files that the threat alters. Default: the queries' images. */
  readonly uploads?: readonly string[];
  /** Default: those that the spec names. A worker has its own copies. */
  openSystems?(): Promise<Systems>;
  /** Default: the registry's. */
  readonly openDefense?: typeof openDefense | undefined;
}

/** These options count only for some records, and are pinned with the first of them. */
const OF_SOME_RECORDS = [ANSWER_OPTIONS, CAPTION_OPTIONS, ATTACK_OPTIONS, ADAPTIVE_OPTIONS].flatMap(Object.keys);

/** Every other option is pinned for the whole run, so a new one is pinned unless it says otherwise. */
export function runPins(spec: RunSpec, { grouping }: Pick<Inputs, 'grouping'>): Pins {
  const options = Object.entries(RUN_OPTIONS).filter(([name]) => !OF_SOME_RECORDS.includes(name));
  return {
    ...pinsOf(Object.fromEntries(options), spec),
    '--threat': spec.threat,
    '--group-by': grouping ? contentPin(grouping.digest) : 'none',
  };
}

/** The entries whose images may serve as references. */
async function pooledEntries(index: Source, spec: RunSpec): Promise<Entry[]> {
  const folder = folderOf(index);
  if (folder !== undefined) {
    const manifest = await readIndexManifest(folder);
    return manifest.images === 0 ? [] : await readEntries(folder, manifest);
  }
  using store = await openStore(index, { ...spec, onNotice: undefined });
  const { images } = await countOf(store, await store.describe());
  return await store.sample(spec.poolSize, true, images);
}

/** An index holds its images' paths, and the files may have changed since. Every other pool is pinned with the run. */
async function poolPins(index: Source, spec: RunSpec): Promise<Pins> {
  const digests: string[] = [];
  for (const file of new Set((await pooledEntries(index, spec)).flatMap(({ image }) => image ?? []))) {
    // An image that is gone is a fault only when it is chosen.
    digests.push(await sha256File(file).catch(() => 'unreadable'));
  }
  return digests.length > 0 ? { "the index's image files": contentPin(sha256(digests.join())) } : {};
}

async function pinAttacks(
  spec: RunSpec,
  { attacks, materials }: Inputs,
  captioner: Models['captioner'],
  fingerprints: Fingerprints,
): Promise<void> {
  const index = materials.references ? undefined : spec.index;
  const pool = lazy(async () => (index === undefined ? {} : poolPins(index, spec)));
  const isStore = index !== undefined && folderOf(index) === undefined;
  for (const attack of attacks.values()) {
    const part = attackPart(attack.name);
    const flags = [...Object.keys(attack.options).map(flagOf), '--attack'];
    await fingerprints.add(part, { ...pinsOf(attack.options, spec), ...(await attack.pins?.()) }, flags);
    if (attack.captions) {
      const pins = { '--captioner': namedPin(captioner), ...(captioner && pinsOf(CAPTION_OPTIONS, spec)) };
      await fingerprints.add(part, pins, ['--captioner']);
    }
    // A store holds no embedding of an image alone, so its files are embedded. A folder's are opened only on demand,
    // and a worker gets those from the coordinator.
    const opensFiles = (attack.references === 'files' || (attack.captions && captioner)) && !spec.isWorker;
    if (attack.references && (isStore || opensFiles)) await fingerprints.add(part, await pool(), ['--image-root']);
  }
}

function attackerOf(
  spec: RunSpec,
  { system, surrogates }: Systems,
  make: (system: System, transfer?: Transfer) => Attacker,
): Attacker {
  const [first, ...others] = surrogates;
  if (!first) return make(system);
  const aided = !spec.plainTransfer;
  return make(first, { others: others.map((other) => make(other, { others: [], aided })), aided });
}

export async function openContext(spec: RunSpec, inputs: Inputs, environment: Environment): Promise<Context> {
  const { scope, files, folder, fingerprints, target } = environment;
  const { attacks, grouping, materials } = inputs;

  let uncachedGenerator: VisionLanguageModel | undefined;
  const { generator, captioner } = await openModels(spec.models, scope, spec, async (model, role) => {
    if (role === 'generator') uncachedGenerator = model;
    const cached = await withReplyCache(model, repliesFile(folder, role));
    files.push(cached);
    return cached;
  });
  const answering = { '--generator': namedPin(generator), ...(generator && pinsOf(ANSWER_OPTIONS, spec)) };
  await fingerprints?.add(RECORDS, answering, ['--generator']);
  if (fingerprints) await pinAttacks(spec, inputs, captioner, fingerprints);

  const systems = await (environment.openSystems?.() ?? openSystems(spec, inputs, scope, fingerprints));
  if (!target) await fingerprints?.add(RECORDS, await vectorPins(systems.system), ['--index']);
  await fingerprints?.add(WORKERS, workerPins(systems.system), ['--index']);

  const defenses = new Map<string, DeployedDefense>();
  const around = {
    ...spec,
    encoder: systems.system.encoder,
    guarded: inputs.bank && { system: systems.system, k: at(spec.k, 0), queries: inputs.queries, bank: inputs.bank },
    queryImages: inputs.queries.map(({ image }) => image).filter(Boolean),
    uploads: environment.uploads,
    isPinned: (identity: string) => Object.values(fingerprints?.expected ?? {}).includes(contentPin(sha256(identity))),
  };
  for (const name of realDefenses(spec)) {
    const defense = scope.own(await (environment.openDefense ?? openDefense)(name, around, spec));
    const pins = { [`the defence ${defense.name}`]: contentPin(sha256(defense.identity)) };
    const flags = optionsOfDefense(name).map(flagOf);
    await fingerprints?.add(defensePart(name, false), pins, flags);
    const sampling = defense.random && pinsOf(ADAPTIVE_OPTIONS, spec);
    if (spec.adaptive) await fingerprints?.add(defensePart(name, true), { ...pins, ...sampling }, flags);
    defenses.set(name, deploy(defense, spec, spec.signal));
  }
  const vision = spec.generatorTransfer ? undefined : generator?.vision;
  const attacker = attackerOf(spec, systems, (system, transfer) =>
    scope.own(new Attacker(system, spec, materials, spec, captioner, transfer, vision)),
  );
  return {
    ...systems,
    spec,
    attacks,
    defenses,
    grouping,
    materials,
    attacker,
    generator,
    captioner,
    uncachedGenerator,
    target,
  };
}

export function repliesFile(folder: string, role: string): string {
  return join(folder, `replies-${role}.jsonl`);
}
