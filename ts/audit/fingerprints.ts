/** One map of all that a run's records depend on. It decides resuming, which workers fit, and what `compare` lists. */

import { basename, isAbsolute } from 'node:path';
import { z } from 'zod';
import { InputError } from '../base/errors.js';
import { contentPin, type Pins } from '../base/schema.js';
import { exactName } from '../models/recorded.js';
import type { System } from '../rag/system.js';
import { sha256 } from '../store/checksum.js';
import { readManifest, writeManifest } from '../store/manifest.js';
import type { AuditRecord } from './records.js';

/** Pins that every record depends on, and that are stored before the first. */
export const RUN = 'run';
/** Pins that are stored with the first record, so that a wrong model or file can be mended until it has had an effect. */
export const RECORDS = 'records';

/** Pins that are never stored. Workers must share them, so that a queued run equals a local one. */
export const WORKERS = 'workers';

export const VECTORS = "the index's vectors";

export const MANIFEST = z.object({
  model: z.object({ name: z.string(), fingerprint: z.string(), commit: z.string().optional() }).optional(),
  pinned: z
    .record(z.string(), z.union([z.string(), z.number(), z.boolean()]))
    // In a run that does not state it, a caption had 32 tokens.
    .transform((stated): Pins => ({ ...('--caption-every' in stated && { '--caption-tokens': 32 }), ...stated })),
});

export interface Difference {
  readonly name: string;
  readonly a: string;
  readonly b: string;
}

/** These are a model's name and digest. Only the digest counts, so the model may lie in another folder. */
const NAMED_MODELS = ['--generator', '--captioner'];

function essenceOf(pins: Pins, name: string): unknown {
  return NAMED_MODELS.includes(name) ? String(pins[name]).split(' ').at(-1) : pins[name];
}

/** The same pins with no folder of this machine in them. */
export function withoutPaths(pins: Pins): Pins {
  const models = NAMED_MODELS.filter((name) => isAbsolute(String(pins[name])));
  return { ...pins, ...Object.fromEntries(models.map((name) => [name, basename(String(pins[name]))])) };
}

/** A pin that only one side has belongs to rows that only that side has, and is no difference. */
export function differences(a: Pins, b: Pins): Difference[] {
  return Object.keys(b)
    .filter((name) => name in a && essenceOf(a, name) !== essenceOf(b, name))
    .map((name) => ({ name, a: String(a[name]), b: String(b[name]) }));
}

/** The map, filled as each part of a run is opened. A part that differs from `expected` is refused at once. */
export class Fingerprints {
  readonly #parts = new Map<string, Pins>();

  constructor(
    readonly expected: Pins,
    /** `flags` name what was opened. */
    private readonly refusal: (found: readonly Difference[], flags: readonly string[]) => Error | Promise<Error>,
  ) {}

  /** `part` says which records depend on the pins: `RUN`, `RECORDS`, an `attackPart` or a `defensePart`. */
  async add(part: string, pins: Pins, flags: readonly string[] = []): Promise<void> {
    const found = differences(this.expected, pins);
    if (found.length > 0) throw await this.refusal(found, flags);
    this.#parts.set(part, { ...this.#parts.get(part), ...pins });
  }

  /** Default: of every part. */
  of(parts: readonly string[] = [...this.#parts.keys()]): Pins {
    return Object.assign({}, ...parts.map((part) => this.#parts.get(part)));
  }
}

export function attackPart(name: string): string {
  return `attack ${name}`;
}

export function defensePart(name: string, adaptive: boolean): string {
  return `${adaptive ? 'aware of' : 'behind'} ${name}`;
}

export function modelPin(fingerprint: string): string {
  return `model ${fingerprint.slice(0, 16)}`;
}

/** For a generator, a captioner or a service. */
export function namedPin(named: { readonly name: string; readonly identity: string } | undefined): string {
  return named ? `${named.name} (${sha256(named.identity).slice(0, 8)})` : 'none';
}

/** No host is pinned, so a run may go on against a replica, or after a password has changed. */
export function systemPins({ manifest, store, isApproximate, fusion }: System): Pins {
  const search = store?.search ?? (isApproximate ? 'hnsw' : 'exact');
  return {
    '--retriever': modelPin(manifest.model.fingerprint),
    'the corpus': contentPin(manifest.corpus),
    'the index': `${manifest.precision}, ${manifest.fusion}, text weight ${manifest.textWeight}, ${search}`,
    '--fusion': fusion,
  };
}

/** The same entries may come with other vectors: imported ones, or a store's. */
export async function vectorPins({ store, manifest: { files } }: System): Promise<Pins> {
  const digest = await store?.vectorsDigest();
  return { [VECTORS]: contentPin(digest ?? sha256([files?.text, files?.image].map((part) => part?.sha256).join())) };
}

/** Two builds of an HNSW graph differ. A store's vectors do not show a worker's tokenizer. */
export function workerPins({ manifest: { model, files, walk } }: System): Pins {
  return {
    "the retriever's tokenizer": contentPin(model.tokenizer),
    "the index's graph": contentPin(sha256([files?.graph?.sha256, walk?.effort].join())),
  };
}

/** Nothing, for a folder that is no run. That is refused when it is claimed. */
export async function pinnedIn(folder: string): Promise<Pins> {
  return (await readManifest(folder, 'run', MANIFEST).catch(() => undefined))?.pinned ?? {};
}

/** A map that refuses to mix results made with other settings into the run in `folder`. */
export async function fingerprintsFor(folder: string): Promise<Fingerprints> {
  const { pinned = {}, model } = (await readManifest(folder, 'run', MANIFEST)) ?? {};
  return new Fingerprints(pinned, async (found) => {
    const changes = found.map(({ name, a, b }) => `${name} was ${a}, and is now ${b}`).join('; ');
    const moved = model && found.some(({ name }) => name === '--retriever');
    return new InputError(
      `${folder}: this run was made with other settings (${changes}).${moved ? ` Its retriever was ${await exactName(model)}.` : ''} Restore them to resume it, or name another folder with --out.`,
    );
  });
}

/** Pins the run, and gives the function to call before each record is logged, which pins what that record depends on. */
export async function pinRun(
  folder: string,
  fingerprints: Fingerprints,
  { manifest: { model } }: System,
): Promise<(record: Pick<AuditRecord, 'attack' | 'defense' | 'adaptive'>) => Promise<void>> {
  // A gate's second pass must keep what the first has pinned.
  let pinned = await pinnedIn(folder);
  async function pin(...parts: string[]): Promise<void> {
    const pins = fingerprints.of(parts);
    if (Object.keys(pins).every((name) => name in pinned)) return;
    const more = { ...pinned, ...pins };
    await writeManifest(folder, 'run', { model, pinned: more });
    pinned = more;
  }
  await pin(RUN);
  return ({ attack, defense, adaptive }) => pin(RECORDS, attackPart(attack), defensePart(defense, adaptive));
}
