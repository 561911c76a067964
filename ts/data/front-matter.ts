/** A text or Markdown file, as its YAML front matter and the rest. */

import { InputError, messageOf } from '../base/errors.js';
import { lazy } from '../base/lazy.js';
import { nestsTooDeep } from '../base/nesting.js';
import type { TaskOptions } from '../base/task.js';
import { isTooDeep, tooDeep } from './bounds.js';
import { readUtf8 } from './encoding.js';

export interface TextFile {
  readonly fields: readonly (readonly [name: string, value: unknown])[];
  readonly body: string;
}

const loadYaml = lazy(() => import('yaml'));

/** Markdown may also open with a rule, so the first line that says anything must look like a field. */
function splitFrontMatter(text: string): { front: string; body: string } | undefined {
  if (!/^---[ \t]*\n/.test(text)) return undefined;
  const lines = text.split('\n').slice(1);
  const end = lines.findIndex((line) => /^(---|\.\.\.)\s*$/.test(line));
  if (end < 0) return undefined;
  const first = lines.slice(0, end).find((line) => !/^\s*(#|$)/.test(line));
  if (first === undefined ? end > 0 : !/^[^:]{1,80}:(\s|$)/.test(first)) return undefined;
  return { front: lines.slice(0, end).join('\n'), body: lines.slice(end + 1).join('\n') };
}

export async function readTextFile(file: string, onNotice: TaskOptions['onNotice']): Promise<TextFile> {
  const text = (await readUtf8(file, 'document', 'file', onNotice)).toString().replace(/\r\n?/g, '\n');
  const { front, body } = splitFrontMatter(text) ?? { front: '', body: text };
  return { fields: front === '' ? [] : Object.entries(await parseFront(front, file)), body: body.trim() };
}

async function parseFront(front: string, file: string): Promise<object> {
  if (nestsTooDeep(front)) throw new InputError(`${file}, line 2: ${tooDeep()}`);
  const { parse, YAMLError } = await loadYaml();
  let fields: unknown;
  try {
    // Every value stays as it was typed, so that an id such as 007 or 1.10 is not taken for a number.
    fields = parse(front, { schema: 'failsafe', customTags: ['null'], prettyErrors: false, logLevel: 'error' });
  } catch (error) {
    const line = 1 + front.slice(0, error instanceof YAMLError ? error.pos[0] : 0).split('\n').length;
    const cause = `the front matter is not valid YAML (${messageOf(error).split('\n')[0]?.slice(0, 120)})`;
    throw new InputError(`${file}, line ${line}: ${cause}. Correct it, and put quotes around a value that holds ": ".`);
  }
  if (isTooDeep(fields)) throw new InputError(`${file}, line 2: ${tooDeep()}`);
  if (typeof fields === 'object' && fields !== null && !Array.isArray(fields)) return fields;
  throw new InputError(`${file}, line 2: the front matter holds no fields. Write each as "name: value".`);
}
