/** Brings the logs of an audit of one entry up to date. */
import { join } from 'node:path';
import type { ZodType } from 'zod';
import { sum } from '../../base/arrays.js';
import { roughly } from '../../base/duration.js';
import { quoted } from '../../data/problems.js';
import { readPixels } from '../../image/pixels.js';
import { queryCount } from '../../report/format.js';
import { type Log, openLog } from '../../store/log.js';
import { questionsOf } from '../complete.js';
import type { AuditQuery } from '../labels.js';
import type { AuditOptions, AuditSettings } from '../options.js';
import { measurePace } from '../pace.js';
import { type AttackTrial, crafts, planTrials } from '../plan.js';
import { type AuditRecord, CLEAN, isDefended, RECORD, type Trial } from '../records.js';
import type { Files, Stand } from '../stand.js';
import type { Brief } from './brief.js';
import { COST, COSTS_FILE, type Cost, completeCosts, MOST_SAMPLED } from './costs.js';
import { asUpload } from './entry.js';
import { scoreQueries } from './score.js';
import { type Site, siteOf } from './site.js';
import { completeUploads, ENTRY_UPLOAD, type EntryUpload, findUpload, UPLOADS_FILE, uploadIn } from './uploads.js';

export interface Logs {
  readonly trials: readonly AttackTrial[];
  readonly records: readonly AuditRecord[];
  readonly uploads: readonly EntryUpload[];
  readonly costs: readonly Cost[];
}

/** What the logs lack. */
interface Pending {
  readonly pictures: readonly Trial[];
  readonly queries: readonly AuditQuery[];
  readonly costs: readonly string[];
}

/** Embedding an image in float32 takes about as long as an int8 gradient. */
async function secondsFor(site: Site, { pictures, queries, costs }: Pending): Promise<number> {
  const { brief, attacker, system } = site;
  const gradients = pictures.some((trial) => crafts(trial) && trial.steps > 0);
  const defended = [...pictures.filter(isDefended), ...costs.map((defense) => ({ ...CLEAN, defense }))];
  const { seconds, defenses } = await measurePace(site, [asUpload(brief.entry)], {
    gradients,
    captions: false,
    defended,
  });
  // A step covers all of the attacker's models.
  const embedding = gradients ? seconds / attacker.ensemble.length : seconds;
  const filesOf = (some: readonly AuditQuery[]): number => new Set(some.map(({ image }) => image)).size;
  const models = new Set([system, ...(gradients ? attacker.ensemble.map((member) => member.system) : [])]).size;
  const crafting = pictures.length + costs.length > 0 ? models * filesOf(brief.split.crafting) : 0;
  const sampled = Math.min(MOST_SAMPLED, brief.split.crafting.length);
  return sum([
    (crafting + filesOf(queries)) * embedding,
    ...costs.map((name) => sampled * (2 * embedding + (defenses?.get(name)?.seconds ?? 0))),
    ...pictures.map((trial) => {
      const defense = defenses?.get(trial.defense ?? '');
      return (
        embedding + (defense?.seconds ?? 0) + (crafts(trial) ? trial.steps * (defense?.awareSeconds ?? seconds) : 0)
      );
    }),
  ]);
}

async function prepare(site: Site, pending: Pending): Promise<void> {
  const { system, attacker, brief, options } = site;
  const { crafting } = brief.split;
  const crafts = pending.pictures.length + pending.costs.length > 0;
  for (const own of new Set([system, ...attacker.ensemble.map((member) => member.system)])) {
    const asked = [...(crafts ? crafting : []), ...(own === system ? pending.queries : [])];
    await own.questions.embedAll(questionsOf(own, asked), 'questions', options);
    // The text tower is a third of the memory, and the entry's text is in the index already.
    own.encoder.releaseText('float32');
  }
  options.onNotice?.(
    `Altering the entry ${quoted(brief.entry.id)} on ${queryCount(crafting.length)}, and scoring it on ${brief.queries.length} more, will take about ${roughly(await secondsFor(site, pending))}.`,
  );
}

export async function fillLogs(
  options: AuditOptions,
  settings: AuditSettings,
  brief: Brief,
  stand: Stand,
  files: Files,
): Promise<Logs> {
  async function opened<T>(name: string, schema: ZodType<T>): Promise<Log<T>> {
    const log = await openLog(join(options.out, name), schema);
    files.push(log);
    return log;
  }
  const log = await opened('records.jsonl', RECORD);
  const uploads = await opened(UPLOADS_FILE, ENTRY_UPLOAD);
  const costs = stand.guards.size > 0 ? await opened(COSTS_FILE, COST) : undefined;
  using original = await readPixels(brief.entry.image);
  const site = siteOf(options, brief, stand, { ks: settings.k, original, log });

  const trials = planTrials(brief.attacks, settings);
  const rows = [CLEAN, ...trials];
  const pending: Pending = {
    pictures: rows.filter((trial) => !findUpload(uploads.records, trial)),
    queries: brief.queries.filter(({ id }) => rows.some((trial) => !site.has(id, trial))),
    costs: [...stand.guards.keys()].filter((name) => !costs?.records.some((cost) => cost.name === name)),
  };
  if (uploads.records.length > 0) {
    options.onNotice?.(
      `Resuming: ${rows.length - pending.pictures.length} of ${rows.length} images and ${brief.queries.length - pending.queries.length} of ${queryCount(brief.queries.length)} are done already.`,
    );
  }
  if (Object.values(pending).some((some) => some.length > 0)) await prepare(site, pending);
  await completeUploads(site, pending.pictures, uploads);
  if (costs) await completeCosts(site, pending.costs, costs);
  const made = rows.map((trial) => uploadIn(uploads.records, trial));
  await scoreQueries(site, pending.queries, made);
  const named = (costs?.records ?? []).filter(({ name }) => stand.guards.has(name));
  return { trials, records: log.records, uploads: made, costs: named };
}
