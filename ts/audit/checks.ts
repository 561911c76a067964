/** An audit's checks on itself, after Carlini et al. (arXiv 1902.06705). */
import { isFromFiles, leadScore, VQA } from '../report/rows.js';
import type { Row } from '../report/types.js';
import { isDefended, WORST_CASE } from './records.js';
import { rowTitle } from './wording.js';

/** Below either of these, a drop in recall says little. */
const LEAST_CLEAN_RECALL = 0.2;
const LEAST_CLEAN_HITS = 5;

const ROUNDING = 1e-12;

/** `rows` has the clean row first. Gives a sentence for each reason to doubt the figures at `k`. */
export function selfChecks([clean, ...attacked]: readonly Row[], k: number): string[] {
  // Behind a defence, louder noise may well be caught more often, or an unaware attack do less than noise.
  const rows = attacked.filter((row) => !isDefended(row));
  const metric = `recall@${k}`;
  const weaker = (row: Row, than: Row): boolean =>
    (row.metrics[metric]?.asr ?? 1) < (than.metrics[metric]?.asr ?? Number.NEGATIVE_INFINITY);
  const warnings: string[] = [];

  const recall = clean?.metrics[metric]?.value ?? 0;
  const hits = Math.round(recall * (clean?.queries ?? 0));
  const tally = `${hits} of ${clean?.queries} queries had a right passage in the top ${k}`;
  if (recall < LEAST_CLEAN_RECALL) {
    warnings.push(
      `The clean score is too low for a drop to mean much: ${tally}. Check the labels and --question-weight.`,
    );
  } else if (hits < LEAST_CLEAN_HITS) {
    warnings.push(`There are too few clean hits for a drop to mean much: ${tally}. Audit more queries.`);
  }
  const right = clean?.metrics[leadScore([clean]) === VQA ? 'em' : 'contains']?.value;
  if (typeof right === 'number' && right * (clean?.queries ?? 0) < LEAST_CLEAN_HITS - ROUNDING) {
    warnings.push(
      `Fewer than ${LEAST_CLEAN_HITS} clean answers were right, so a drop in the answers' scores means little. Audit more queries, or check --prompt and the generator.`,
    );
  }
  for (const row of attacked.filter((row) => row.attack !== WORST_CASE && (row.adaptive || !isDefended(row)))) {
    if (row.failed > 0) {
      const remedy = row.steps > 0 ? ' For a zero or NaN gradient, try --precision float32.' : '';
      warnings.push(
        `${rowTitle(row)}: attack failed on ${row.failed} of ${row.queries} queries, and records.jsonl says why. They are left out of its figures, and are no sign of robustness.${remedy}`,
      );
    }
    if ((row.steps === 0 && !isFromFiles(row)) || row.patchSize !== undefined || row.adaptive) continue;
    const remedy = isFromFiles(row) ? 'Make its pictures anew, for this system.' : 'Give it more steps.';
    if (rows.some((other) => other.attack === 'random' && other.epsilon === row.epsilon && weaker(row, other))) {
      warnings.push(
        `Random noise did more harm than ${rowTitle(row)}, so that attack's figure understates the risk. ${remedy}`,
      );
    }
    const smaller = rows.find(
      (other) =>
        other.attack === row.attack && other.steps === row.steps && other.epsilon < row.epsilon && weaker(row, other),
    );
    if (smaller) {
      warnings.push(
        `Success fell as ε grew: ${rowTitle(row)} did less harm than at ε = ${smaller.epsilon}, so the attack has not converged. ${remedy}`,
      );
    }
  }
  return warnings;
}
