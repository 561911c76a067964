/** Makes a command's flags from a table of options. */

import { type Command, InvalidArgumentError, Option } from 'commander';
import { type Option as Described, type Options, optionFlag } from '../base/schema.js';

export function number(text: string): number {
  if (text.trim() === '' || !Number.isFinite(Number(text))) throw new InvalidArgumentError('Expected a number.');
  return Number(text);
}

export function markdownFlag(command: Command): Command {
  return command.addOption(
    new Option('--markdown', 'print the result as Markdown, for a pull request').conflicts('json'),
  );
}

/** A longer default, such as a prompt, is left to the docs. */
const LONGEST_DEFAULT = 24;

function readerOf({ flag, many }: Described): (text: string, earlier: unknown) => unknown {
  const read = flag === 'number' ? number : String;
  const partsOf = (text: string): string[] => (many === 'commas' ? text.split(',').map((part) => part.trim()) : [text]);
  return (text, earlier = []) => (many ? [earlier, partsOf(text).map((part) => read(part))].flat() : read(text));
}

/** By their heading in `--help`, the names of options. A name goes with the first group that has it. */
export type Groups = Readonly<Record<string, readonly string[]>>;

const REST = 'Output and limits:';

/** As `addFlags`, under headings. The flags that are added afterwards come under the last. */
export function addGroupedFlags(command: Command, table: Options, groups: Groups): Command {
  const left = new Map(Object.entries(table));
  for (const [heading, names] of Object.entries(groups)) {
    const own = names.flatMap((name) => {
      const described = left.get(name);
      return described && left.delete(name) ? [[name, described] as const] : [];
    });
    addFlags(command.optionsGroup(`${heading}:`), Object.fromEntries(own));
  }
  return addFlags(command.optionsGroup(REST), Object.fromEntries(left)).helpOption('-h, --help');
}

/** A flag for each option that has a line of help. Commander fills in no default: the public functions do. */
export function addFlags(command: Command, table: Options): Command {
  for (const [name, described] of Object.entries(table)) {
    const { argument, help, default: usual, required = false } = described;
    if (help === undefined) continue;
    const flag = optionFlag(name, described);
    const isLong = String(usual).length > LONGEST_DEFAULT;
    const text = usual === undefined || argument === undefined || isLong ? help : `${help} (default: ${usual})`;
    const added = new Option(argument === undefined ? flag : `${flag} ${argument}`, text).makeOptionMandatory(required);
    command.addOption(argument === undefined ? added : added.argParser(readerOf(described)));
    // With both forms, and the plain one first, commander leaves it unset until one is given.
    if (described.negation) command.option(flag.replace('--', '--no-'), described.negation);
  }
  return command;
}
