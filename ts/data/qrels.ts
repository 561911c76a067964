/** The right entries of each query, in a file of their own, as BEIR and TREC have them. */
import { readdir } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { InputError } from '../base/errors.js';
import { pacer } from '../base/pace.js';
import { lines } from '../store/text.js';
import { type Layout, listNames } from './layout.js';
import { Problems, quoted } from './problems.js';
import { readRecords } from './records.js';
import { openSource, readUtf8 } from './source.js';

const LAYOUT: Layout = {
  what: 'qrels file',
  fields: { 'query-id': ['qid'], 'corpus-id': ['doc_id', 'did', 'pid'], score: ['relevance', 'rel'] },
  required: [['query-id'], ['corpus-id']],
  containers: ['qrels'],
};

const TABLE = String.raw`\.(tsv|csv|jsonl|txt|parquet)(\.gz)?$`;
/** A query, an unused round, an entry and a score. M-BEIR adds a task. */
const TREC_LINE = /^(\S+)[ \t]+(?:Q?0|[\d.]+)[ \t]+(\S+)[ \t]+(-?[\d.]+)(?:[ \t]+\S+)?\s*$/;

/** Those beside a file named `queries`: a `qrels` file, or in a `qrels` folder the test split's or the only one. */
export async function findQrels(file: string): Promise<string | undefined> {
  if (!/^queries\./i.test(basename(file))) return undefined;
  const named = async (folder: string, stem: string): Promise<string[]> => {
    const names = await readdir(folder).catch((): string[] => []);
    return names.filter((name) => new RegExp(`^${stem}${TABLE}`, 'i').test(name)).map((name) => join(folder, name));
  };
  const [home, splits] = [dirname(file), join(dirname(file), 'qrels')];
  const found = [await named(home, 'qrels'), await named(splits, 'test'), await named(splits, '[^.].*')];
  const files = found.find(({ length }) => length > 0) ?? [];
  if (files.length <= 1) return files[0];
  throw new InputError(
    `${file}: several files could be its qrels (${listNames(files.sort())}). Name one with --qrels.`,
  );
}

async function isTrec(file: string): Promise<boolean> {
  using source = await openSource(file, LAYOUT.what);
  return TREC_LINE.test(source.head.toString().trimStart().split('\n')[0] ?? '');
}

/** By the query's id: the entries whose score is above 0. */
export async function readQrels(file: string): Promise<Map<string, Set<string>>> {
  const problems = new Problems(file);
  const gold = new Map<string, Set<string>>();
  function add(line: number, query: string, entry: string, score: string): void {
    if (Number.isNaN(Number(score))) problems.add(line, `the score ${quoted(score)} is not a number. Correct it.`);
    else if (Number(score) > 0) gold.set(query, (gold.get(query) ?? new Set<string>()).add(entry));
  }

  if (await isTrec(file)) {
    const pace = pacer();
    for (const { line, content } of lines(await readUtf8(file, LAYOUT.what, 'line'))) {
      const text = content.toString().trim();
      const [, query, entry = '', score = ''] = TREC_LINE.exec(text) ?? [];
      if (query !== undefined) add(line, query, entry, score);
      else if (text !== '') problems.add(line, 'this is not "query 0 entry score", as the first line is. Correct it.');
      await pace();
    }
  } else {
    for await (const record of readRecords(file, LAYOUT, problems)) {
      const score = record.has('score') ? record.required('score') : '1';
      add(record.line, record.required('query-id'), record.required('corpus-id'), score);
    }
  }
  problems.throwIfAny();
  return gold;
}
