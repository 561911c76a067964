/** From a complete log to results.json and the reports. */

import { join, resolve } from 'node:path';
import { factsOf } from '../attacks/facts.js';
import { at } from '../base/arrays.js';
import type { Query } from '../data/queries.js';
import { cutNotice } from '../models/embed.js';
import { isLabelled, RANK_DEPTH } from '../rag/relevance.js';
import type { System } from '../rag/system.js';
import { decide } from '../report/decision/decide.js';
import { renderReport } from '../report/html.js';
import { renderMarkdown } from '../report/markdown/audit.js';
import { FORMAT_VERSION } from '../store/manifest.js';
import { writeWhole } from '../store/write.js';
import { writeAudited } from './audited.js';
import { awareChecks } from './aware-checks.js';
import { budgetChecks, cutoffChecks, selfChecks } from './checks.js';
import { questionsOf } from './complete.js';
import type { AuditConfig } from './config.js';
import { contextOf } from './context.js';
import { realDefenses } from './defenses.js';
import { examplesOf } from './examples.js';
import { errorWarnings } from './failures.js';
import type { Logged } from './fill.js';
import { kOf } from './gate/metric.js';
import { checkIndex } from './index-recall.js';
import type { AuditOptions } from './options.js';
import { rowsOf } from './results.js';
import { serviceChecks } from './service.js';
import { countSmallest, summarizeDefenses } from './summaries.js';
import { type AuditResult, withVerdicts } from './verdicts.js';
import { usesOf } from './wording.js';

function cutNotes(system: System, queries: readonly Query[]): string[] {
  const { encoder, manifest } = system;
  const questions = questionsOf(system, queries);
  const cut = questions.filter((question) => encoder.tokenize(question).cut).length;
  return [
    ...(manifest.cutTexts > 0 ? [cutNotice(encoder, manifest.cutTexts, manifest.entries, 'passages')] : []),
    ...(cut > 0 ? [cutNotice(encoder, cut, questions.length, 'questions')] : []),
  ];
}

/** `hv` and `lmm` work on captions, which entries that are an image alone do not give. */
async function bankWarnings({ attacks, captions, captioner }: AuditConfig, { base }: System): Promise<string[]> {
  const needy = attacks.filter((name) => /^(hv(-stage[12])?|lmm)$/.test(name));
  if (needy.length === 0 || captions || captioner || (await base.list()).some(({ text }) => text !== '')) return [];
  return [
    `No entry has a text, so ${needy.join(' and ')} had no captions to work with, and understate the risk. Give --captions, or use --attack direct.`,
  ];
}

export async function writeResults(
  options: AuditOptions,
  system: System,
  { config, trials, finished, floors, errors, truthOf }: Logged,
  { notes, metric }: { notes: readonly string[]; metric: string },
): Promise<AuditResult> {
  const { out } = options;
  const queries = finished.map(({ query }) => query);
  const k = at(config.k, 0);
  const rows = await rowsOf(finished, trials, config);
  const checksAt = async (top: number, judged?: string): Promise<string[]> => [
    ...(config.target ? await serviceChecks(finished, system.base.entries) : []),
    ...budgetChecks(
      rows,
      finished.flatMap(({ attacked }) => attacked),
    ),
    ...(await cutoffChecks(
      system,
      finished.map((item) => truthOf(item, top)),
      top,
    )),
    ...selfChecks(rows, top, judged),
    ...awareChecks(finished, trials, top),
  ];
  const captionless = await bankWarnings(config, system);
  const doubts = [...(usesOf(config)('direct') ? [] : captionless), ...(await checksAt(kOf(metric, config.k), metric))];
  const index = config.target ? undefined : await checkIndex(system, finished, config, options);
  const figures: AuditResult = {
    formatVersion: FORMAT_VERSION,
    config,
    attacks: config.attacks.map(factsOf),
    rows,
    defenses: summarizeDefenses(finished, realDefenses(config)),
    ks: config.k,
    floors,
    rankDepth: config.target ? at(config.k, -1) : Math.min(RANK_DEPTH, system.manifest.entries),
    unlabelled: queries.filter((query) => !isLabelled(query)).length,
    smallestEpsilons: countSmallest(finished),
    indexRecall: index?.recall,
    errors: errors.length > 0 ? errors : undefined,
    warnings: [
      ...new Set([
        ...errorWarnings(errors, finished.length),
        ...(config.target ? [] : system.warningsAt(at(config.k, -1))),
        ...(index?.warnings ?? []),
        ...captionless,
        ...(await checksAt(k)),
        ...(options.metric === undefined ? [] : doubts),
      ]),
    ],
    surrogate: config.surrogate,
    target: config.target,
    preprocess: config.preprocess,
    report: resolve(out, 'report.html'),
  };
  await writeAudited(out, queries);
  const result = await withVerdicts({ ...figures, decision: decide(figures) }, metric, options, doubts);

  const context = contextOf(result.config);
  const report = {
    ...result,
    ...context,
    notes: [...notes, ...context.notes, ...(index?.notes ?? []), ...(config.target ? [] : cutNotes(system, queries))],
    queries: await examplesOf(out, finished, trials, system.base.entries),
  };
  await writeWhole(join(out, 'report.md'), renderMarkdown(report));
  await writeWhole(result.report, renderReport(report, options));
  return result;
}
