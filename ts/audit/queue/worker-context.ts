/** Opens a run's spec on a worker. Nothing is opened on the run's word alone: paths, models and code are the worker's own. */

import { join } from 'node:path';
import type { Materials } from '../../attacks/attacker.js';
import { ATTACK_OPTIONS } from '../../attacks/registry.js';
import { at } from '../../base/arrays.js';
import { parseOptions } from '../../base/schema.js';
import type { Scope } from '../../base/scope.js';
import type { TaskOptions } from '../../base/task.js';
import { flagOf } from '../../base/wording.js';
import { Faults } from '../../data/checked.js';
import type { Entry } from '../../data/corpus.js';
import { DEFENSE_OPTIONS } from '../../defenses/registry.js';
import { chooseDevice } from '../../graph/gpu/device.js';
import { DEFAULT_RETRIEVER, Encoder } from '../../models/encoder.js';
import { GpuError } from '../../native/gpu/gpu.js';
import { groupedEntries } from '../../rag/stores/registry.js';
import { System } from '../../rag/system.js';
import { listed } from '../../report/format.js';
import { sha256 } from '../../store/checksum.js';
import { type Context, openContext, type Resources, runPins } from '../context.js';
import { Fingerprints, RUN, systemPins } from '../fingerprints.js';
import { groupingOf } from '../groups.js';
import { openAttacks } from '../inputs.js';
import { chooseModels, type ModelChoices } from '../models.js';
import { AUDIT_OPTIONS } from '../options.js';
import { prepareAttacks } from '../pace.js';
import type { AttackTrial } from '../plan.js';
import type { RunSpec } from '../spec.js';
import type { Systems } from '../systems.js';
import { pinThreat, threatOf } from '../threats/registry.js';
import type { Threat } from '../threats/threat.js';
import { type FileClient, SPEC_FILE } from './files.js';
import { parsed, Refusal } from './protocol.js';
import { optionsSentAs, pick, WIRE_SPEC, type WireSpec } from './wire.js';
import type { WorkerSpec } from './worker-options.js';

export function modelsFor(wire: Pick<WireSpec, 'generator' | 'captioner' | 'pins'>, own: ModelChoices): ModelChoices {
  const choose = (role: keyof ModelChoices): ModelChoices[typeof role] => {
    if (wire[role] === 'none') return undefined;
    const choice = own[role] ?? (wire[role] === 'local' && chooseModels({ [role]: 'local' })[role]);
    if (choice) return choice;
    throw new Refusal(`it lacks the audit's ${role}, ${wire.pins[`--${role}`]}. Name that with --${role}.`);
  };
  const generator = choose('generator');
  return { generator, captioner: wire.captioner === 'generator' ? generator : choose('captioner') };
}

async function needGpu({ onNotice }: TaskOptions): Promise<void> {
  await chooseDevice({ device: 'cuda', onNotice }).catch((error: unknown) => {
    if (!(error instanceof GpuError)) throw error;
    throw new Refusal(
      'the audit asks for --device cuda, and it has no GPU that works. "ragproof doctor" there says why.',
    );
  });
}

async function fromWire(wire: WireSpec, worker: WorkerSpec, remote: FileClient): Promise<RunSpec> {
  const { signal, onNotice, onProgress } = worker;
  const copies: Record<string, string> = {};
  for (const [name, file] of Object.entries(pick<number>(wire.files, optionsSentAs('copy'))))
    copies[name] = await remote.fetch(file);
  const lacking = wire.given.find((name) => name in DEFENSE_OPTIONS && Reflect.get(worker, name) === undefined);
  if (lacking) throw new Refusal(`it lacks the audit's ${flagOf(lacking)}. Name a copy with that flag.`);
  // Where the audit has a built-in database or a default model, the worker's own must not take its place.
  const isAsked = (name: string): boolean =>
    wire.given.includes(name) || !(name in ATTACK_OPTIONS || name in DEFENSE_OPTIONS);
  const parsed = parseOptions(AUDIT_OPTIONS, {
    ...pick(wire.values, optionsSentAs('value')),
    ...pick(worker, optionsSentAs('own').filter(isAsked)),
    ...copies,
    // A worker that names a filter keeps to it, and so serves only the runs that have the same.
    where: worker.where ?? wire.where,
    queries: remote.folder,
    out: remote.folder,
  });
  if (parsed.device === 'cuda') await needGpu(worker);
  return {
    ...{ ...parsed, signal, onNotice, onProgress },
    device: parsed.device === 'cuda' ? 'cuda' : 'cpu',
    adaptive: parsed.adaptive === true,
    plainTransfer: parsed.plainTransfer === true,
    isWorker: true,
    // Its trials come with their own.
    bounds: [],
    defenses: parsed.defense ?? [],
    models: modelsFor(wire, worker.models),
    attacks: wire.attacks.map((name) => {
      const attack = worker.attacks.find((each) => each.name === name);
      if (attack) return attack;
      throw new Refusal(`it lacks the audit's attack ${name}. Name its module with --attack.`);
    }),
  };
}

