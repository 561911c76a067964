/** `--config`: an audit's file gives the options that a command's flags leave out. */

import { join } from 'node:path';
import type { Command } from 'commander';
import { InputError } from '../base/errors.js';
import { kind, type Option, type Options, option, optionFlag, parseOptions } from '../base/schema.js';
import { type Columns, checkColumns, columnsOfCorpus } from '../data/columns.js';
import { QUERY_READ_OPTIONS, READ_OPTIONS } from '../data/options.js';

type Values = Record<string, unknown>;

/** The table with `--config`. No flag of it is required, since the file may give it: `withConfig` checks. */
export function configurable<Table extends Options>(
  table: Table,
  help = "an audit's ragproof.yaml, for the system that it describes; flags override it",
): { config: Option<string | undefined, string | undefined> } & Table {
  const optional = Object.entries(table).map(([name, { required, ...described }]) => [name, described]);
  return { config: option(kind.path(), { argument: '<file>', help }), ...Object.fromEntries(optional) };
}

/** Gives the file's values of the names for which `isWanted` holds. */
type Read = (isWanted: (name: string) => boolean) => Promise<Values>;
/** What a command takes from the file. */
type Source = (read: Read, table: Options, flags: Values) => Promise<Values>;

/** Either of `index` and `corpus` overrides both. */
export const AS_AUDIT: Source = (read, _, flags) =>
  read((name) => !(name in flags || (['index', 'corpus'].includes(name) && ('index' in flags || 'corpus' in flags))));

/** An audit's `columns` may describe two files, and each pair must apply to the one that the command reads. */
async function columnsFor(options: Values, columns: string, hadCorpus: boolean): Promise<string | undefined> {
  const { queries, corpus } = options;
  if (typeof queries !== 'string') return hadCorpus && corpus ? columnsOfCorpus(columns) : undefined;
  if (!hadCorpus) return columns;
  const { columnsOfQueries } = await import('../data/queries.js');
  return columnsOfQueries(queries, parseOptions({ ...READ_OPTIONS, ...QUERY_READ_OPTIONS }, { ...options, columns }));
}

/** For a command that takes the audited system and not the run, so that the run's own index stands for its corpus. */
export const AS_SYSTEM: Source = async (read, table, flags) => {
  const { corpus, out, k, columns, ...rest } = await read(
    (name) => ['corpus', 'out'].includes(name) || (name in table && !(name in flags)),
  );
  const isOwn = corpus !== undefined && typeof out === 'string' && !('index' in flags);
  return {
    ...rest,
    ...(isOwn && { index: join(out, 'index'), textWeight: undefined }),
    ...(k !== undefined && { k: Math.min(...[k].flat().map(Number)) }),
    ...(columns !== undefined && {
      columns: await columnsFor(
        { ...rest, ...flags },
        checkColumns('columns', columns as Columns),
        corpus !== undefined,
      ),
    }),
    // A new entry whose image cannot be fetched must not pass on its text alone.
    ...('corpus' in flags && { skipMissing: undefined }),
  };
};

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
  const read: Read = async (isWanted) =>
    config === undefined ? {} : (await import('../audit/config-file.js')).readConfig(config, isWanted);
  const options = { ...(await source(read, table, flags)), ...flags };
  for (const [name, described] of Object.entries(table)) {
    if (!described.required || options[name] !== undefined) continue;
    const where =
      config === undefined || (name === 'out' && source === AS_SYSTEM) ? '' : `, or put "${name}:" in ${config}`;
    throw new InputError(
      `The option ${optionFlag(name, described)} ${described.argument} is required. Give it${where}.`,
    );
  }
  return options as Flags;
}
