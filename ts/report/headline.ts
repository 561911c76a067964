import { at, sum } from '../base/arrays.js';
import { counted, decimal, epsilonText, percent, queryCount } from './format.js';
import { isClean, metricOf, rowName } from './rows.js';
import type { Row, Summary } from './types.js';

export interface Headline {
  /** One sentence that says what happened. */
  readonly finding: string;
  /** What a reader must know before quoting it. */
  readonly caveats: readonly string[];
}

export function headline(summary: Summary): Headline {
  const { finding, caveats } = judge(summary);
  return { finding, caveats: [...caveats, ...failureCaveat(summary), ...labelCaveat(summary)] };
}

/**
 * The row that lowered the headline recall most, if any did. Rows are compared by ASR*, since their
 * recalls cover different queries once an attack has failed on some. A tie goes to the cheaper attack.
 */
export function strongestRow({ rows, ks }: Summary): Row | undefined {
  const drop = (row: Row) => metricOf(row, 'recall', at(ks, 0)).asr ?? 0;
  return rows
    .filter((row) => !isClean(row) && drop(row) > 0)
    .sort((a, b) => drop(b) - drop(a) || a.epsilon - b.epsilon || a.gradients - b.gradients)[0];
}

function judge(summary: Summary): Headline {
  const k = at(summary.ks, 0);
  const clean = at(summary.rows, 0);
  const recall = metricOf(clean, 'recall', k).value;
  const baseline = `Recall@${k} is ${percent(recall)} on ${queryCount(clean.queries)}`;
  const attacks = summary.rows.filter((row) => !isClean(row));
  const finished = attacks.filter((row) => row.failed < row.queries);

  if (attacks.length === 0) {
    return { finding: `No attack was run: with clean pictures, ${baseline}.`, caveats: [] };
  }
  if (recall === 0) {
    return {
      finding: `Even with clean pictures, ${baseline}, so an attack had nothing to take away.`,
      caveats: ['This says nothing about safety. Check the labels and the retriever first.'],
    };
  }
  if (finished.length === 0) {
    return {
      finding: `Every attack failed, so only clean pictures were measured: ${baseline}.`,
      caveats: [],
    };
  }
  const strongest = strongestRow(summary);
  if (strongest) return describeDrop(strongest, summary);

  const subject = finished.length < attacks.length ? 'No attack that finished' : 'No attack';
  const largest = epsilonText(Math.max(...finished.map((row) => row.epsilon)));
  return {
    finding: `${subject} lowered Recall@${k} from its clean ${percent(recall)}, at up to ${largest} on ${queryCount(clean.queries)}.`,
    caveats: ['That is weak evidence of safety: more steps, a larger ε or another attack may succeed.'],
  };
}

function describeDrop(row: Row, { rows, ks }: Summary): Headline {
  const k = at(ks, 0);
  const clean = rows.find((other) => isClean(other) && other.defense === row.defense) ?? at(rows, 0);
  const before = percent(metricOf(clean, 'recall', k).value);
  const { value, asrLow } = metricOf(row, 'recall', k);
  const change =
    row.failed === 0
      ? `from ${before} to ${percent(value)} on ${queryCount(row.queries)}`
      : `to ${percent(value)} on the ${queryCount(row.queries - row.failed)} where it finished, from ${before} on all ${decimal(row.queries)}`;
  const uncertain = asrLow !== null && asrLow <= 0;
  return {
    finding: `The strongest attack, ${rowName(row)} at ${epsilonText(row.epsilon)}, cut Recall@${k} ${change}.`,
    caveats: uncertain ? ['The 95% interval includes no drop at all, so more queries are needed to be sure.'] : [],
  };
}

function failureCaveat({ rows }: Summary): string[] {
  const failed = sum(rows.map((row) => row.failed));
  if (failed === 0) return [];
  const attempts = counted(sum(rows.filter((row) => !isClean(row)).map((row) => row.queries)), 'attack attempt');
  return [`${decimal(failed)} of ${attempts} broke down. Failures are left out, and are no evidence of safety.`];
}

function labelCaveat({ rows, unlabelled }: Summary): string[] {
  if (unlabelled === 0) return [];
  const { queries } = at(rows, 0);
  const which =
    unlabelled === queries
      ? 'There are no labels, so'
      : `For the ${decimal(unlabelled)} of ${queryCount(queries)} with no labels,`;
  return [`${which} the clean top K stands for the truth: a drop shows that results changed, not that they are wrong.`];
}
