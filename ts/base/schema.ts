/**
 * Options that describe themselves. One entry of a table gives an option's check, default, flag and help, whether a
 * run is pinned to it, and how it reaches a worker.
 */

import { z } from 'zod';
import { badArgument } from './errors.js';
import { flagOf } from './wording.js';

/** A type of value. `Given` is what a caller may pass, and `Value` what it is once checked. */
export interface Kind<Given, Value> {
  readonly schema: z.ZodType<Value, Given>;
  /** How a flag's text is read. Default: as it is. */
  readonly flag?: 'number' | undefined;
  /** How a flag takes several values: parted by commas too, or each whole, as a repeated flag or `<id...>` gives them. */
  readonly many?: 'commas' | 'whole' | undefined;
  /** A path, a model or an address. It means something only on this machine, so its value is never sent to a worker. */
  readonly local?: true | undefined;
}

/** What stands for a setting, a file or a model in a run's manifest. */
type Pin = string | number | boolean;
/** By what messages call each thing, which for an option is its flag. */
export type Pins = Readonly<Record<string, Pin>>;

export function contentPin(digest: string): string {
  return `content ${digest.slice(0, 16)}`;
}

interface About<Value> {
  /** As in `<dir>`. A switch has none. */
  readonly argument?: string;
  /** Its line in `--help`, to which a `default` is added. Without it, the option has no flag. */
  readonly help?: string;
  /** For a switch with no default: the line of its `--no-…` form. */
  readonly negation?: string;
  /**
   * What a resumed run must keep of it. Default: its value. A function gives what stands for the value. `content`: it
   * counts through what it loads. `rows`: it only adds records. `none`: it changes no record.
   */
  readonly pin?: 'content' | 'rows' | 'none' | { of(value: Value): Pin }['of'];
  /** `own`: a worker takes it from a flag of its own. `copy`: the file is sent. Default: its value is sent, unless that is local. */
  readonly worker?: 'own' | 'copy';
  /** It may hold a password or code, so no file of a run states it. */
  readonly secret?: true;
  /** For a component's option: it is refused unless that component is chosen. */
  readonly exclusive?: true;
}

export interface Option<Given = unknown, Value = unknown> extends Kind<Given, Value>, About<Value> {
  readonly default?: unknown;
  readonly required?: true;
}

/** By the name that the API gives each. `questionWeight` has the flag `--question-weight`. */
export type Options = Readonly<Record<string, Option>>;

type RequiredNames<T extends Options> = {
  [Name in keyof T]: undefined extends z.input<T[Name]['schema']> ? never : Name;
}[keyof T];

/** What a caller passes. */
export type Given<T extends Options> = { readonly [Name in RequiredNames<T>]: z.input<T[Name]['schema']> } & {
  readonly [Name in Exclude<keyof T, RequiredNames<T>>]?: z.input<T[Name]['schema']>;
};

/** The same, checked and with its defaults. */
export type Parsed<T extends Options> = { readonly [Name in keyof T]: z.output<T[Name]['schema']> };

export function option<G, V>(
  kind: Kind<G, V>,
  about: About<V | undefined> & { worker: 'own'; required?: never; default?: never },
): Option<G | undefined, V | undefined> & { readonly worker: 'own' };
export function option<G, V>(kind: Kind<G, V>, about: About<V> & { required: true }): Option<G, V>;
export function option<G, V>(kind: Kind<G, V>, about: About<V> & { default: NoInfer<G> }): Option<G | undefined, V>;
export function option<G, V>(kind: Kind<G, V>, about: About<V | undefined>): Option<G | undefined, V | undefined>;
export function option(kind: Kind<unknown, unknown>, about: Omit<Option, 'schema'>): Option {
  const optional = about.default === undefined ? kind.schema.optional() : kind.schema.prefault(about.default);
  return { ...kind, ...about, schema: about.required ? kind.schema : optional };
}

/** Throws an `InputError` that names the first option at fault. Whatever the table lacks is left out. */
export function parseOptions<T extends Options>(table: T, given: unknown): Parsed<T> {
  if (typeof given !== 'object' || given === null) throw badArgument('the options', 'an object', given);
  const parse = ([name, { schema }]: [string, Option]): [string, unknown] => {
    const { data, error } = schema.safeParse(Reflect.get(given, name), { reportInput: true });
    const [issue] = error?.issues ?? [];
    if (issue) throw badArgument(name, issue.message, issue.input);
    return [name, data];
  };
  return Object.fromEntries(Object.entries(table).map(parse)) as Parsed<T>;
}

