/** How a defence is written: `name`, then an optional `:setting`, then an optional `@side`. */
import { badArgument, InputError } from '../base/errors.js';

interface Setting {
  /** As in "a quality". */
  readonly what: string;
  readonly usual: number;
  readonly least: number;
  readonly most: number;
  readonly odd?: boolean;
}

/** What may follow a defence's name. */
export interface Grammar {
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
