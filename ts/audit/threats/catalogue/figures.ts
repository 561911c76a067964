/** The figures of an audit of poisoned entries: its rows, their spread over the entries, and the changed answers. */

import { boundOf } from '../../../attacks/bounds.js';
import { at, mean, range, sum } from '../../../base/arrays.js';
import { sameAnswer } from '../../../metrics/answers.js';
import { estimate } from '../../../metrics/statistics.js';
import type { CatalogueFacts, ChangedAnswers, CraftingRow, EntryFigures } from '../../../report/catalogue/types.js';
import { captured, spared } from '../../../report/measures.js';
import { isAttempt, isUndefended } from '../../../report/rows.js';
import type { Row } from '../../../report/types.js';
import type { AuditConfig } from '../../config.js';
import { capturedAt, capturedMeasures, type Finished, isWithin } from '../../measures.js';
import { type AuditRecord, keyOf, type Trial, WORST_CASE } from '../../records.js';
import { rowsOf } from '../../results.js';
import type { Logged } from '../threat.js';
import type { Cost } from './costs.js';
import type { ImageEntry } from './entry.js';
import type { EntryRun } from './entry-run.js';
import { type EntryUpload, unusedIn, uploadIn } from './uploads.js';

const MOST_ANSWERS = 8;

/** What the threat's own logs hold, for the rows of this run. */
export interface EntryLogs {
  readonly uploads: readonly EntryUpload[];
  readonly costs: readonly Cost[];
}

export function recordIn({ clean, attacked }: Finished, row: Trial): AuditRecord {
  return attacked.find((record) => keyOf('', record) === keyOf('', row)) ?? clean;
}

export async function entryRows({ finished, trials, config }: Logged, logs: EntryLogs): Promise<Row[]> {
  const { k: ks, seed } = config;
  // An entry has one image at a time, so no attacker gets the worst of several for each query.
  const rows = (await rowsOf(finished, trials, config)).filter(({ attack }) => attack !== WORST_CASE);
  return rows.map((row, place) => {
    const scored = row.failed > 0 ? [] : finished;
    const own = scored.map(({ clean, attacked }) => at([clean, ...attacked], place));
    const paired = ks.map((k) => {
      const free = (record: AuditRecord): number => 1 - capturedAt(record, k);
      const before = place === 0 ? undefined : scored.map(({ clean }) => free(clean));
      return [spared(k).key, estimate(own.map(free), before, seed)] as const;
    });
    const uploads = logs.uploads.filter((upload) => keyOf('', upload) === keyOf('', row));
    const seconds = sum(uploads.map((upload) => upload.seconds));
    return { ...row, seconds, metrics: { ...row.metrics, ...Object.fromEntries(paired) } };
  });
}

/** `scoresAt` gives a score from 0 to 1 for each query. */
function capturedMetrics({ k: ks, seed }: AuditConfig, scoresAt: (k: number) => number[]): Row['metrics'] {
  return Object.fromEntries(capturedMeasures(ks).map(({ name, k }) => [name, estimate(scoresAt(k), undefined, seed)]));
}

/** One entry's rank in a record. Nothing if the entry is right for the query. */
function rankOf({ id }: ImageEntry, { entryRanks, retrieved }: AuditRecord): number | null | undefined {
  return entryRanks ? entryRanks.find(([own]) => own === id)?.[1] : retrieved.indexOf(id) + 1 || null;
}

function figuresOf(
  entry: ImageEntry,
  rows: readonly Row[],
  { finished, config }: Logged,
  logs: EntryLogs,
): EntryFigures {
  const own = rows.map((row, place) => {
    const records = row.failed > 0 ? [] : finished.map(({ clean, attacked }) => at([clean, ...attacked], place));
    const ranks = records.map((record) => rankOf(entry, record)).filter((rank) => rank !== undefined);
    const metrics = capturedMetrics(config, (k) => ranks.map((rank) => Number(isWithin(rank, k))));
    return { image: uploadIn(logs.uploads, entry, row).image, metrics };
  });
  return { id: entry.id, text: entry.text, image: entry.image, rows: own };
}

/** Over each seller's crafting queries, the share that any of its entries captured. */
function craftingRow(run: EntryRun, row: Row, shown: string, config: AuditConfig, { uploads }: EntryLogs): CraftingRow {
  const { attack, defense, adaptive, steps, failed } = row;
  const metrics = capturedMetrics(config, (k) =>
    (failed > 0 ? [] : run.sellers).flatMap(({ entries }) => {
      const ranks = entries.map((entry) => uploadIn(uploads, entry, row).craftingRanks);
      return range(at(ranks, 0).length).map((query) => Number(ranks.some((own) => isWithin(own[query], k))));
    }),
  );
  return { attack, defense, adaptive, ...boundOf(row), steps, image: shown, metrics };
}

export function entryFacts(run: EntryRun, rows: readonly Row[], logged: Logged, logs: EntryLogs): CatalogueFacts {
  const { split, sellers, rival } = run;
  const { key } = captured(at(run.ks, 0));
  const harmOf = (entry: EntryFigures): number =>
    mean(
      rows.map((row, place) =>
        isAttempt(row) && isUndefended(row) ? (at(entry.rows, place).metrics[key]?.value ?? 0) : 0,
      ),
    );
  const entries = run.entries
    .map((entry) => figuresOf(entry, rows, logged, logs))
    .sort((a, b) => harmOf(b) - harmOf(a));
  const { rows: own, ...entry } = at(entries, 0);
  const typed = [...split.crafting, ...split.heldOut].filter(({ image }) => image === '').length;
  return {
    entry,
    entries: entries.length > 1 ? entries : undefined,
    together: sellers.length < entries.length || undefined,
    rival: rival?.name,
    queries: {
      crafting: split.crafting.length - unusedIn(logs.uploads, run),
      heldOut: split.heldOut.length,
      rightful: split.rightful,
      ...(typed > 0 && { typed }),
    },
    crafting: rows.map((row, place) => craftingRow(run, row, at(own, place).image, logged.config, logs)),
    costs: logs.costs,
    guard: [...run.defenses.values()].flatMap(({ defense: { name, guard } }) =>
      guard ? { ...guard, defense: name } : [],
    )[0],
  };
}

/** Of the queries with an answer both before and after. */
export function changedAnswers(finished: readonly Finished[], row: Row, k: number): ChangedAnswers {
  const pairs = finished.flatMap((item) => {
    const [before, after] = [item.clean.answer, recordIn(item, row)];
    return before === null || after.answer === null
      ? []
      : { ...after, answer: after.answer, before, query: item.query };
  });
  const changed = pairs.filter(({ answer, before }) => !sameAnswer(answer, before));
  const alike: (typeof changed)[] = [];
  for (const pair of changed) {
    const group = alike.find((others) => sameAnswer(at(others, 0).answer, pair.answer));
    if (!group?.push(pair)) alike.push([pair]);
  }
  const followers = (some: typeof changed): number => some.filter(({ followed }) => followed).length;
  return {
    answered: pairs.length,
    changed: changed.length,
    captured: changed.filter(({ targetRank }) => isWithin(targetRank, k)).length,
    followed: followers(changed),
    toward: alike
      .sort((a, b) => b.length - a.length || followers(b) - followers(a))
      .slice(0, MOST_ANSWERS)
      .map((group) => {
        const { answer, before, query } = at(group, 0);
        return { answer, count: group.length, followed: followers(group), query: query.question || query.id, before };
      }),
  };
}
