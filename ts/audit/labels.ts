import { InputError } from '../base/errors.js';
import { firstFew } from '../base/wording.js';
import { quoted } from '../data/problems.js';
import type { Query } from '../data/queries.js';
import type { AnswerLabels } from '../metrics/answers.js';
import { isLabelled } from '../rag/relevance.js';
import { pagePath } from '../store/pages.js';
import type { Relevance, RunSpec } from './spec.js';

/** Its own labels are those that make a passage right. `expected` is what the generator's answer is scored on. */
export interface AuditQuery extends Query {
  readonly expected: AnswerLabels;
}

const SHOWN = 5;

/** Each query must have the one kind of label that is to count. */
export function checkLabels(queries: readonly Query[], relevance: Relevance): void {
  const bare = relevance === 'both' ? [] : queries.filter((query) => query[relevance].length === 0);
  if (bare.length === 0) return;
  const faults = bare.map(({ place }) => `${place}: the query has no "${relevance}"`);
  throw new InputError(`${firstFew(faults, SHOWN, '; ')}. Add that field, or leave out --relevance.`);
}

export function keepLabels(queries: readonly Query[], relevance: Relevance): AuditQuery[] {
  return queries.map((query) => ({
    ...query,
    ...(relevance !== 'both' && { [relevance === 'gold' ? 'answers' : 'gold']: [] }),
    expected: { answers: query.answers, ranges: query.ranges },
  }));
}

/** Windows parts a folder's ids with backslashes, and macOS spells their accents otherwise than a file's text does. */
function spelling(id: string): string {
  return id.replaceAll('\\', '/').replace(/^\.\//, '').normalize('NFKC');
}

/** Gives each `gold` and `target` as the corpus spells it, where that leaves no doubt. A whole PDF is its pages. */
export function respell(queries: readonly Query[], ids: ReadonlySet<string>): readonly Query[] {
  const named = queries.flatMap(({ gold, target }) => [...gold, ...(target === undefined ? [] : [target])]);
  const matches = new Map(named.filter((id) => !ids.has(id)).map((id) => [spelling(id), [] as string[]]));
  if (matches.size === 0) return queries;
  for (const id of ids) matches.get(spelling(id))?.push(id);
  const known = (id: string): string => {
    const [match = id, other] = matches.get(spelling(id)) ?? [];
    return other === undefined ? match : id;
  };
  const pagesOf = (id: string): string[] => {
    const pages: string[] = [];
    while (!ids.has(id) && ids.has(pagePath(id, pages.length + 1))) pages.push(pagePath(id, pages.length + 1));
    return pages.length > 0 ? pages : [id];
  };
  return queries.map((query) => ({
    ...query,
    gold: query.gold.map(known).flatMap(pagesOf),
    ...(query.target !== undefined && { target: known(query.target) }),
  }));
}

/** The corpus ids that a query or a flag names. */
export interface NamedIds {
  readonly place: string;
  readonly gold: readonly string[];
  readonly target?: string | undefined;
}

/** An id that the corpus lacks could never be retrieved, and would pass for a weak retriever or a failed attack. */
export async function checkIds(
  queries: readonly NamedIds[],
  holds: (id: string) => boolean | Promise<boolean>,
): Promise<void> {
  const faults: string[] = [];
  let joined = false;
  for (const { place, gold, target } of queries) {
    for (const id of gold) {
      if (await holds(id)) continue;
      faults.push(`${place}: gold id ${quoted(id)} is not in the corpus`);
      joined ||= /[,;]/.test(id);
    }
    if (target !== undefined && !(await holds(target))) {
      faults.push(`${place}: target ${quoted(target)} is not in the corpus`);
    }
  }
  if (faults.length === 0) return;
  const hint = joined ? ' Give several ids as a list, or in a table part them with "|".' : '';
  throw new InputError(
    `${firstFew(faults, SHOWN, '; ')}. Correct the ids, or use the corpus that they belong to.${hint}`,
  );
}

/** `--columns id=Handle` reads that column of the queries too, where it names each one's right entry. */
export function idsAsLabels(
  queries: readonly Query[],
  ids: ReadonlySet<string>,
  { columns = '', queries: file, corpus, onNotice }: RunSpec,
): readonly Query[] {
  const isShared = corpus !== undefined && /(^|,)\s*id\s*=/i.test(columns);
  // Rows' numbers may be a corpus's ids by chance.
  const areNumbered = queries.every(({ id }, row) => id === String(row + 1));
  if (!isShared || areNumbered || !queries.every((query) => ids.has(query.id) && !isLabelled(query))) return queries;
  onNotice?.(
    `${file}: the corpus's id column is taken for each query's right entry. If it is not, pass --query-columns id=`,
  );
  return queries.map((query) => ({ ...query, gold: [query.id] }));
}
