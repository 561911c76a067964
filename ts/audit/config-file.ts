/** An audit's options as a YAML file: reading one, writing a run's own, and their JSON Schema. */

import { existsSync, realpathSync } from 'node:fs';
import { dirname, isAbsolute, join, relative, resolve, sep } from 'node:path';
import { Document, isMap, isScalar, LineCounter, parseDocument } from 'yaml';
import { z } from 'zod';
import { namesModule } from '../attacks/names.js';
import { ATTACK_NAMES } from '../attacks/registry.js';
import { InputError, messageOf } from '../base/errors.js';
import { nestsTooDeep } from '../base/nesting.js';
import { packagePath } from '../base/package.js';
import { type Option, type Options, parseOptions } from '../base/schema.js';
import { flagOf } from '../base/wording.js';
import { quoted, tooDeep } from '../data/problems.js';
import { readUtf8 } from '../data/source.js';
import { SCHEME } from '../remote/credentials.js';
import { CONFIG_FILE } from '../report/step.js';
import { writeWhole } from '../store/write.js';
import { AUDIT_OPTIONS, type AuditOptions } from './options.js';

const SCHEMA_PATH = packagePath('dist', 'ragproof.schema.json');

const OPTIONS: Options = AUDIT_OPTIONS;
const MOST_BYTES = 1 << 20;

/** It stands for a password or the caller's own object. To drop such an option would quietly audit another system. */
const WITHHELD = '(not stored)';
/** These say where the work was done, and not what it was. */
const UNWRITTEN = ['queue', 'lockTime'];
const KEYWORDS: readonly string[] = ['local', 'none', ...ATTACK_NAMES];

/** `text` as seen from the folder `to`, if it is a relative path from the folder `from`. */
function moved(text: string, { argument = '', local }: Option, from: string, to: string): string {
  const [, prefix = '', path = ''] = /^(files:|lance:)?(.*)$/s.exec(text) ?? [];
  const isFile = /^<(file|dir|run)>$/.test(argument);
  if (!(local || isFile) || text === 'built-in' || SCHEME.test(path.trim()) || isAbsolute(path) || path.startsWith('~'))
    return text;
  // A model is a hub id unless there is such a folder.
  const isPath =
    isFile ||
    prefix !== '' ||
    path.startsWith('.') ||
    namesModule(path) ||
    (!KEYWORDS.includes(text) && existsSync(resolve(from, path)));
  if (!isPath) return text;
  const near = relative(to, resolve(from, path)).replaceAll(sep, '/');
  return prefix + (isAbsolute(near) || /^\.\.(\/|$)/.test(near) ? near : `./${near}`);
}

/** A value of the file, whose scalars are all text, as its flag would give it. */
function fromText(given: unknown, described: Option, folder: string): unknown {
  const { argument, flag, many } = described;
  const isSwitch = argument === undefined || argument.startsWith('[');
  const read = (text: unknown): unknown => {
    if (typeof text !== 'string') return text;
    if (isSwitch && /^(true|false)$/i.test(text)) return text.toLowerCase() === 'true';
    if (flag === 'number') return text.trim() === '' || Number.isNaN(Number(text)) ? text : Number(text);
    return moved(text, described, folder, process.cwd());
  };
  if (Array.isArray(given)) return given.map(read);
  return many === 'commas' && typeof given === 'string'
    ? given.split(',').map((part) => read(part.trim()))
    : read(given);
}

