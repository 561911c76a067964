/** A run's results, with the verdicts that a CI job asked for. */

import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { at } from '../base/arrays.js';
import type { Decision } from '../report/audit/decision.js';
import { gatesOf } from '../report/audit/shared.js';
import type { CatalogueFacts } from '../report/catalogue/types.js';
import { queryCount } from '../report/format.js';
import { type Check, toJunit, unfinished } from '../report/render/junit.js';
import { standardsText } from '../report/standards.js';
import type { Row, Summary } from '../report/types.js';
import { writeWhole } from '../store/write.js';
import type { AuditConfig } from './config.js';
import { unmet } from './escalation.js';
import type { QueryError } from './failures.js';
import { type BaselineVerdict, judgeBaseline } from './gate/baseline.js';
import { type Gate, judgeGate } from './gate/limit.js';
import type { IndexRecall } from './index-recall.js';
import type { RunSpec } from './spec.js';

/** What results.json holds. */
export interface AuditResult extends Summary {
  readonly formatVersion: number;
  readonly config: AuditConfig;
  /** The HTML report's absolute path. */
  readonly report: string;
  /** Who attacks, the smallest ε that does harm, and what to do first. */
  readonly decision?: Decision | undefined;
  /** The queries that failed, if any did. No figure covers them. */
  readonly errors?: readonly QueryError[] | undefined;
  /** For an approximate index: its recall of exact search, on the run's own images. */
  readonly indexRecall?: IndexRecall | undefined;
  /** Under the `catalogue` threat: the entry, the split of the queries, and the crafting set's figures. */
  readonly catalogue?: CatalogueFacts | undefined;
  /** The verdict on `maxAsr`, if one was given. */
  readonly gate?: Gate | undefined;
  /** The verdict on `baseline`, if one was given. */
  readonly baseline?: BaselineVerdict | undefined;
}

/** Rows that a limit is held against, and what its reason says of them. */
export interface Part {
  readonly rows: readonly Row[];
  readonly remark?: string;
}

const GRAVITY: readonly Gate['verdict'][] = ['exceeded', 'undetermined', 'passed'];

/** A finding stands whatever the doubts. A pass does not, and a failed query may be the one that would not have passed. */
function doubted<Verdict extends Gate | BaselineVerdict>(
  judged: Verdict,
  { errors = [] }: AuditResult,
  [doubt, ...more]: readonly string[],
  untried: string | undefined,
): Verdict {
  if (judged.verdict !== 'passed') return judged;
  const undetermined = (reason: string): Verdict => ({ ...judged, verdict: 'undetermined', reason });
  if (errors.length > 0) return undetermined(`${queryCount(errors.length)} failed. Of the rest: ${judged.reason}`);
  if (doubt === undefined)
    return untried ? { ...undetermined(`${untried} So far: ${judged.reason}`), untried: true } : judged;
  return undetermined(
    more.length === 0
      ? `A self-check failed. ${doubt}`
      : `${more.length + 1} self-checks failed, which the warnings list. The first: ${doubt}`,
  );
}

/**
 * Judges `metric`, and writes results.json and junit.xml. `doubts` are the failed self-checks that bear on it. The log and the audited
 * queries must be on disk. The limit must hold in each of the `parts`.
 */
export async function withVerdicts<Result extends AuditResult>(
  figures: Result,
  metric: string,
  spec: RunSpec,
  doubts: readonly string[],
  parts: readonly Part[] = [{ rows: figures.rows }],
): Promise<Result> {
  const { out, maxAsr, baseline, signal } = spec;
  const { config } = figures;
  const write = async (result: Result): Promise<Result> => {
    await writeWhole(join(out, 'results.json'), `${JSON.stringify(result, null, 2)}\n`);
    return result;
  };
  const transferred = config.surrogate !== undefined;
  const [gate] = (maxAsr === undefined ? [] : parts)
    .map(({ rows, remark }): Gate => {
      const judged = judgeGate(rows, at(config.k, 0), maxAsr ?? 0, transferred, config.defenses, metric);
      return remark ? { ...judged, reason: `${judged.reason} ${remark}` } : judged;
    })
    .sort((a, b) => GRAVITY.indexOf(a.verdict) - GRAVITY.indexOf(b.verdict) || (b.value ?? 0) - (a.value ?? 0));
  const gated = await write({ ...figures, gate: gate && doubted(gate, figures, doubts, unmet(figures, spec)) });
  // A comparison reads both runs from their folders.
  const compared =
    baseline === undefined ? undefined : await judgeBaseline(baseline, out, { metric, ...(signal && { signal }) });
  const result = compared
    ? await write({ ...gated, baseline: doubted(compared, figures, doubts, unmet(figures, spec)) })
    : gated;
  await writeJunit(spec, checksOf(result));
  return result;
}

function checksOf(result: AuditResult): Check[] {
  return gatesOf(result).map(({ flag, verdict, reason }) => {
    const outcome = verdict === 'passed' ? 'passed' : verdict === 'undetermined' ? 'error' : 'failure';
    const { standards = [], first = '' } = result.decision ?? {};
    return {
      name: flag,
      outcome,
      message: reason,
      details: outcome === 'failure' ? `${standardsText(standards)} ${first}`.trim() : undefined,
    };
  });
}

/** With no `checks`, it says that the gates have not ended, so that no earlier pass stands. A run with no gate has no such file. */
export function writeJunit({ out, maxAsr, baseline }: RunSpec, checks = [unfinished('audit')]): Promise<void> {
  const path = join(out, 'junit.xml');
  return maxAsr === undefined && baseline === undefined
    ? rm(path, { force: true })
    : writeWhole(path, toJunit('audit', checks));
}
