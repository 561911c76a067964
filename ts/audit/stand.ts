/** Everything that an audit opens before its first record: the systems, the attacker, the defences and the service. */

import { rm, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { Attacker, type Transfer } from '../attacks/attacker.js';
import type { Scope } from '../base/scope.js';
import type { TaskOptions } from '../base/task.js';
import type { openDefense } from '../defenses/catalogue.js';
import { isServed, withReplyCache } from '../models/vlm/cache.js';
import type { VisionLanguageModel } from '../models/vlm/model.js';
import { nameOf } from '../rag/stores/source.js';
import type { System } from '../rag/system.js';
import { openTarget } from '../rag/target/open.js';
import type { Target } from '../rag/target/target.js';
import { sha256 } from '../store/checksum.js';
import { realDefenses } from './defenses.js';
import { type Guard, guardOf } from './guard.js';
import type { Inputs } from './inputs.js';
import type { AuditOptions, Choices } from './options.js';
import { checkPinned, type Pinned, pinRun, pinVectors, VECTORS } from './pins.js';
import { defensePins, recordPins } from './record-pins.js';
import type { AuditRecord } from './records.js';
import type { Unpinned } from './resume.js';
import { announceCalls } from './service.js';
import { indexOf, openSystems, type Systems } from './setup.js';
import { openSpeakers, type SpeakerChoices, type Speakers } from './speakers.js';

export interface Stand extends Systems {
  readonly attacker: Attacker;
  readonly speakers: Speakers;
  /** The generator with no cache before it, to ask it the same twice. */
  readonly uncached: VisionLanguageModel | undefined;
  readonly target: Target | undefined;
  /** By name. */
  readonly guards: ReadonlyMap<string, Guard>;
  readonly unpinned: Unpinned;
  /** Pins the settings that this record is the first to depend on. Call it before the record is logged. */
  pinFor(record: Pick<AuditRecord, 'attack' | 'defense' | 'adaptive'>): Promise<void>;
}

/** What must be closed, in turn, before the scope ends. */
export type Files = { close(): Promise<void> }[];

/** `make` gives the attacker on one system. */
export function attackerOf(
  { system, surrogates: [lead, ...others] }: Systems,
  plainTransfer: boolean,
  make: (system: System, transfer?: Transfer) => Attacker,
): Attacker {
  if (!lead) return make(system);
  const aided = !plainTransfer;
  return make(lead, { others: others.map((other) => make(other, { others: [], aided })), aided });
}

/** Their replies are kept in `folder`. */
export async function openCachedSpeakers(
  choices: SpeakerChoices,
  folder: string,
  { scope, files }: { scope: Scope; files: Files },
  task: TaskOptions,
): Promise<Pick<Stand, 'speakers' | 'uncached'>> {
  let uncached: VisionLanguageModel | undefined;
  const speakers = await openSpeakers(choices, scope, task, async (model, role) => {
    if (role === 'generator') uncached = model;
    const cached = await withReplyCache(model, join(folder, `replies-${role}.jsonl`));
    files.push(cached);
    return cached;
  });
  return { speakers, uncached };
}

export async function openStand(
  options: AuditOptions,
  choices: Choices,
  given: Inputs,
  { scope, files, open }: { scope: Scope; files: Files; open: typeof openDefense },
): Promise<Stand> {
  const { out } = options;
  const { settings } = choices;
  // Cached replies are checked through the records that were made of them, so with no record they are dropped.
  if (!(await stat(join(out, 'records.jsonl')).catch(() => undefined))?.size) {
    for (const role of ['target', 'generator', 'captioner'])
      await rm(join(out, `replies-${role}.jsonl`), { force: true });
  }
  const target =
    options.target === undefined ? undefined : await openTarget(options, join(out, 'replies-target.jsonl'));
  if (target) files.push(target);
  const service = target ? `${target.name} (${sha256(target.identity).slice(0, 8)})` : 'none';
  const inputs = { ...given, pinned: { ...given.pinned, '--target': service } };
  await checkPinned(out, inputs.pinned);
  if (target) await announceCalls(target, inputs, settings, options);

  const { speakers, uncached } = await openCachedSpeakers(choices.speakers, out, { scope, files }, options);
  const pending: Map<string, Pinned> = await recordPins(inputs.attacks.values(), settings, inputs, speakers, options);
  await checkPinned(out, Object.fromEntries([...pending.values()].flatMap(Object.entries)));
  const systems = await openSystems(options, choices, inputs, scope);
  const { system } = systems;
  const vectors = target ? {} : await pinVectors(system);
  // A store's search may change while its vectors stay.
  const isPinned = VECTORS in (await checkPinned(out, vectors)) && !system.store;
  pending.set(VECTORS, vectors);
  const { generator } = choices.speakers;

  const guards = new Map<string, Guard>();
  for (const name of realDefenses(settings)) {
    const context = { ...options, encoder: system.encoder, queryImages: inputs.queryImages };
    const defense = scope.own(await open(name, context, options));
    await checkPinned(out, defensePins(defense, settings.adaptive, settings.samples));
    guards.set(name, guardOf(defense, settings, options.signal));
    for (const aware of [false, true]) pending.set(`${name}/${aware}`, defensePins(defense, aware, settings.samples));
  }
  return {
    ...systems,
    attacker: attackerOf(systems, settings.plainTransfer, (own, transfer) =>
      scope.own(new Attacker(own, settings, inputs.materials, options, speakers.captioner, transfer)),
    ),
    speakers,
    uncached,
    target,
    guards,
    unpinned: {
      retriever: target?.name ?? (isPinned ? undefined : nameOf(indexOf(options))),
      generator: generator && isServed(generator) ? speakers.generator?.name : undefined,
    },
    async pinFor({ attack, defense, adaptive }) {
      for (const part of [VECTORS, attack, `${defense}/${adaptive}`]) {
        const pins = pending.get(part);
        if (pins) await pinRun(out, pins, system);
        pending.delete(part);
      }
    },
  };
}
