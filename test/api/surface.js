/**
 * What the package promises, as a line for each fact: `path: what | it | may | be`. In a path, `?` is optional, `(0)` the
 * first argument, `()` the result, `[]` an item, and `<Promise>` what that holds.
 */
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { makeProgram } from '../../dist/cli/program.js';
import { root } from '../helpers/files.js';
import { typeFacts } from './types.js';

export const SNAPSHOT = join(root, 'test', 'api', 'snapshot.txt');

const takes = ({ variadic }) => (variadic ? 'values' : 'value');

function commandFacts(command, above = []) {
  const path = [...above, command.name()];
  const fact = (name, kind) => [[...path, name].join(' '), [kind]];
  return [
    [path.join(' '), ['command']],
    ...command.registeredArguments.map((each, place) => fact(`(${place})${each.required ? '' : '?'}`, takes(each))),
    ...command.options.flatMap((option) =>
      [option.short, option.long]
        .filter(Boolean)
        .map((flag) =>
          fact(flag + (option.mandatory ? '' : '?'), option.required || option.optional ? takes(option) : 'switch'),
        ),
    ),
    ...command.commands.flatMap((each) => commandFacts(each, path)),
  ];
}

const lineOf = ([path, kinds]) => `${path}: ${[...kinds].sort().join(' | ').replace('false | true', 'boolean')}`;
const parse = (lines) =>
  new Map(lines.map((line) => line.split(': ')).map(([path, kinds]) => [path, kinds.split(' | ')]));

/** With `recorded`, types that were exported after it are spelled out, as they were then. */
export async function surface(recorded) {
  const known = recorded && new Set(recorded.map((line) => /^\w+/.exec(line)[0]));
  const exported = Object.entries(await import('ragproof')).map(([name, value]) => [`export ${name}`, [typeof value]]);
  const types = typeFacts(known && ((name) => known.has(name)));
  return [exported, [...types], commandFacts(await makeProgram({}))].flatMap((facts) => facts.map(lineOf).sort());
}

export const readSnapshot = () => readFileSync(SNAPSHOT, 'utf8').split(/\r?\n/).filter(Boolean);

/** What would break a caller. A further choice among names is an addition, and so is anything optional. */
export function breaches(recorded, now) {
  const [before, after] = [parse(recorded), parse(now)];
  const keeps = (kinds, later = []) =>
    kinds.every((kind) => later.includes(kind)) && later.every((kind) => kinds.includes(kind) || kind.startsWith('"'));
  const isNewDuty = (path, [kind]) => {
    const [, owner] =
      /^(\w+Options)\.\w+(?![\w?])/.exec(path) ??
      /^(\w+)\(\d+\)/.exec(path) ??
      /^(ragproof .*) \S*[^?]$/.exec(path) ??
      [];
    const [duty] = /^\w+(?:\.\w+|\(\d+\))|.*/.exec(path);
    const had = (start) =>
      [...before.keys()].some((old) => old.startsWith(start) && !/^\w/.test(old.slice(start.length)));
    return owner !== undefined && kind !== 'command' && had(owner) && !had(duty);
  };
  return [
    ...[...before]
      .filter(([path, kinds]) => !keeps(kinds, after.get(path)))
      .map((fact) => `${after.has(fact[0]) ? 'changed' : 'removed'}: ${lineOf(fact)}`),
    ...[...after]
      .filter(([path, kinds]) => !before.has(path) && isNewDuty(path, kinds))
      .map((fact) => `newly required: ${lineOf(fact)}`),
  ];
}
