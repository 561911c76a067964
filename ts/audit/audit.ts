import { join, resolve } from 'node:path';
import { Attacker } from '../attacks/attacker.js';
import { at } from '../base/arrays.js';
import { Scope } from '../base/scope.js';
import type { Query } from '../data/queries.js';
import { openDefense } from '../defenses/catalogue.js';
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
import { awareChecks } from './aware-checks.js';
import type { Run } from './cases.js';
import { type Gate, judgeGate, selfChecks } from './checks.js';
import { complete, questionsOf } from './complete.js';
import { type AuditConfig, describeRun } from './config.js';
import { contextOf } from './context.js';
import { realDefenses } from './defenses.js';
import { examplesOf } from './examples.js';
import { type Guard, guardOf } from './guard.js';
import type { Finished } from './measures.js';
import { type AuditOptions, auditChoices, type Choices } from './options.js';
import { checkPinned, pinRun } from './pins.js';
import { type AttackTrial, planTrials } from './plan.js';
import { withPreset } from './preset.js';
import { defensePins, recordPins } from './record-pins.js';
import { keyOf, RECORD } from './records.js';
import { collect, countSmallest, rowsOf, summarizeDefenses } from './results.js';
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

async function fillLog(
  options: AuditOptions,
  choices: Choices,
  inputs: Inputs,
  scope: Scope,
  open: typeof openDefense,
): Promise<Logged> {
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
    const { queryImages } = inputs;
    const guards = new Map<string, Guard>();
    for (const name of realDefenses(settings)) {
      const defense = scope.own(await open(name, { ...options, encoder: system.encoder, queryImages }, options));
      await checkPinned(out, defensePins(defense, settings.adaptive, settings.samples));
      guards.set(name, guardOf(defense, settings, options.signal));
      for (const aware of [false, true])
        unpinned.set(`${name}/${aware}`, defensePins(defense, aware, settings.samples));
    }
    const log = await openLog(join(out, 'records.jsonl'), RECORD);
    files.push(log);
    const byKey = new Map(log.records.map((record) => [keyOf(record.id, record), record]));

    const run: Run = {
      folder: out,
      system,
      attacker: scope.own(new Attacker(surrogate, settings, inputs.materials, options, speakers.captioner)),
      ks: settings.k,
      answerer: speakers.generator && answererOf(speakers.generator, settings, options.signal),
      generatorPerturbation,
      guards,
      async append(record) {
        for (const part of [record.attack, `${record.defense}/${record.adaptive}`]) {
          const pins = unpinned.get(part);
          if (pins) await pinRun(out, pins, system);
          unpinned.delete(part);
        }
        await log.append(record);
        byKey.set(keyOf(record.id, record), record);
      },
      logged(id, trial) {
        const record = byKey.get(keyOf(id, trial));
        if (!record) throw new Error(`The log lacks a record of "${id}".`);
        return record;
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
  const k = at(config.k, 0);
  const rows = await rowsOf(finished, trials, config);
  const result: AuditResult = {
    formatVersion: FORMAT_VERSION,
    config,
    rows,
    defenses: summarizeDefenses(finished, realDefenses(config)),
    ks: config.k,
    rankDepth: Math.min(RANK_DEPTH, system.manifest.entries),
    unlabelled: queries.filter((query) => !isLabelled(query)).length,
    smallestEpsilons: countSmallest(finished),
    warnings: [...selfChecks(rows, k), ...awareChecks(finished, trials, k)],
    surrogate: config.surrogate,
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
    notes: [...notes, ...context.notes, ...cutNotes(system, queries)],
    queries: await examplesOf(out, finished, system.base.entries),
  };
  await writeWhole(join(out, 'report.md'), renderMarkdown(report));
  await writeWhole(result.report, renderReport(report, options));
  return result;
}

/** `audit`, with remarks of the caller's own at the head of the report's notes. `open` gives each defence. */
export async function auditWithNotes(
  given: AuditOptions,
  notes: readonly string[],
  open: typeof openDefense = openDefense,
): Promise<AuditResult> {
  const options = withPreset(given);
  const choices = await auditChoices(options);
  const inputs = await readInputs(options, choices.settings);
  const claim = await claimFolder(options.out, 'run');
  try {
    using scope = new Scope();
    return await writeResults(options, await fillLog(options, choices, inputs, scope, open), notes);
  } finally {
    await claim.release();
  }
}

/** Attacks every query, and writes the results, the log, the pictures and a report. Run again, it resumes. */
export function audit(options: AuditOptions): Promise<AuditResult> {
  return auditWithNotes(options, []);
}
