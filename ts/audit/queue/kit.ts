/** What a worker has of its own, and which of it a run asks for. Nothing here is opened on a run's word alone. */
import { join } from 'node:path';
import { ATTACKS, type ChosenAttack, chooseAttacks } from '../../attacks/catalogue.js';
import { ATTACK_NAMES, namesFiles } from '../../attacks/names.js';
import { InputError } from '../../base/errors.js';
import { ifGiven, listOf, nonEmpty, nonNegative, someText, wholeNumber } from '../../base/options.js';
import type { Scope } from '../../base/scope.js';
import { Encoder } from '../../models/encoder.js';
import { checkSource } from '../../rag/stores/source.js';
import { System } from '../../rag/system.js';
import type { Catalogue } from '../plan.js';
import { chooseSpeakers, type SpeakerChoices } from '../speakers.js';
import { parseQueue } from './address.js';
import type { Brief } from './brief.js';
import type { Borrower } from './lending.js';
import type { WorkerOptions } from './options.js';
import { Refusal } from './protocol.js';

export interface Kit {
  readonly attacks: Catalogue;
  readonly speakers: SpeakerChoices;
  readonly surrogates: readonly string[];
}

/** Checks the options, and loads the attacks' modules. */
export async function kitOf(options: WorkerOptions): Promise<Kit> {
  const { attack = [], surrogate } = options;
  parseQueue(options.queue);
  checkSource(options.index, options);
  if (options.name !== undefined) someText('name', options.name);
  if (options.idleExit !== undefined) nonNegative('idleExit', options.idleExit);
  if (options.batch !== undefined) wholeNumber('batch', options.batch, 1);
  for (const name of ['db', 'sacWeights', 'diffenderWeights', 'anyattack', 'anyattackEncoder'] as const) {
    ifGiven(name, options[name]);
  }
  const own = [attack].flat();
  if (own.some(namesFiles)) throw new InputError('A worker cannot score files:. Name only modules with --attack.');
  const builtIn = ATTACK_NAMES.map((name): [string, ChosenAttack] => [name, { ...ATTACKS[name], name }]);
  return {
    attacks: new Map([...builtIn, ...(own.length > 0 ? await chooseAttacks(own) : [])]),
    speakers: chooseSpeakers(options),
    surrogates: surrogate === undefined ? [] : listOf('surrogate', surrogate, (model) => nonEmpty('surrogate', model)),
  };
}

export function attacksFor(brief: Brief, kit: Kit): Catalogue {
  return new Map(
    brief.attacks.map((name) => {
      const attack = kit.attacks.get(name);
      if (!attack) throw new Refusal(`it lacks the audit's attack ${name}. Name its module with --attack.`);
      return [name, attack];
    }),
  );
}

export function speakersFor(brief: Brief, kit: Kit): SpeakerChoices {
  const choose = (role: keyof SpeakerChoices): SpeakerChoices[typeof role] => {
    if (brief[role] === 'none') return undefined;
    const choice = kit.speakers[role] ?? (brief[role] === 'local' && chooseSpeakers({ [role]: 'local' })[role]);
    if (choice) return choice;
    throw new Refusal(`it lacks the audit's ${role}, ${brief.fit[role]?.name}. Name that with --${role}.`);
  };
  const generator = choose('generator');
  return { generator, captioner: brief.captioner === 'generator' ? generator : choose('captioner') };
}

async function modelFor(
  { name, fingerprint }: Brief['surrogates'][number],
  kit: Kit,
  options: WorkerOptions,
): Promise<Encoder> {
  for (const model of kit.surrogates) {
    const encoder = await Encoder.loadFor(fingerprint, model, options);
    if ((await encoder.fingerprint()) === fingerprint) return encoder;
    encoder[Symbol.dispose]();
  }
  throw new Refusal(`it lacks the audit's surrogate ${name} (${fingerprint.slice(0, 8)}). Name that with --surrogate.`);
}

/** The worker's own models, each on the index that the coordinator made with it. */
export async function surrogatesFor(
  brief: Brief,
  kit: Kit,
  borrower: Borrower,
  scope: Scope,
  options: WorkerOptions,
): Promise<System[]> {
  const { signal, onNotice, onProgress } = options;
  const systems: System[] = [];
  for (const [place, wanted] of brief.surrogates.entries()) {
    const encoder = scope.own(await modelFor(wanted, kit, options));
    const folder = join(borrower.folder, `surrogate-${place}`);
    for (const { name, file } of wanted.files) await borrower.copy(file, join(folder, name));
    systems.push(scope.own(await System.open(folder, { ...brief.system, signal, onNotice, onProgress }, encoder)));
  }
  return systems;
}
