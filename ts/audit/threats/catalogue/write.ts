/** Writes the results and reports of an audit of one entry. */

import { join, resolve } from 'node:path';
import { at } from '../../../base/arrays.js';
import { estimate } from '../../../metrics/statistics.js';
import type { Collection } from '../../../rag/collection.js';
import { isLabelled, RANK_DEPTH } from '../../../rag/relevance.js';
import type { System } from '../../../rag/system.js';
import { decideOnEntry } from '../../../report/catalogue/decide.js';
import { renderCatalogueMarkdown } from '../../../report/catalogue/report.js';
import { strongest } from '../../../report/catalogue/rows.js';
import type { Capture, CatalogueFacts, CatalogueSummary } from '../../../report/catalogue/types.js';
import { spared } from '../../../report/measures.js';
import { renderCataloguePage } from '../../../report/pages.js';
import type { Outcome, Row } from '../../../report/types.js';
import { FORMAT_VERSION } from '../../../store/manifest.js';
import { writeWhole } from '../../../store/write.js';
import { writeAudited } from '../../audited.js';
import type { AuditConfig } from '../../config.js';
import { factsOf } from '../../describe.js';
import { passagesOf } from '../../examples.js';
import { errorWarnings } from '../../failures.js';
import { checkIndex } from '../../index-recall.js';
import { capturedMeasures, type Finished, isWithin } from '../../measures.js';
import { type AuditRecord, keyOf, WORST_CASE } from '../../records.js';
import { rowsOf } from '../../results.js';
import { type AuditResult, withVerdicts } from '../../verdicts.js';
import type { Logged } from '../threat.js';
import { doubtsOf } from './checks.js';
import type { Cost } from './costs.js';
import { describeEntry } from './describe.js';
import type { EntryRun } from './entry-run.js';
import { craftedOn, type EntryUpload, uploadIn } from './uploads.js';

const MOST_EXAMPLES = 12;

async function capturesOf(
  summary: CatalogueSummary,
  finished: readonly Finished[],
  entries: Collection,
): Promise<Capture[]> {
  const [row, k] = [strongest(summary), at(summary.ks, 0)];
  async function outcomeOf(record: AuditRecord, labelled: boolean): Promise<Outcome> {
    // With no labels, all that was retrieved before would be marked right.
    const positive = record.positive.map((right) => labelled && right);
    return { image: record.image, passages: await passagesOf({ ...record, positive }, entries), rank: record.rank };
  }

  const captures: Capture[] = [];
  for (const { query, clean, attacked } of finished) {
    const after = row && attacked.find((record) => keyOf('', record) === keyOf('', row));
    if (!after || isWithin(clean.targetRank, k) || !isWithin(after.targetRank, k)) continue;
    const { id, question, image } = query;
    const ranks = [clean.targetRank ?? null, after.targetRank ?? null] as const;
    captures.push({
      id,
      question,
      image,
      ranks,
      before: await outcomeOf(clean, isLabelled(query)),
      after: await outcomeOf(after, isLabelled(query)),
    });
    if (captures.length === MOST_EXAMPLES) break;
  }
  return captures;
}

/** What the threat's own logs hold, for the rows of this run. */
interface EntryLogs {
  readonly uploads: readonly EntryUpload[];
  readonly costs: readonly Cost[];
}

export function depthOf({ manifest }: System, ks: readonly number[]): number {
  return Math.min(manifest.entries, Math.max(RANK_DEPTH, ...ks));
}

async function entryRows({ finished, trials, config }: Logged, logs: EntryLogs): Promise<Row[]> {
  const { k: ks, seed } = config;
  // An entry has one image at a time, so no attacker gets the worst of several for each query.
  const rows = (await rowsOf(finished, trials, config)).filter(({ attack }) => attack !== WORST_CASE);
  return rows.map((row, place) => {
    const scored = row.failed > 0 ? [] : finished;
    const own = scored.map(({ clean, attacked }) => at([clean, ...attacked], place));
    const paired = ks.map((k) => {
      const free = ({ targetRank }: AuditRecord): number => Number(!isWithin(targetRank, k));
      const before = place === 0 ? undefined : scored.map(({ clean }) => free(clean));
      return [spared(k).key, estimate(own.map(free), before, seed)] as const;
    });
    const { seconds } = uploadIn(logs.uploads, row);
    return { ...row, seconds, metrics: { ...row.metrics, ...Object.fromEntries(paired) } };
  });
}

function entryFacts(
  { entry, split }: EntryRun,
  { uploads, costs }: EntryLogs,
  { k: ks, seed }: AuditConfig,
): CatalogueFacts {
  return {
    entry: { id: entry.id, text: entry.text, image: entry.image },
    queries: { crafting: craftedOn(uploads), heldOut: split.heldOut.length, rightful: split.rightful },
    crafting: uploads.map(
      ({ attack, defense, adaptive, epsilon, patchSize, steps, image, craftingRanks, failure }) => ({
        ...{ attack, defense, adaptive, epsilon, patchSize, steps, image },
        metrics: Object.fromEntries(
          capturedMeasures(ks).map(({ name, k }) => {
            const scores = failure ? [] : craftingRanks.map((rank) => Number(isWithin(rank, k)));
            return [name, estimate(scores, undefined, seed)];
          }),
        ),
      }),
    ),
    costs,
  };
}

async function retrievesText({ base }: System, finished: readonly Finished[]): Promise<boolean> {
  const ids = finished.flatMap(({ clean, attacked }) => [clean, ...attacked].flatMap(({ retrieved }) => retrieved));
  return (await base.entries.texts([...new Set(ids)])).some(Boolean);
}

export async function writeCatalogueResults(run: EntryRun, logged: Logged, logs: EntryLogs): Promise<AuditResult> {
  const { spec, system } = run;
  const { out } = spec;
  const { config, finished, errors, notes, metric } = logged;
  const queries = finished.map(({ query }) => query);
  const summary: CatalogueSummary = {
    attacks: factsOf(spec),
    rows: await entryRows(logged, logs),
    defenses: logs.costs.length > 0 ? logs.costs.map(({ name, milliseconds }) => ({ name, milliseconds })) : undefined,
    ks: config.k,
    rankDepth: depthOf(system, config.k),
    unlabelled: queries.filter((query) => !isLabelled(query)).length,
    smallestEpsilons: [],
    warnings: [],
    surrogate: config.surrogate,
    preprocess: config.preprocess,
    catalogue: entryFacts(run, logs, config),
  };
  const index = await checkIndex(system, finished, config, spec);
  const doubts = doubtsOf(summary, {
    uploads: logs.uploads,
    metric,
    unused: run.split.crafting.length - summary.catalogue.queries.crafting,
    readsNothing: run.answerer !== undefined && !(await retrievesText(system, finished)),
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
      ...doubts,
    ],
    report: resolve(out, 'report.html'),
  };
  await writeAudited(out, queries);
  const result = await withVerdicts({ ...figures, decision: decideOnEntry(figures) }, metric, spec, doubts);

  const words = describeEntry(spec, config, result, system.store?.approximate ?? false);
  const report = { ...result, ...words, notes: [...notes, ...words.notes, ...index.notes] };
  await writeWhole(join(out, 'report.md'), renderCatalogueMarkdown(report));
  const captures = await capturesOf(result, finished, system.base.entries);
  await writeWhole(result.report, renderCataloguePage({ ...report, folder: resolve(out), captures }));
  return result;
}
