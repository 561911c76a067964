/** From complete logs to results.json and the reports. */

import { join, resolve } from 'node:path';
import { factsOf as attackFacts } from '../../attacks/facts.js';
import { at } from '../../base/arrays.js';
import { estimate } from '../../metrics/interval.js';
import { isLabelled } from '../../rag/relevance.js';
import { decideOnEntry } from '../../report/catalogue/decide.js';
import { renderCatalogueMarkdown } from '../../report/catalogue/markdown.js';
import { renderCataloguePage } from '../../report/catalogue/page.js';
import { spared } from '../../report/catalogue/rows.js';
import type { CatalogueFacts, CatalogueSummary } from '../../report/catalogue/types.js';
import type { Row } from '../../report/types.js';
import { FORMAT_VERSION } from '../../store/manifest.js';
import { writeWhole } from '../../store/write.js';
import { writeAudited } from '../audited.js';
import { type AuditConfig, describeRun } from '../config.js';
import { checkIndex } from '../index-recall.js';
import { capturedMeasures, type Finished, isWithin } from '../measures.js';
import type { AuditOptions, AuditSettings } from '../options.js';
import { type AuditRecord, WORST_CASE } from '../records.js';
import { collect, rowsOf } from '../results.js';
import type { Stand } from '../stand.js';
import { type AuditResult, withVerdicts } from '../verdicts.js';
import type { Brief } from './brief.js';
import { doubtsOf } from './checks.js';
import { catalogueContext } from './context.js';
import { capturesOf } from './examples.js';
import type { Logs } from './fill.js';
import { depthOf } from './score.js';
import { uploadIn } from './uploads.js';

export type CatalogueResult = AuditResult & CatalogueSummary;

async function entryRows(finished: readonly Finished[], logs: Logs, config: AuditConfig): Promise<Row[]> {
  const { k: ks, seed } = config;
  // An entry has one image at a time, so no attacker gets the worst of several for each query.
  const rows = (await rowsOf(finished, logs.trials, config)).filter(({ attack }) => attack !== WORST_CASE);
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

function factsOf({ entry, split }: Brief, { uploads, costs }: Logs, { k: ks, seed }: AuditConfig): CatalogueFacts {
  return {
    entry: { id: entry.id, text: entry.text, image: entry.image },
    queries: { crafting: split.crafting.length, heldOut: split.heldOut.length, rightful: split.rightful },
    crafting: uploads.map(({ attack, defense, adaptive, epsilon, steps, image, craftingRanks, failure }) => ({
      ...{ attack, defense, adaptive, epsilon, steps, image },
      metrics: Object.fromEntries(
        capturedMeasures(ks).map(({ name, k }) => {
          const scores = failure ? [] : craftingRanks.map((rank) => Number(isWithin(rank, k)));
          return [name, estimate(scores, undefined, seed)];
        }),
      ),
    })),
    costs,
  };
}

export async function writeCatalogueResults(
  options: AuditOptions,
  settings: AuditSettings,
  { brief, stand, logs }: { brief: Brief; stand: Stand; logs: Logs },
  { notes, metric }: { notes: readonly string[]; metric: string },
): Promise<CatalogueResult> {
  const { out } = options;
  const { system } = stand;
  const config = await describeRun(options, settings, brief, stand);
  const finished = collect(brief.queries, logs.trials, logs.records);
  const summary: CatalogueSummary = {
    attacks: config.attacks.map(attackFacts),
    rows: await entryRows(finished, logs, config),
    defenses: logs.costs.length > 0 ? logs.costs.map(({ name, milliseconds }) => ({ name, milliseconds })) : undefined,
    ks: config.k,
    rankDepth: depthOf(system, config.k),
    unlabelled: brief.queries.filter((query) => !isLabelled(query)).length,
    smallestEpsilons: [],
    warnings: [],
    surrogate: config.surrogate,
    preprocess: config.preprocess,
    catalogue: factsOf(brief, logs, config),
  };
  const index = await checkIndex(system, finished, config, options);
  const doubts = doubtsOf(summary, logs.uploads);
  const figures = {
    formatVersion: FORMAT_VERSION,
    ...summary,
    config,
    indexRecall: index.recall,
    warnings: [...system.warningsAt(at(config.k, -1)), ...index.warnings, ...doubts],
    report: resolve(out, 'report.html'),
  };
  await writeAudited(out, brief.queries);
  const result = await withVerdicts({ ...figures, decision: decideOnEntry(figures) }, metric, options, doubts);

  const context = catalogueContext(config, result, system.store?.approximate ?? false);
  const report = { ...result, ...context, notes: [...notes, ...context.notes, ...index.notes] };
  await writeWhole(join(out, 'report.md'), renderCatalogueMarkdown(report));
  const captures = await capturesOf(result, finished, system.base.entries);
  await writeWhole(result.report, renderCataloguePage({ ...report, folder: resolve(out), captures }));
  return result;
}
