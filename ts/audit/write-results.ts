/** From a complete log to results.json and the reports. */

import { join, resolve } from 'node:path';
import { SUGGESTED } from '../attacks/registry.js';
import { at } from '../base/arrays.js';
import type { Query } from '../data/queries.js';
import { cutNotice } from '../models/embed.js';
import { isLabelled, RANK_DEPTH } from '../rag/relevance.js';
import type { System } from '../rag/system.js';
import { decide } from '../report/audit/decision.js';
import { renderMarkdown } from '../report/audit/report.js';
import { listed } from '../report/format.js';
import { renderReport } from '../report/pages.js';
import type { Row } from '../report/types.js';
import { FORMAT_VERSION } from '../store/manifest.js';
import { writeWhole } from '../store/write.js';
import { writeAudited } from './audited.js';
import { truthOf } from './cases.js';
import { awareChecks, budgetChecks, cutoffChecks, selfChecks, serviceChecks } from './checks.js';
import { describeAudit, factsOf } from './describe.js';
import { entryImages, examplesOf } from './examples.js';
import { errorWarnings } from './failures.js';
import { kOf, MARGIN } from './gate/metric.js';
import { graderOf } from './grades.js';
import { checkIndex } from './index-recall.js';
import { marginChecks, summarizeMargins } from './margins.js';
import { questionsOf } from './pace.js';
import { isDefended } from './records.js';
import { countSmallest, rowsOf, summarizeDefenses } from './results.js';
import type { Run } from './run.js';
import { realDefenses } from './spec.js';
import type { Logged } from './threats/threat.js';
import { type AuditResult, withVerdicts } from './verdicts.js';
import { rowTitle } from './wording.js';

function cutNotes(system: System, queries: readonly Query[]): string[] {
  const { encoder, manifest } = system;
  const questions = questionsOf(system, queries);
  const cut = questions.filter((question) => encoder.tokenize(question).cut).length;
  return [
    ...(manifest.cutTexts > 0 ? [cutNotice(encoder, manifest.cutTexts, manifest.entries, 'passages')] : []),
    ...(cut > 0 ? [cutNotice(encoder, cut, questions.length, 'questions')] : []),
  ];
}

/** Which of `auto`'s stages were needed. An unaware row only repeats an undefended one's. */
function stageNotes(rows: readonly Row[]): string[] {
  return rows.flatMap((row) => {
    if (!row.stages || (isDefended(row) && !row.adaptive)) return [];
    const counts = listed(Object.entries(row.stages).map(([stage, count]) => `${stage} ${count}`));
    const masked =
      'square' in row.stages || 'bpda' in row.stages
        ? ' So the gradients were of little use on some, and may be masked.'
        : '';
    return `Hits taken by each stage of ${rowTitle(row)}: ${counts}.${masked}`;
  });
}

/** Some attacks work on captions, which entries that are an image alone do not give. */
async function bankWarnings({ spec, captioner, system }: Run): Promise<string[]> {
  const needy = spec.attacks.filter(({ captions }) => captions).map(({ name }) => name);
  if (needy.length === 0 || spec.captions || captioner || (await system.base.list()).some(({ text }) => text !== ''))
    return [];
  return [
    `No entry has a text, so ${needy.join(' and ')} had no captions to work with, and understate the risk. Give --captions, or use --attack ${SUGGESTED}.`,
  ];
}

export async function writeResults(
  run: Run,
  { config, trials, finished, floors, errors, notes, metric }: Logged,
): Promise<AuditResult> {
  const { spec, system } = run;
  const imported = spec.attacks.filter((attack) => attack.imported).map(({ name }) => name);
  const { out } = spec;
  const queries = finished.map(({ query }) => query);
  const k = at(config.k, 0);
  const rows = await rowsOf(finished, trials, { ...config, grader: graderOf(run.grouping, k) });
  const atAnyK = [
    ...(config.target ? await serviceChecks(finished, system.base.entries) : []),
    ...budgetChecks(
      rows,
      finished.flatMap(({ attacked }) => attacked),
    ),
  ];
  const checksAt = async (top: number, judged?: string): Promise<string[]> => [
    ...atAnyK,
    ...(await cutoffChecks(
      system,
      finished.map((item) => truthOf(run, item.query, item.clean.retrieved)(top)),
      top,
    )),
    ...selfChecks(rows, top, judged, imported),
    ...awareChecks(finished, trials, top),
    ...(judged === undefined || judged === MARGIN ? marginChecks(finished, top) : []),
  ];
  const captionless = await bankWarnings(run);
  const doubts = [
    ...(spec.attacks.some(({ minimizes }) => minimizes) ? [] : captionless),
    ...(await checksAt(kOf(metric, config.k), metric)),
  ];
  const index = config.target ? undefined : await checkIndex(system, finished, config, spec);
  const figures: AuditResult = {
    formatVersion: FORMAT_VERSION,
    config,
    attacks: factsOf(spec),
    rows,
    defenses: summarizeDefenses(finished, realDefenses(config)),
    ks: config.k,
    floors,
    rankDepth: config.target ? at(config.k, -1) : Math.min(RANK_DEPTH, system.manifest.entries),
    unlabelled: queries.filter((query) => !isLabelled(query)).length,
    smallestEpsilons: countSmallest(finished, k),
    margin: summarizeMargins(finished, config.seed),
    indexRecall: index?.recall,
    errors: errors.length > 0 ? errors : undefined,
    warnings: [
      ...new Set([
        ...errorWarnings(errors, finished.length),
        ...(config.target ? [] : system.warningsAt(at(config.k, -1))),
        ...(index?.warnings ?? []),
        ...captionless,
        ...(await checksAt(k)),
        ...(spec.metric === undefined ? [] : doubts),
      ]),
    ],
    surrogate: config.surrogate,
    target: config.target,
    preprocess: config.preprocess,
    report: resolve(out, 'report.html'),
  };
  await writeAudited(out, queries);
  const result = await withVerdicts({ ...figures, decision: decide(figures) }, metric, spec, doubts);

  const words = describeAudit(spec, config);
  const report = {
    ...result,
    ...words,
    notes: [
      ...notes,
      ...words.notes,
      ...stageNotes(rows),
      ...(index?.notes ?? []),
      ...(config.target ? [] : cutNotes(system, queries)),
    ],
    queries: await examplesOf(run, finished, trials),
    entryImage: entryImages(system),
  };
  await writeWhole(join(out, 'report.md'), renderMarkdown(report));
  await writeWhole(result.report, renderReport(report, spec));
  return result;
}