/** As in `--question-weight`, `-k`, or `--no-early-stop` for a switch that is on by default. */
export function optionFlag(name: string, { default: usual }: Option): string {
  if (name.length === 1) return `-${name}`;
  return usual === true ? flagOf(name).replace('--', '--no-') : flagOf(name);
}

type Merged<T> = (T extends unknown ? (each: T) => void : never) extends (all: infer All) => void ? All : never;

/** The options of all the components of a registry, as one table. */
export function optionsOf<C extends { readonly options: Options }>(components: readonly C[]): Merged<C['options']> {
  return Object.assign({}, ...components.map(({ options }) => options));
}

/** The table without some of its options. */
export function without<T extends Options, Name extends keyof T>(table: T, ...names: Name[]): Omit<T, Name> {
  return Object.fromEntries(Object.entries(table).filter(([name]) => !names.includes(name as Name))) as Omit<T, Name>;
}

/** Every option of the table is pinned by its value, unless it says otherwise. So none can be forgotten. */
export function pinsOf(table: Options, values: object): Pins {
  const pins: Record<string, Pin> = {};
  for (const [name, described] of Object.entries(table)) {
    const { pin, default: usual } = described;
    const value = Reflect.get(values, name) as Pin | readonly Pin[] | undefined;
    if (typeof pin === 'string') continue;
    const plain = typeof value === 'object' ? value.join() : usual === true ? !value : (value ?? 'none');
    pins[optionFlag(name, described)] = pin ? pin(value) : plain;
  }
  return pins;
}

/** The kinds of value. Each one's error completes the sentence "Expected …". */
export const kind = {
  whole(least: number, most?: number): Kind<number, number> {
    const error =
      most === undefined ? `a whole number of at least ${least}` : `a whole number from ${least} to ${most}`;
    return {
      flag: 'number',
      schema: z
        .int({ error })
        .min(least)
        .max(most ?? Number.MAX_SAFE_INTEGER),
    };
  },
  /** Any finite number for which `holds`. */
  number(error: string, holds: (value: number) => boolean): Kind<number, number> {
    return { flag: 'number', schema: z.number({ error }).refine(holds, { error }) };
  },
  nonNegative(): Kind<number, number> {
    return kind.number('a number of at least 0', (value) => value >= 0);
  },
  positive(unit: string): Kind<number, number> {
    return kind.number(`a positive number of ${unit}`, (value) => value > 0);
  },
  /** With a default of `true`, its flag is `--no-…`. */
  boolean(): Kind<boolean, boolean> {
    return { schema: z.boolean({ error: 'true or false' }) };
  },
  oneOf<const T extends string>(choices: readonly T[]): Kind<T, T> {
    return { schema: z.literal(choices, { error: `one of ${choices.join(', ')}` }) };
  },
  /** An id, a column or the like. */
  name(): Kind<string, string> {
    return { schema: z.string({ error: 'a path or name' }).min(1) };
  },
  /** A file, a folder or a model. */
  path(): Kind<string, string> {
    return { ...kind.name(), local: true };
  },
  text(): Kind<string, string> {
    return { schema: z.string({ error: 'some text' }).regex(/\S/) };
  },
  /** `check` throws an `InputError` of its own. It must accept what it gives, since a worker checks that again. */
  checked<G, V = G>(check: (given: G) => V): Kind<G, V> {
    return { schema: z.custom<G>().transform((given) => check(given)) };
  },
  /** One value or several, with repeats dropped. */
  list<G, V>(item: Kind<G, V>): Kind<G | readonly G[], readonly V[]> {
    const items = z.array(item.schema).min(1, { error: 'at least one value' });
    const listed = z.custom<G | readonly G[]>().transform((given) => [given].flat() as G[]);
    return { ...item, many: 'commas', schema: listed.pipe(items).transform((values) => [...new Set(values)]) };
  },
  /** The same, in ascending order. */
  ascending<G>(item: Kind<G, number>): Kind<G | readonly G[], readonly number[]> {
    const list = kind.list(item);
    return { ...list, schema: list.schema.transform((values) => values.toSorted((a, b) => a - b)) };
  },
};
