import { join, resolve } from 'node:path';
import { at } from '../base/arrays.js';
import { Scope } from '../base/scope.js';
import type { Query } from '../data/queries.js';
import { openDefense } from '../defenses/catalogue.js';
import { cutNotice } from '../models/embed.js';
import { isLabelled, RANK_DEPTH } from '../rag/relevance.js';
import type { System } from '../rag/system.js';
import { renderReport } from '../report/html.js';
import { renderMarkdown } from '../report/markdown/audit.js';
import type { Summary } from '../report/types.js';
import { claimFolder, FORMAT_VERSION } from '../store/manifest.js';
import { writeWhole } from '../store/write.js';
import { writeAudited } from './audited.js';
import { awareChecks } from './aware-checks.js';
import { type Gate, judgeGate, selfChecks } from './checks.js';
import { questionsOf } from './complete.js';
import type { AuditConfig } from './config.js';
import { contextOf } from './context.js';
import { realDefenses } from './defenses.js';
import { examplesOf } from './examples.js';
import { fillLog, type Logged } from './fill.js';
import { type Inputs, readInputs } from './inputs.js';
import { type AuditOptions, auditChoices, type Choices } from './options.js';
import { predatesAids } from './pins.js';
import { withPreset } from './preset.js';
import { countSmallest, rowsOf, summarizeDefenses } from './results.js';
import { idWarnings } from './service.js';
import { type Files, openStand } from './stand.js';

/** What results.json holds. */
export interface AuditResult extends Summary {
  readonly formatVersion: number;
  readonly config: AuditConfig;
  /** The HTML report's absolute path. */
  readonly report: string;
  /** The verdict on `maxAsr`, if one was given. */
  readonly gate?: Gate | undefined;
}

function cutNotes(system: System, queries: readonly Query[]): string[] {
  const { encoder, manifest } = system;
  const questions = questionsOf(system, queries);
  const cut = questions.filter((question) => encoder.tokenize(question).cut).length;
  return [
    ...(manifest.cutTexts > 0 ? [cutNotice(encoder, manifest.cutTexts, manifest.entries, 'passages')] : []),
    ...(cut > 0 ? [cutNotice(encoder, cut, questions.length, 'questions')] : []),
  ];
}

async function writeResults(
  options: AuditOptions,
  system: System,
  { config, trials, finished, floors }: Logged,
  notes: readonly string[],
): Promise<AuditResult> {
  const { out, maxAsr } = options;
  const queries = finished.map(({ query }) => query);
  const k = at(config.k, 0);
  const rows = await rowsOf(finished, trials, config);
  const result: AuditResult = {
    formatVersion: FORMAT_VERSION,
    config,
    rows,
    defenses: summarizeDefenses(finished, realDefenses(config)),
    ks: config.k,
    floors,
    rankDepth: config.target ? at(config.k, -1) : Math.min(RANK_DEPTH, system.manifest.entries),
    unlabelled: queries.filter((query) => !isLabelled(query)).length,
    smallestEpsilons: countSmallest(finished),
    warnings: [
      ...(config.target ? await idWarnings(finished, system.base.entries) : []),
      ...selfChecks(rows, k),
      ...awareChecks(finished, trials, k),
    ],
    surrogate: config.surrogate,
    target: config.target,
    preprocess: config.preprocess,
    report: resolve(out, 'report.html'),
    gate:
      maxAsr === undefined ? undefined : judgeGate(rows, k, maxAsr, config.surrogate !== undefined, config.defenses),
  };
  await writeAudited(out, queries);
  await writeWhole(join(out, 'results.json'), `${JSON.stringify(result, null, 2)}\n`);

  const context = contextOf(result.config);
  const report = {
    ...result,
    ...context,
    notes: [...notes, ...context.notes, ...(config.target ? [] : cutNotes(system, queries))],
    queries: await examplesOf(out, finished, system.base.entries),
  };
  await writeWhole(join(out, 'report.md'), renderMarkdown(report));
  await writeWhole(result.report, renderReport(report, options));
  return result;
}

/** Checks all that can be checked before slow work. */
async function prepare(options: AuditOptions): Promise<{ choices: Choices; inputs: Inputs }> {
  const asked = await auditChoices(options);
  const transfers = asked.surrogates.length > 0 || options.target !== undefined;
  const unstated = transfers && (await predatesAids(options.out));
  const choices = unstated ? { ...asked, settings: { ...asked.settings, plainTransfer: true } } : asked;
  const inputs = await readInputs(options, choices);
  const plain = transfers && !unstated && { '--plain-transfer': choices.settings.plainTransfer };
  return { choices, inputs: { ...inputs, pinned: { ...inputs.pinned, ...plain } } };
}

/** `audit`, with remarks of the caller's own at the head of the report's notes. `open` gives each defence. */
export async function auditWithNotes(
  given: AuditOptions,
  notes: readonly string[],
  open: typeof openDefense = openDefense,
): Promise<AuditResult> {
  const options = withPreset(given);
  const { choices, inputs } = await prepare(options);
  const claim = await claimFolder(options.out, 'run');
  try {
    using scope = new Scope();
    const files: Files = [];
    try {
      const stand = await openStand(options, choices, inputs, { scope, files, open });
      const logged = await fillLog(options, choices, inputs, stand, files);
      return await writeResults(options, stand.system, logged, notes);
    } finally {
      for (const file of files) await file.close();
    }
  } finally {
    await claim.release();
  }
}

/** Attacks every query, and writes the results, the log, the pictures and a report. Run again, it resumes. */
export function audit(options: AuditOptions): Promise<AuditResult> {
  return auditWithNotes(options, []);
}