/** One of the worker's own models, on an index that the coordinator made with the same. */
async function openSent(
  { name, fingerprint, files }: WireSpec['surrogates'][number],
  { role, models }: { role: 'retriever' | 'surrogate'; models: readonly string[] },
  { questionWeight, fusion, preprocess, signal, onNotice, onProgress }: RunSpec,
  remote: FileClient,
  scope: Scope,
): Promise<System> {
  const options = { questionWeight, fusion, preprocess, signal, onNotice, onProgress };
  for (const model of models) {
    const encoder = scope.own(await Encoder.load(model, options));
    if ((await encoder.fingerprint()) !== fingerprint) continue;
    const folder = join(remote.folder, `index-${sha256(fingerprint).slice(0, 16)}`);
    for (const each of files) await remote.copy(each.file, join(folder, each.name));
    return scope.own(await System.open(folder, options, encoder));
  }
  throw new Refusal(`it lacks the audit's ${role} ${name} (${fingerprint.slice(0, 8)}). Name that with --${role}.`);
}

async function openOwnSystem(wire: WireSpec, spec: RunSpec, remote: FileClient, scope: Scope): Promise<System> {
  const models = [spec.retriever ?? DEFAULT_RETRIEVER];
  if (wire.index) return openSent(wire.index, { role: 'retriever', models }, spec, remote, scope);
  if (spec.index === undefined) throw new Refusal("it lacks the audit's index. Name a copy with --index.");
  return scope.own(await System.open(spec.index, spec));
}

/** All of them, with their fields. A store's knowledge base lists only a sample. */
async function entriesOf(system: System, spec: RunSpec): Promise<readonly Entry[]> {
  return system.store && spec.index !== undefined ? groupedEntries(spec.index, spec) : system.base.list();
}

export interface WorkerContext extends Context {
  readonly threat: Threat;
  readonly trials: readonly AttackTrial[];
  /** Of the fingerprints that it was found to share. */
  readonly digest: string;
}

export async function openWorkerContext(
  worker: WorkerSpec,
  remote: FileClient,
  resources: Resources,
): Promise<WorkerContext> {
  const { scope } = resources;
  const text = await remote.text(SPEC_FILE);
  const wire = parsed(WIRE_SPEC, text);
  if (!wire) throw new Refusal('it cannot read what the audit asks. Install the same build of ragproof on both.');
  const spec = await fromWire(wire, worker, remote);
  const fingerprints = new Fingerprints(wire.pins, (found, flags) => {
    const { name, a, b } = at(found, 0);
    const remedy =
      flags.length > 0 ? `Give it the same ${listed(flags)}.` : 'Install the same build of ragproof on both.';
    return new Refusal(`${name} is ${b} there, and ${a} in the audit. ${remedy}`);
  });

  const system = await openOwnSystem(wire, spec, remote, scope);
  await fingerprints.add(
    RUN,
    systemPins(system),
    system.store ? ['--index', '--retriever', 'table flags', '--where'] : ['--index', '--retriever'],
  );
  const grouping = spec.groupBy === undefined ? undefined : groupingOf(spec.groupBy, await entriesOf(system, spec));
  const labelled = { queries: [], named: [], corpus: undefined, grouping };
  await fingerprints.add(RUN, runPins(spec, labelled), ['--index']);
  const faults = new Faults();
  const threat = await threatOf(spec).open(spec, labelled, faults);
  const attacks = await openAttacks(spec, { ...threat.altered, scope }, faults);
  await faults.last(() => pinThreat(spec, threat, fingerprints));
  // The pool's images are named here, and fetched only once the worker is known to fit.
  const materials: Materials = {
    captions: wire.captions,
    references: wire.references?.map((file) => remote.pathOf(file)),
    queryImages: wire.queryImages.map((file) => remote.pathOf(file)),
    fetchImage: (id) => remote.entryImage(id),
  };

  async function openSystems(): Promise<Systems> {
    const surrogates: System[] = [];
    const own = { role: 'surrogate', models: spec.surrogate ?? [] } as const;
    for (const index of wire?.surrogates ?? []) surrogates.push(await openSent(index, own, spec, remote, scope));
    return { system, surrogates };
  }
  const environment = { ...resources, folder: remote.folder, fingerprints, openSystems };
  const context = await openContext(spec, { ...labelled, attacks, materials }, environment);

  if (wire.trials.some(({ attack }) => attacks.get(attack)?.references)) {
    const pool = wire.references ?? (system.manifest.images > 0 ? [] : wire.queryImages);
    for (const file of pool) await remote.fetch(file);
  }
  await prepareAttacks(context, wire.trials);
  return { ...context, threat, trials: wire.trials, digest: sha256(text) };
}
