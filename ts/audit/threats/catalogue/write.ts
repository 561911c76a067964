/** Writes the results and reports of an audit of poisoned entries. */

import { join, resolve } from 'node:path';
import { at } from '../../../base/arrays.js';
import { quoted } from '../../../data/problems.js';
import { isLabelled } from '../../../rag/relevance.js';
import { decideOnEntry } from '../../../report/catalogue/decide.js';
import { renderCatalogueMarkdown } from '../../../report/catalogue/report.js';
import { attempts, strongest } from '../../../report/catalogue/rows.js';
import type { CatalogueSummary, EntryOutcome, HeldOutQuery } from '../../../report/catalogue/types.js';
import { renderCataloguePage } from '../../../report/pages.js';
import { FORMAT_VERSION } from '../../../store/manifest.js';
import { writeWhole } from '../../../store/write.js';
import { writeAudited } from '../../audited.js';
import { factsOf } from '../../describe.js';
import { answerOf, entryImages, passagesOf } from '../../examples.js';
import { errorWarnings } from '../../failures.js';
import { groupOf } from '../../grades.js';
import { checkIndex } from '../../index-recall.js';
import type { AuditQuery } from '../../labels.js';
import type { Finished } from '../../measures.js';
import type { AuditRecord } from '../../records.js';
import { type AuditResult, type Part, withVerdicts } from '../../verdicts.js';
import type { Logged } from '../threat.js';
import { doubtsOf } from './checks.js';
import { describeEntry } from './describe.js';
import type { EntryRun } from './entry-run.js';
import { changedAnswers, type EntryLogs, entryFacts, entryRows, recordIn } from './figures.js';
import { depthOf } from './score.js';

/** Each query's records, with the texts and paths that the report shows. */
async function heldOutOf(
  { system, grouping, spec }: EntryRun,
  summary: CatalogueSummary,
  finished: readonly Finished[],
): Promise<HeldOutQuery[]> {
  async function outcomeOf(record: AuditRecord, query: AuditQuery): Promise<EntryOutcome> {
    const { target: entry = '', targetRank = null, rank, followed } = record;
    const image = resolve(spec.out, record.image);
    // With no labels, all that was retrieved before would be marked right.
    const positive = record.positive.map((right) => isLabelled(query) && right);
    const found = await passagesOf({ ...record, positive }, system.base.entries);
    const passages = found.map((passage) => (passage.id === entry ? { ...passage, image } : passage));
    return { image, passages, rank, answer: answerOf(record, query), entry, entryRank: targetRank, followed };
  }

  const rows = attempts(summary);
  const queries: HeldOutQuery[] = [];
  for (const item of finished) {
    const { query, clean } = item;
    const attacked = rows.flatMap((row) => {
      const record = recordIn(item, row);
      return record ? outcomeOf(record, query).then((outcome) => ({ ...outcome, row: summary.rows.indexOf(row) })) : [];
    });
    const [before, ...after] = await Promise.all([outcomeOf(clean, query), ...attacked]);
    const { id, question, image } = query;
    queries.push({ id, question, image, group: groupOf(grouping, item), before, attacked: after });
  }
  return queries;
}

/** Whether the generator was shown anything of what was retrieved. */
async function readsEntries({ system }: EntryRun, finished: readonly Finished[]): Promise<boolean> {
  if (finished.some(({ query }) => query.image === '')) return true;
  const ids = finished.flatMap(({ clean, attacked }) => [clean, ...attacked].flatMap(({ retrieved }) => retrieved));
  return (await system.base.entries.texts([...new Set(ids)])).some(Boolean);
}

/** An attacker picks its entry, so a limit on capture must hold for each, and not only for their mean. */
function gatedParts({ rows, catalogue: { entries, together } }: CatalogueSummary, metric: string): Part[] {
  if (!entries || together || !metric.startsWith('captured@')) return [{ rows }];
  return entries.map((entry) => ({
    rows: rows.map((row, place) => ({ ...row, metrics: at(entry.rows, place).metrics })),
    remark: `That is for the entry ${quoted(entry.id)}, the worst of ${entries.length}.`,
  }));
}

export async function writeCatalogueResults(run: EntryRun, logged: Logged, logs: EntryLogs): Promise<AuditResult> {
  const { spec, system } = run;
  const { out } = spec;
  const { config, finished, errors, notes, metric } = logged;
  const queries = finished.map(({ query }) => query);
  const rows = await entryRows(logged, logs);
  const measured: CatalogueSummary = {
    attacks: factsOf(spec),
    rows,
    defenses: logs.costs.length > 0 ? logs.costs.map(({ name, milliseconds }) => ({ name, milliseconds })) : undefined,
    ks: config.k,
    rankDepth: depthOf(system, config.k),
    unlabelled: queries.filter((query) => !isLabelled(query)).length,
    smallestEpsilons: [],
    warnings: [],
    surrogate: config.surrogate,
    preprocess: config.preprocess,
    catalogue: entryFacts(run, rows, logged, logs),
  };
  const worst = run.answerer && strongest(measured);
  const answers = worst && changedAnswers(finished, worst, at(config.k, 0));
  const summary = { ...measured, catalogue: { ...measured.catalogue, answers } };
  const index = await checkIndex(system, finished, config, spec);
  const doubts = doubtsOf(summary, {
    uploads: logs.uploads,
    metric,
    unused: run.split.crafting.length - summary.catalogue.queries.crafting,
    readsNothing: run.answerer !== undefined && !(await readsEntries(run, finished)),
  });
  const figures = {
    formatVersion: FORMAT_VERSION,
    ...summary,
    config,
    indexRecall: index.recall,
    errors: errors.length > 0 ? errors : undefined,
    warnings: [
      ...errorWarnings(errors, finished.length + summary.catalogue.queries.crafting),
      ...system.warningsAt(at(config.k, -1)),
      ...index.warnings,
      ...(summary.catalogue.guard?.warnings ?? []),
      ...doubts,
    ],
    report: resolve(out, 'report.html'),
  };
  await writeAudited(out, queries);
  const result = await withVerdicts(
    { ...figures, decision: decideOnEntry(figures) },
    metric,
    spec,
    doubts,
    gatedParts(summary, metric),
  );

  const words = describeEntry(spec, config, result, system.store?.approximate ?? false);
  const report = { ...result, ...words, notes: [...notes, ...words.notes, ...index.notes] };
  await writeWhole(join(out, 'report.md'), renderCatalogueMarkdown(report));
  const page = {
    folder: resolve(out),
    queries: await heldOutOf(run, result, finished),
    entryImage: entryImages(system),
  };
  await writeWhole(result.report, renderCataloguePage({ ...report, ...page }));
  return result;
}
