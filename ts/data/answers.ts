/** A query's answers, in the plain form and as OK-VQA, InfoSeek and M-BEIR give them. */

import { readdir } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { InputError } from '../base/errors.js';
import type { AnswerLabels, NumberRange } from '../metrics/answers.js';
import { asText, type Fields, IdColumn } from './fields.js';
import { parseJson } from './json.js';
import type { Layout } from './layout.js';
import { Problems, quoted } from './problems.js';
import { readRecords } from './records.js';

/** A range that Python printed as text, as copies of InfoSeek in tables have it. */
const PRINTED_RANGE = /^\[?\{.*['"]range['"]: *\[([^\]]{0,200})\]/;

export function readAnswers(record: Fields): AnswerLabels {
  const answers = record.list('answers', '|');
  const accepted = [...record.items('answer_eval', '|'), ...record.items('query_src_content').flatMap(sourceAnswers)];
  if (accepted.length === 0) return { answers };
  const ranges: NumberRange[] = [];
  for (const item of accepted) {
    const text = asText(item);
    const ends = text === undefined ? (item as { range?: unknown }).range : PRINTED_RANGE.exec(text)?.[1]?.split(',');
    const range = toRange(ends);
    if (range) ranges.push(range);
    else if (text === undefined || ends !== undefined) {
      record.complain('"answer_eval" holds an item that is neither text nor {"range": [low, high]}. Correct it.');
    } else if (text !== '') answers.push(text);
  }
  // These are alternatives, and repeats would pass for annotators' votes.
  return { answers: [...new Set(answers)], ...(ranges.length > 0 && { ranges }) };
}

function toRange(ends: unknown): NumberRange | undefined {
  if (!Array.isArray(ends) || ends.length !== 2) return undefined;
  const numbers = ends.map((end: unknown) => Number(asText(end) || Number.NaN));
  // Worked out as 0.9 and 1.1 times a negative value, the ends come the other way round.
  return numbers.every(Number.isFinite) ? [Math.min(...numbers), Math.max(...numbers)] : undefined;
}

/** M-BEIR keeps InfoSeek's answers as JSON inside a string. Its other sources keep anything there. */
function sourceAnswers(content: unknown): unknown[] {
  try {
    const source = (typeof content === 'string' ? parseJson(content) : content) as Record<string, unknown>;
    const { answer = [], answer_eval: accepted } = source;
    return accepted === undefined ? [] : [answer, accepted].flat();
  } catch {
    return [];
  }
}

// OK-VQA keeps its questions and their answers in two files, as VQA does.

const LAYOUT: Layout = {
  what: 'annotations file',
  fields: { question_id: [], answers: [] },
  required: [['question_id'], ['answers']],
  containers: ['annotations'],
};

/** Each question's answers, by its id. Empty ones are kept, since the VQA score counts the annotators. */
export async function readAnnotations(file: string): Promise<Map<string, string[]>> {
  const problems = new Problems(file);
  const ids = new IdColumn('question_id');
  const answers = new Map<string, string[]>();
  for await (const record of readRecords(file, LAYOUT, problems)) {
    if (answers.size === 0 && !record.has('answers')) {
      throw problems.fatal(record.line, 'no "answers" field. Name a file such as mscoco_val2014_annotations.json.');
    }
    answers.set(ids.unique(record), record.texts('answers', '|'));
  }
  problems.throwIfAny();
  return answers;
}

/** What a pair's names share: "mscoco_val2014" of "OpenEnded_mscoco_val2014_questions.json". */
function pairName(name: string): string {
  return name.toLowerCase().replace(/openended_|_?(questions|annotations)|\.json|\.gz$/g, '');
}

/** The other file of the pair, if it lies beside `file`. */
export async function findCompanion(
  file: string,
  kind: 'questions' | 'annotations',
  split: string,
): Promise<string | undefined> {
  const own = basename(file);
  const pattern = new RegExp(`^(?!\\.).*${kind}.*\\.json(\\.gz)?$`, 'i');
  const beside = await readdir(dirname(file)).catch((): string[] => []);
  const names = beside.filter((name) => name !== own && pattern.test(name)).sort();
  const paired = names.find((name) => pairName(name) === pairName(own));
  const [name, ...others] = paired === undefined ? names.filter((each) => each.includes(split)) : [paired];
  if (name === undefined || others.length === 0) return name && join(dirname(file), name);
  const listed = [name, ...others.slice(0, 3)].map(quoted).join(', ');
  throw new InputError(
    `${file}: several files beside it could hold its ${kind} (${listed}). Name the pair with --queries and --annotations.`,
  );
}
