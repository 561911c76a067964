import { join, resolve } from 'node:path';
import { Attacker } from '../attacks/attacker.js';
import { ATTACKS } from '../attacks/catalogue.js';
import { at, chunks } from '../base/arrays.js';
import { roughly } from '../base/duration.js';
import type { Query } from '../data/queries.js';
import { cutNotice } from '../models/embed.js';
import { isLabelled, RANK_DEPTH } from '../rag/relevance.js';
import type { System } from '../rag/system.js';
import { renderReport } from '../report/html.js';
import type { Summary } from '../report/types.js';
import { type Log, openLog } from '../store/log.js';
import { claimFolder, FORMAT_VERSION } from '../store/manifest.js';
import { writeWhole } from '../store/write.js';
import { type Gate, judgeGate, selfChecks } from './checks.js';
import { type AuditConfig, checkPinned, describeRun, pinRun } from './config.js';
import { contextOf } from './context.js';
import { examplesOf } from './examples.js';
import { Meter } from './meter.js';
import { type AuditOptions, type AuditSettings, auditSettings } from './options.js';
import { measurePace } from './pace.js';
import { type AttackTrial, planJobs, planTrials } from './plan.js';
import { type AuditRecord, RECORD } from './records.js';
import { collect, countSmallest, rowsOf } from './results.js';
import { runBatch } from './runner.js';
import { type Inputs, indexFolderOf, openSystem, readInputs } from './setup.js';

/** What results.json holds. */
export interface AuditResult extends Summary {
  readonly formatVersion: number;
  readonly config: AuditConfig;
  /** The HTML report's absolute path. */
  readonly report: string;
  /** The verdict on `maxAsr`, if one was given. */
  readonly gate?: Gate | undefined;
}

function questionsOf(system: System, queries: readonly Query[]): string[] {
  return [...new Set(queries.map(({ question }) => question))].filter((question) => system.reads(question));
}

/** Does every job that the log lacks. */
async function complete(
  options: AuditOptions,
  attacker: Attacker,
  queries: readonly Query[],
  trials: readonly AttackTrial[],
  ks: readonly number[],
  log: Log<AuditRecord>,
): Promise<void> {
  const { system } = attacker;
  const jobs = planJobs(queries, trials, log.records);
  if (log.records.length > 0)
    options.onNotice?.(`Resuming: ${queries.length - jobs.length} of ${queries.length} queries are done already.`);
  if (jobs.length === 0) return;

  // The float32 text tower is a third of the memory, and the questions are all that still need it.
  await system.questions.embedAll(
    questionsOf(
      system,
      jobs.map(({ query }) => query),
    ),
    'questions',
    options,
  );
  if (attacker.settings.precision !== 'float32') system.encoder.releaseText('float32');
  const pending = trials.filter((trial) => jobs.some((job) => job.trials.includes(trial)));
  for (const { attack } of pending) await ATTACKS[attack].prepare(attacker);

  const meter = new Meter(jobs, attacker.settings, options.onProgress);
  const pace = await measurePace(
    attacker,
    at(jobs, 0).query.image,
    pending.some(({ steps }) => steps > 0),
  );
  options.onNotice?.(
    `Attacking ${jobs.length} ${jobs.length === 1 ? 'query' : 'queries'} will take about ${roughly(meter.total * pace.seconds)}.`,
  );
  const run = { folder: options.out, attacker, ks, meter, append: (record: AuditRecord) => log.append(record) };
  for (const batch of chunks(jobs, options.batch ?? pace.batch)) {
    options.signal?.throwIfAborted();
    await runBatch(run, batch, pending);
  }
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

async function auditIn(
  options: AuditOptions,
  settings: AuditSettings,
  inputs: Inputs,
  notes: readonly string[],
): Promise<AuditResult> {
  const { out, maxAsr } = options;
  const { queries, materials } = inputs;
  await checkPinned(out, inputs.pinned);
  using system = await openSystem(options, inputs);
  await pinRun(out, inputs.pinned, system);
  const trials = planTrials(settings);
  const log = await openLog(join(out, 'records.jsonl'), RECORD);
  using attacker = new Attacker(system, settings, materials, options);
  await complete(options, attacker, queries, trials, settings.k, log).finally(() => log.close());

  const finished = collect(queries, trials, log.records);
  const rows = await rowsOf(finished, trials, settings.k, settings.seed);
  const result: AuditResult = {
    formatVersion: FORMAT_VERSION,
    config: await describeRun(options, settings, indexFolderOf(options), system, materials),
    rows,
    ks: settings.k,
    rankDepth: Math.min(RANK_DEPTH, system.manifest.entries),
    unlabelled: queries.filter((query) => !isLabelled(query)).length,
    smallestEpsilons: countSmallest(finished),
    warnings: selfChecks(rows, at(settings.k, 0)),
    report: resolve(out, 'report.html'),
    gate: maxAsr === undefined ? undefined : judgeGate(rows, at(settings.k, 0), maxAsr),
  };
  await writeWhole(join(out, 'results.json'), `${JSON.stringify(result, null, 2)}\n`);

  const context = contextOf(result.config);
  const report = {
    ...result,
    ...context,
    notes: [...notes, ...context.notes, ...cutNotes(system, queries)],
    queries: await examplesOf(out, finished, system.base.entries),
  };
  await writeWhole(result.report, renderReport(report, options));
  return result;
}

/** `audit`, with remarks of the caller's own at the head of the report's notes. */
export async function auditWithNotes(options: AuditOptions, notes: readonly string[]): Promise<AuditResult> {
  const settings = auditSettings(options);
  const inputs = await readInputs(options, settings);
  const claim = await claimFolder(options.out, 'run');
  return auditIn(options, settings, inputs, notes).finally(claim.release);
}

/** Attacks every query, and writes the results, the log, the pictures and a report. Run again, it resumes. */
export function audit(options: AuditOptions): Promise<AuditResult> {
  return auditWithNotes(options, []);
}
