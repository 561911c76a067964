/** `--config`: an audit's file gives the options that a command's flags leave out. */

import { join } from 'node:path';
import type { Command } from 'commander';
import { InputError } from '../base/errors.js';
import { kind, type Option, type Options, option, optionFlag } from '../base/schema.js';

type Values = Record<string, unknown>;

/** The table with `--config`. No flag of it is required, since the file may give it: `withConfig` checks. */
export function configurable<Table extends Options>(
  table: Table,
  help: string,
): { config: Option<string | undefined, string | undefined> } & Table {
  const optional = Object.entries(table).map(([name, { required, ...described }]) => [name, described]);
  return { config: option(kind.path(), { argument: '<file>', help }), ...Object.fromEntries(optional) };
}

/** Reads the names for which `isWanted` holds from the audit's file. */
type Source = (read: (isWanted: (name: string) => boolean) => Promise<Values>, flags: Values) => Promise<Values>;

/** Either of `index` and `corpus` overrides both. */
export const AS_AUDIT: Source = (read, flags) =>
  read((name) => !(name in flags || (['index', 'corpus'].includes(name) && ('index' in flags || 'corpus' in flags))));

/** For a command that takes the audited system and not the run, so that the run's own index stands for its corpus. */
export function asSystem(table: Options): Source {
  return async (read, flags) => {
    const { corpus, out, k, ...rest } = await read(
      (name) => ['corpus', 'out'].includes(name) || (name in table && !(name in flags)),
    );
    const own = corpus !== undefined && typeof out === 'string' && { index: join(out, 'index') };
    return { ...own, ...rest, ...(k !== undefined && { k: Math.min(...[k].flat().map(Number)) }) };
  };
}

/** The flags that were typed, over the file's options. */
export async function withConfig<Flags extends { config?: string | undefined }>(
  command: Command,
  table: Options,
  given: Flags,
  source: Source,
): Promise<Flags> {
  const { config } = given;
  const flags = Object.fromEntries(
    Object.entries(given).filter(([name]) => command.getOptionValueSource(name) !== 'default'),
  );
  const read = async (isWanted: (name: string) => boolean): Promise<Values> =>
    config === undefined ? {} : (await import('../audit/config-file.js')).readConfig(config, isWanted);
  const options = { ...(await source(read, flags)), ...flags };
  for (const [name, described] of Object.entries(table)) {
    if (!described.required || options[name] !== undefined) continue;
    const where = config === undefined ? '' : `, or put "${name}:" in ${config}`;
    throw new InputError(
      `The option ${optionFlag(name, described)} ${described.argument} is required. Give it${where}.`,
    );
  }
  return options as Flags;
}
