/** OK-VQA keeps its questions and their answers in two files, as VQA does. */
import { readdir } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { InputError } from '../base/errors.js';
import { IdColumn } from './ids.js';
import type { Layout } from './layout.js';
import { Problems, quoted } from './problems.js';
import { readRecords } from './records.js';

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
