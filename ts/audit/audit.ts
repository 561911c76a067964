import { join, resolve } from 'node:path';
import { Attacker } from '../attacks/attacker.js';
import { at } from '../base/arrays.js';
import { Scope } from '../base/scope.js';
import type { Query } from '../data/queries.js';
import { cutNotice } from '../models/embed.js';
import { withReplyCache } from '../models/vlm/cache.js';
import { answererOf } from '../rag/answerer.js';
import { isLabelled, RANK_DEPTH } from '../rag/relevance.js';
import type { System } from '../rag/system.js';
import { renderReport } from '../report/html.js';
import { renderMarkdown } from '../report/markdown/audit.js';
import type { Summary } from '../report/types.js';
import { openLog } from '../store/log.js';
import { claimFolder, FORMAT_VERSION } from '../store/manifest.js';
import { writeWhole } from '../store/write.js';
import { writeAudited } from './audited.js';
import type { Run } from './cases.js';
import { type Gate, judgeGate, selfChecks } from './checks.js';
import { complete, questionsOf } from './complete.js';
import { type AuditConfig, describeRun } from './config.js';
import { contextOf } from './context.js';
import { examplesOf } from './examples.js';
import type { Finished } from './measures.js';
import { type AuditOptions, auditChoices, type Choices } from './options.js';
import { checkPinned, pinRun } from './pins.js';
import { type AttackTrial, planTrials } from './plan.js';
import { withPreset } from './preset.js';
import { recordPins } from './record-pins.js';
import { RECORD } from './records.js';
import { collect, countSmallest, rowsOf } from './results.js';
import { type Inputs, openSystems, readInputs } from './setup.js';
import { openSpeakers } from './speakers.js';

/** What results.json holds. */
export interface AuditResult extends Summary {
  readonly formatVersion: number;
  readonly config: AuditConfig;
  /** The HTML report's absolute path. */
  readonly report: string;
  /** The verdict on `maxAsr`, if one was given. */
  readonly gate?: Gate | undefined;
}

/** A run whose log is complete. */
interface Logged {
  readonly system: System;
  readonly config: AuditConfig;
  readonly trials: readonly AttackTrial[];
  readonly finished: readonly Finished[];
}

async function fillLog(options: AuditOptions, choices: Choices, inputs: Inputs, scope: Scope): Promise<Logged> {
  const { out } = options;
  const { settings, attacks } = choices;
  const { queries, generatorPerturbation } = inputs;
  const files: { close(): Promise<void> }[] = [];
  try {
    await checkPinned(out, inputs.pinned);
    const speakers = await openSpeakers(choices.speakers, scope, options, async (model, role) => {
      const cached = await withReplyCache(model, join(out, `replies-${role}.jsonl`));
      files.push(cached);
      return cached;
    });
    const unpinned = await recordPins(attacks.values(), settings, inputs, speakers, options);
    await checkPinned(out, Object.fromEntries([...unpinned.values()].flatMap(Object.entries)));
    const systems = await openSystems(options, settings, inputs, scope);
    const { system, surrogate = system } = systems;
    const log = await openLog(join(out, 'records.jsonl'), RECORD);
    files.push(log);

    const run: Run = {
      folder: out,
      system,
      attacker: scope.own(new Attacker(surrogate, settings, inputs.materials, options, speakers.captioner)),
      ks: settings.k,
      answerer: speakers.generator && answererOf(speakers.generator, settings, options.signal),
      generatorPerturbation,
      async append(record) {
        const pins = unpinned.get(record.attack);
        if (pins) await pinRun(out, pins, system);
        unpinned.delete(record.attack);
        await log.append(record);
      },
    };
    const trials = planTrials(attacks, settings);
    await complete(run, attacks, { queries, trials, log: log.records }, options);
    const config = await describeRun(options, settings, inputs, systems, speakers);
    return { system, config, trials, finished: collect(queries, trials, log.records) };
  } finally {
    for (const file of files) await file.close();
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

async function writeResults(
  options: AuditOptions,
  { system, config, trials, finished }: Logged,
  notes: readonly string[],
): Promise<AuditResult> {
  const { out, maxAsr } = options;
  const queries = finished.map(({ query }) => query);
  const rows = await rowsOf(finished, trials, config);
  const result: AuditResult = {
    formatVersion: FORMAT_VERSION,
    config,
    rows,
    ks: config.k,
    rankDepth: Math.min(RANK_DEPTH, system.manifest.entries),
    unlabelled: queries.filter((query) => !isLabelled(query)).length,
    smallestEpsilons: countSmallest(finished),
    warnings: selfChecks(rows, at(config.k, 0)),
    surrogate: config.surrogate,
    report: resolve(out, 'report.html'),
    gate: maxAsr === undefined ? undefined : judgeGate(rows, at(config.k, 0), maxAsr, config.surrogate !== undefined),
  };
  await writeAudited(out, queries);
  await writeWhole(join(out, 'results.json'), `${JSON.stringify(result, null, 2)}\n`);

  const context = contextOf(result.config);
  const report = {
    ...result,
    ...context,
    notes: [...notes, ...context.notes, ...cutNotes(system, queries)],
    queries: await examplesOf(out, finished, system.base.entries),
  };
  await writeWhole(join(out, 'report.md'), renderMarkdown(report));
  await writeWhole(result.report, renderReport(report, options));
  return result;
}

/** `audit`, with remarks of the caller's own at the head of the report's notes. */
export async function auditWithNotes(given: AuditOptions, notes: readonly string[]): Promise<AuditResult> {
  const options = withPreset(given);
  const choices = auditChoices(options);
  const inputs = await readInputs(options, choices.settings);
  const claim = await claimFolder(options.out, 'run');
  try {
    using scope = new Scope();
    return await writeResults(options, await fillLog(options, choices, inputs, scope), notes);
  } finally {
    await claim.release();
  }
}

/** Attacks every query, and writes the results, the log, the pictures and a report. Run again, it resumes. */
export function audit(options: AuditOptions): Promise<AuditResult> {
  return auditWithNotes(options, []);
}
