/** Opens on a worker what `openStand` opens in an audit's own process. */
import { Attacker } from '../../attacks/attacker.js';
import { type Materials, universalOr } from '../../attacks/materials.js';
import type { Perturbation } from '../../attacks/perturbation.js';
import type { Scope } from '../../base/scope.js';
import type { Entry } from '../../data/corpus.js';
import { filterOptions, openDefense } from '../../defenses/catalogue.js';
import { chooseDevice } from '../../graph/gpu/device.js';
import type { Vector } from '../../metrics/vectors.js';
import { GpuError } from '../../native/gpu/errors.js';
import { filterOf } from '../../rag/stores/filter.js';
import { groupedEntries } from '../../rag/stores/source.js';
import { System } from '../../rag/system.js';
import { prepareAttacks } from '../complete.js';
import { groupingOf } from '../groups.js';
import { type Guard, guardOf } from '../guard.js';
import type { AttackTrial, Catalogue } from '../plan.js';
import { type Keeping, type KeptRun, runOf } from '../run.js';
import { attackerOf, type Files, openCachedSpeakers } from '../stand.js';
import { BRIEF, type Brief } from './brief.js';
import { checkFit, digestOfFit, fitOf, systemFit, usesPool } from './fit.js';
import { attacksFor, type Kit, speakersFor, surrogatesFor } from './kit.js';
import { type Borrower, BRIEF_FILE } from './lending.js';
import type { WorkerOptions } from './options.js';
import { parsed, Refusal } from './protocol.js';

export interface Workplace {
  readonly attacks: Catalogue;
  readonly trials: readonly AttackTrial[];
  /** The digest of what it has in common with the audit. */
  readonly fit: string;
  runOn(keeping: Keeping): KeptRun;
}

/** An attacker that gets the entries' images from the coordinator, and never opens a path that an index holds. */
class DistantAttacker extends Attacker {
  #ids: Map<string | undefined, string> | undefined;

  constructor(
    /** Absent where no attack opens a reference's file. */
    private readonly borrower: Borrower | undefined,
    ...rest: ConstructorParameters<typeof Attacker>
  ) {
    super(...rest);
  }

  override async referenceFor(embedding: Vector): Promise<{ file: string; vector: Vector }> {
    const [{ file, vector }, { files }] = [await super.referenceFor(embedding), await this.references()];
    if (!files) return { file, vector };
    this.#ids ??= new Map([...files].map(([id, image]) => [image, id]));
    return { file: (await this.borrower?.entryPicture(this.#ids.get(file) ?? file)) ?? '', vector };
  }
}

async function perturbationOf(wanted: Brief['universal'], borrower: Borrower): Promise<Perturbation | undefined> {
  return wanted && universalOr(wanted.file === undefined ? undefined : await borrower.borrow(wanted.file));
}

/** The pool's images are named here, and fetched only once the worker is known to fit. */
async function materialsOf(brief: Brief, borrower: Borrower): Promise<Materials> {
  return {
    captions: brief.captions,
    references: brief.references?.map((file) => borrower.pathOf(file)),
    queryImages: brief.queryImages.map((file) => borrower.pathOf(file)),
    xtransfer: await perturbationOf(brief.xtransfer, borrower),
    universal: await perturbationOf(brief.universal, borrower),
  };
}

/** All of them, with their fields. A store's knowledge base lists only a sample. */
async function entriesOf(system: System, options: WorkerOptions): Promise<readonly Entry[]> {
  return system.store ? groupedEntries(options.index, options) : system.base.list();
}

async function guardsOf(
  brief: Brief,
  { encoder }: System,
  scope: Scope,
  options: WorkerOptions,
): Promise<Map<string, Guard>> {
  if (brief.ownDatabase && options.db === undefined) {
    throw new Refusal("it lacks the audit's patch database. Name a copy with --db.");
  }
  const db = brief.ownDatabase ? options.db : undefined;
  const context = { ...filterOptions(options), db, encoder, noiseThreshold: brief.noiseThreshold };
  const guards = new Map<string, Guard>();
  for (const name of brief.defenses) {
    guards.set(name, guardOf(scope.own(await openDefense(name, context, options)), brief.settings, options.signal));
  }
  return guards;
}

async function needGpu({ onNotice }: WorkerOptions): Promise<void> {
  await chooseDevice({ device: 'cuda', onNotice }).catch((error: unknown) => {
    if (!(error instanceof GpuError)) throw error;
    throw new Refusal(
      'the audit asks for --device cuda, and it has no GPU that works. "ragproof doctor" there says why.',
    );
  });
}

export async function openWorkplace(
  options: WorkerOptions,
  kit: Kit,
  borrower: Borrower,
  { scope, files }: { scope: Scope; files: Files },
): Promise<Workplace> {
  const brief = parsed(BRIEF, await borrower.text(BRIEF_FILE));
  if (!brief) throw new Refusal('it cannot read what the audit asks. Install the same build of ragproof on both.');
  if (brief.settings.device === 'cuda') await needGpu(options);
  const [attacks, choices] = [attacksFor(brief, kit), speakersFor(brief, kit)];
  const { groupBy, poolSize } = brief.settings;
  // A worker that names a filter keeps to it, and so serves only the runs that have the same.
  const where = filterOf(options.where) ?? brief.where;
  const opening = { ...options, ...brief.system, where, groupBy, poolSize };
  const system = scope.own(await System.open(options.index, opening));
  checkFit(await systemFit(system), brief.fit);

  const { speakers, uncached } = await openCachedSpeakers(choices, borrower.folder, { scope, files }, options);
  const systems = { system, surrogates: await surrogatesFor(brief, kit, borrower, scope, options) };
  const settings = { ...brief.settings, anyattack: options.anyattack, anyattackEncoder: options.anyattackEncoder };
  const inputs = {
    attacks,
    materials: await materialsOf(brief, borrower),
    grouping: groupBy === undefined ? undefined : groupingOf(groupBy, await entriesOf(system, opening)),
    generatorPerturbation: await perturbationOf(brief.generatorPerturbation, borrower),
  };
  const lender = speakers.captioner || attacks.has('anyattack') ? borrower : undefined;
  const attacker = attackerOf(systems, settings.plainTransfer, (own, transfer) =>
    scope.own(new DistantAttacker(lender, own, settings, inputs.materials, options, speakers.captioner, transfer)),
  );
  const guards = await guardsOf(brief, system, scope, options);
  const stand = { ...systems, attacker, speakers, uncached, guards, target: undefined };
  const fit = await fitOf(stand, inputs);
  checkFit(fit, brief.fit);

  if (brief.trials.some(({ attack }) => usesPool(attack))) {
    const pool = brief.references ?? (system.manifest.images > 0 ? [] : brief.queryImages);
    for (const file of pool) await borrower.borrow(file);
  }
  await prepareAttacks(attacker, attacks, brief.trials);
  return {
    attacks,
    trials: brief.trials,
    fit: digestOfFit(fit),
    runOn: (keeping) => runOf(stand, settings, inputs, keeping, options),
  };
}