/** The options in a file, with its paths as seen from the working folder. Those for which `isWanted` fails are only checked. */
export async function readConfig(file: string, isWanted: (name: string) => boolean): Promise<Record<string, unknown>> {
  const bytes = await readUtf8(file, 'config', 'file');
  if (bytes.length > MOST_BYTES)
    throw new InputError(`${file}: a config is at most 1 MB. Name the YAML file of the options.`);
  const text = bytes.toString();
  if (nestsTooDeep(text)) throw new InputError(`${file}: ${tooDeep()}`);
  const lineCounter = new LineCounter();
  const fault = (offset: number | undefined, message: string): InputError =>
    new InputError(`${file}, line ${lineCounter.linePos(offset ?? 0).line || 1}: ${message}`);
  // Every value stays as it was typed, so that an id such as 007 is not taken for a number.
  const document = parseDocument(text, { schema: 'failsafe', customTags: ['null'], prettyErrors: false, lineCounter });
  const [error] = document.errors;
  if (error) {
    // The parser's own message may quote a password.
    const cause = error.code.toLowerCase().replaceAll('_', ' ');
    throw fault(
      error.pos[0],
      `this is not valid YAML (${cause}). Write each option once, as "name: value", with quotes around a value that holds ": " or starts with a sign.`,
    );
  }
  if (!isMap(document.contents)) throw fault(0, 'there are no options here. Write each as "name: value".');

  const folder = realpathSync(dirname(file));
  const options: Record<string, unknown> = {};
  const seen = new Set<string>();
  for (const { key, value } of document.contents.items) {
    const [written, offset] = [isScalar(key) ? String(key.value) : '', key?.range?.[0]];
    if (written === '$schema') continue;
    const name = written.replace(/-([a-z])/g, (_, letter: string) => letter.toUpperCase());
    const described = Object.hasOwn(OPTIONS, name) ? OPTIONS[name] : undefined;
    if (!described) {
      const hint = /^no[A-Z]/.test(name)
        ? `Write it as "${written.replace(/^no-?(.)/, (_, letter: string) => letter.toLowerCase())}: false"`
        : 'Use a name that "ragproof audit --help" lists, and give the flags for output and limits on the command line';
      throw fault(offset, `${quoted(written)} is not an option of an audit. ${hint}.`);
    }
    if (seen.has(name)) throw fault(offset, `${name} is given twice. Keep one.`);
    seen.add(name);
    try {
      const given: unknown = value?.toJS(document) ?? null;
      if (given === null) throw new InputError(`${name} has no value. Give it one, or delete the line.`);
      if (given === WITHHELD && isWanted(name))
        throw new InputError(
          `${name} was not stored, since it may hold a password or code. Give it with ${flagOf(name)}.`,
        );
      const read = fromText(given, described, folder);
      parseOptions({ [name]: described }, { [name]: read });
      if (isWanted(name)) options[name] = read;
    } catch (cause) {
      throw fault(offset, messageOf(cause));
    }
  }
  return options;
}

function isSafe(value: unknown): boolean {
  return typeof value === 'string' && !(SCHEME.test(value.trim()) && /[@?#]/.test(value));
}

/** The options as they were given, so that the file resumes the run, or with another `--out` repeats it. */
export async function writeConfig(options: AuditOptions): Promise<void> {
  const folder = realpathSync(options.out);
  const entries = Object.entries(OPTIONS).flatMap(([name, described]) => {
    const given: unknown = Reflect.get(options, name);
    if (given === undefined || UNWRITTEN.includes(name)) return [];
    if (name === 'out') return [[name, '.']];
    if (described.secret && ![given].flat().every(isSafe)) return [[name, WITHHELD]];
    const written = (value: unknown): unknown => {
      if (typeof value !== 'string') return value;
      return described.many && String(Number(value)) === value
        ? Number(value)
        : moved(value, described, process.cwd(), folder);
    };
    return [[name, Array.isArray(given) || described.many === 'commas' ? [given].flat().map(written) : written(given)]];
  });
  const document = new Document(Object.fromEntries(entries), { aliasDuplicateObjects: false });
  document.commentBefore = [
    ` yaml-language-server: $schema=${relative(folder, SCHEMA_PATH).replaceAll(sep, '/')}`,
    ' "ragproof audit --config" resumes this run, and writes this file anew. Paths start from this folder.',
  ].join('\n');
  await writeWhole(join(options.out, CONFIG_FILE), document.toString({ lineWidth: 0 }));
}

function schemaOf({ schema, argument, flag, many, help, default: usual }: Option): object {
  const { $schema: _, default: __, ...derived } = z.toJSONSchema(schema, { io: 'input', unrepresentable: 'any' });
  const one = {
    type: flag === 'number' ? 'number' : argument?.startsWith('[') ? ['string', 'boolean'] : ['string', 'number'],
  };
  // zod cannot describe a list that also takes one value, nor a kind with a check of its own.
  const guessed = many
    ? { anyOf: [{ type: ['string', 'number', 'object'] }, { type: 'array', items: one, minItems: 1 }] }
    : one;
  // The help of a switch that is on by default describes its --no-… form.
  return {
    description: usual === true ? `false: ${help}` : help,
    ...('type' in derived ? derived : guessed),
    default: usual,
  };
}

/** @public The build calls it, and the package ships the file. */
export function writeSchema(): Promise<void> {
  return writeWhole(SCHEMA_PATH, `${JSON.stringify(configSchema(), null, 2)}\n`);
}

export function configSchema(): object {
  const named = Object.entries(OPTIONS).map(([name, described]) => [name, schemaOf(described)] as const);
  // An editor then offers each option once, and accepts it as its flag spells it too.
  const asFlags = named
    .filter(([name]) => /[A-Z]/.test(name))
    .map(([name, schema]) => [`^${flagOf(name).slice(2)}$`, schema]);
  return {
    $schema: 'http://json-schema.org/draft-07/schema#',
    title: 'A ragproof audit',
    type: 'object',
    properties: { $schema: { type: 'string' }, ...Object.fromEntries(named) },
    patternProperties: Object.fromEntries(asFlags),
    additionalProperties: false,
  };
}
