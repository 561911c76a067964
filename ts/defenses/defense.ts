/** What stands between an upload and the system: a filter that changes it, or a detector that may reject it. */

import type { Draws } from '../base/draws.js';
import { badArgument, InputError } from '../base/errors.js';
import type { Options, Parsed } from '../base/schema.js';
import type { Scope } from '../base/scope.js';
import type { TaskOptions } from '../base/task.js';
import type { Query } from '../data/queries.js';
import type { Stage } from '../graph/stage.js';
import type { GuardSummary } from '../guard/build.js';
import type { Encoder } from '../models/encoder.js';
import type { Box } from '../native/patches.js';
import type { Tensor } from '../native/tensor.js';
import type { System } from '../rag/system.js';

interface Upload {
  /** Of the query, or of the entry whose image this is. */
  readonly id?: string;
  /** [height, width, 3] levels. */
  readonly pixels: Tensor;
  /** A random defence's choices for this image. An attacker never gets the stream that scores it. */
  readonly draws: Draws;
}

export interface Defended {
  /** What the system sees, of the upload's size. It may be the upload's own tensor, or else it belongs to the scope. */
  readonly pixels: Tensor;
  /** Whether the upload is turned away. */
  readonly rejected: boolean;
  /** From a defence that detects or locates. Higher is more suspect. */
  readonly score?: number | undefined;
  /** What it blanked or redrew. */
  readonly boxes?: readonly Box[] | undefined;
  /** The time that it adds, where some of its work is what the system does anyway. */
  readonly seconds?: number;
}

/** A score that an attacker must keep under a threshold. */
export interface DetectorScore {
  /** From an image's levels to its score alone, as a tensor of one value, with its backward pass. */
  readonly stage: Stage;
  readonly threshold: number;
  /** A change of score that is large: about the gap between a usual clean image and the threshold. */
  readonly scale: number;
}

/** What an attacker who knows the defence can differentiate. */
export interface Awareness {
  /**
   * From an image's levels to the levels that the system sees. The backward pass is exact where there is one, and the
   * identity elsewhere (BPDA). A random defence calls `drawsOf` for each item of the batch, on each pass.
   */
  readonly through?: ((drawsOf: (item: number) => Draws) => Stage) | undefined;
  readonly detector?: DetectorScore | undefined;
}

export interface Defense extends Disposable {
  /** As rows show it: `jpeg`, or `jpeg:75` where the setting is not the default. It holds no path. */
  readonly name: string;
  /** Differs whenever a result could, so a run pins it. */
  readonly identity: string;
  readonly random: boolean;
  /** Set where the system searches with masking behind it: the size of the patch. */
  readonly masking?: number;
  /** The option values under which another machine opens the very same defence. */
  readonly portable?: Readonly<Record<string, number | string>>;
  /** For the guard: its limit and its bound. */
  readonly guard?: GuardSummary;
  /** No image's result depends on the others in the batch. */
  apply(uploads: readonly Upload[], scope: Scope, signal?: AbortSignal): Promise<Defended[]>;
  awareness(): Promise<Awareness>;
}

/** What a defence that judges entries needs of an audit. */
export interface Guarded {
  readonly system: System;
  readonly k: number;
  /** All of the audit's, and those that it has set aside from the attacker and from the scoring. */
  readonly queries: readonly Query[];
  readonly bank: readonly Query[];
}

/** What a defence may use of the run that opens it. */
export interface DefenseEnvironment {
  /** The size of an audit's patches. */
  readonly patchSize?: number | undefined;
  /** The retriever, where there is one. It must outlive the defence, which does not own it. */
  readonly encoder?: Encoder | undefined;
  /** The files that the defence will be tested on, which must not set its threshold. */
  readonly queryImages?: readonly string[] | undefined;
  /** The clean files that will be altered and put through it, where those are not the queries' images. */
  readonly uploads?: readonly string[] | undefined;
  /** Whether the run that is resumed was begun behind a defence with this identity. */
  readonly isPinned?: ((identity: string) => boolean) | undefined;
  /** Set where entries are altered. */
  readonly guarded?: Guarded | undefined;
}

/**
 * A defence as the registry lists it. `--help` loads every component, so a component imports whatever is slow to load
 * inside `check` and `open`.
 */
export interface DefenseComponent<T extends Options = Record<never, never>> extends Grammar {
  readonly name: string;
  readonly summary: string;
  readonly options: T;
  /** Whether it only rejects, and never changes an image. */
  readonly rejects?: boolean;
  /** Whether it judges an entry by what it would capture, and so cannot stand before a query. */
  readonly guardsEntries?: boolean;
  /** Whether it treats every image alike, and so detects nothing. */
  readonly blind?: boolean;
  /** Whether it changes the search with a query's image, and no image. */
  readonly searches?: boolean;
  /** Throws for whatever can be known to be wrong before slow work. */
  check?(options: Parsed<T>): Promise<unknown>;
  open(spec: Spec, context: Parsed<T> & DefenseEnvironment, task: TaskOptions): Promise<Defense>;
}

/** Infers the types of a component's options, and whether it `rejects`. */
export function defineDefense<T extends Options, const Rejects extends boolean = false>(
  component: DefenseComponent<T> & { readonly rejects?: Rejects },
): typeof component {
  return component;
}

interface Setting {
  /** As in "a quality". */
  readonly what: string;
  readonly usual: number;
  readonly least: number;
  readonly most: number;
  readonly odd?: boolean;
}

/** What may follow a defence's name. */
interface Grammar {
  readonly setting?: Setting;
  /** Whether it can work on a smaller copy of the upload. */
  readonly shrinks?: boolean;
}

export interface Spec {
  /** The shortest way to write it. */
  readonly name: string;
  /** 0 for a defence that has none. */
  readonly setting: number;
  /** The shorter side, in pixels, that a larger upload is shrunk to first. */
  readonly side: number | undefined;
}

const SIDE = { what: 'a side in pixels', least: 16, most: 16384 };

function read(text: string, { what, least, most, odd }: Omit<Setting, 'usual'>, place: string): number {
  const value = Number(text);
  if (/^\d+$/.test(text) && value >= least && value <= most && !(odd && value % 2 === 0)) return value;
  throw badArgument(place, `${what} (${odd ? 'an odd' : 'a whole'} number from ${least} to ${most})`, text);
}

/** A defence is written as its name, then an optional `:setting`, then an optional `@side`. */
export function parseSpec(text: string, grammar: Grammar): Spec {
  const [, kind = '', given, shrunk] = /^([^:@]*)(?::([^@]*))?(?:@(.*))?$/s.exec(text) ?? [];
  const refuse = (part: string): InputError =>
    new InputError(`Defence ${JSON.stringify(text)}: ${kind} takes no ${part}. Leave it out.`);
  if (given !== undefined && !grammar.setting) throw refuse('setting after ":"');
  if (shrunk !== undefined && !grammar.shrinks) throw refuse('size after "@"');
  const usual = grammar.setting?.usual ?? 0;
  const setting = given !== undefined && grammar.setting ? read(given, grammar.setting, `"${kind}:"`) : usual;
  const side = shrunk === undefined ? undefined : read(shrunk, SIDE, `"${kind}@"`);
  return { name: kind + (setting === usual ? '' : `:${setting}`) + (side ? `@${side}` : ''), setting, side };
}
