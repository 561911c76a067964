/** Brings a run's logs up to date. */
import { join } from 'node:path';
import { at } from '../base/arrays.js';
import type { VisionLanguageModel } from '../models/vlm/model.js';
import { type Answerer, answererOf } from '../rag/answerer.js';
import type { Row } from '../report/types.js';
import { openLog } from '../store/log.js';
import type { Run } from './cases.js';
import { complete } from './complete.js';
import { type AuditConfig, describeRun } from './config.js';
import { completeFloors, FLOORS_FILE, floorsFor } from './floors.js';
import type { Inputs } from './inputs.js';
import { observe } from './judge.js';
import type { Finished } from './measures.js';
import { ending, Mishaps, type QueryError } from './mishaps.js';
import type { AuditOptions, Choices } from './options.js';
import { type AttackTrial, planTrials } from './plan.js';
import { keyOf, RECORD } from './records.js';
import { collect, floorRows } from './results.js';
import { serviceObserver } from './service.js';
import type { Files, Stand } from './stand.js';

/** A run whose logs are complete. */
export interface Logged {
  readonly config: AuditConfig;
  readonly trials: readonly AttackTrial[];
  readonly finished: readonly Finished[];
  readonly floors: readonly Row[] | undefined;
  /** The queries that are not among the finished. */
  readonly errors: readonly QueryError[];
}

export async function fillLog(
  options: AuditOptions,
  choices: Choices,
  inputs: Inputs,
  stand: Stand,
  files: Files,
): Promise<Logged> {
  const { out } = options;
  const { settings } = choices;
  const { queries, attacks, grouping, generatorPerturbation } = inputs;
  const { system, attacker, target, guards } = stand;
  const log = await openLog(join(out, 'records.jsonl'), RECORD);
  files.push(log);
  const byKey = new Map(log.records.map((record) => [keyOf(record.id, record), record]));

  /** The generator sees what the upload path leaves, as the retriever does. */
  function answering(model: VisionLanguageModel | undefined): Answerer | undefined {
    const answer = model && answererOf(model, settings, options.signal);
    return answer && (async (image, ...rest) => answer(await system.received(image), ...rest));
  }
  const k = at(settings.k, -1);
  const run: Run = {
    folder: out,
    system,
    observe: target ? serviceObserver(target, system.base.entries, k, options) : (asked) => observe(system, asked, k),
    grouping,
    attacker,
    ks: settings.k,
    answerer: answering(stand.speakers.generator),
    generatorPerturbation,
    guards,
    async append(record) {
      try {
        await stand.pinFor(record);
        await log.append(record);
      } catch (error) {
        throw ending(error);
      }
      byKey.set(keyOf(record.id, record), record);
    },
    logged(id, trial) {
      const record = byKey.get(keyOf(id, trial));
      if (!record) throw new Error(`The log lacks a record of "${id}".`);
      return record;
    },
  };
  const trials = planTrials(attacks, settings);
  const mishaps = new Mishaps(options);
  await complete(run, attacks, { queries, trials, log: log.records, mishaps, rate: target?.rate }, options);

  const floors = floorsFor(queries, target !== undefined || /^https?:/i.test(choices.speakers.generator?.model ?? ''));
  const controls = floors.length > 0 ? await openLog(join(out, FLOORS_FILE), RECORD) : undefined;
  if (controls) {
    files.push(controls);
    const again = answering(stand.uncached);
    await completeFloors(run, { queries: mishaps.survivors(queries), floors, log: controls, again, mishaps }, options);
  }
  const finished = collect(mishaps.survivors(queries), trials, log.records);
  const answered = finished.some(({ clean }) => clean.answer !== null);
  const config = await describeRun(options, settings, inputs, stand, answered);
  const floorsFound = controls && (await floorRows(finished, floors, controls.records, config));
  return { config, trials, finished, floors: floorsFound, errors: mishaps.errors };
}
