/** An audit's checks on itself, after Carlini et al. (arXiv 1902.06705), and its verdict for CI. */
import type { Row } from '../report/types.js';
import { WORST_CASE } from './records.js';

/** Below either of these, a drop in recall says little. */
const LEAST_CLEAN_RECALL = 0.2;
const LEAST_CLEAN_HITS = 5;

/** 1 - 7/10 is a hair above 0.3 in floating point, and must not exceed a limit of 0.3. */
const ROUNDING = 1e-12;

function nameOf({ attack, epsilon, patchSize, steps }: Row): string {
  const bound = patchSize === undefined ? `ε = ${epsilon}` : `${patchSize} px`;
  return `${attack} at ${bound}${steps > 0 && attack !== WORST_CASE ? `, ${steps} steps` : ''}`;
}

/** `rows` has the clean row first. Gives a sentence for each reason to doubt the figures at `k`. */
export function selfChecks([clean, ...rows]: readonly Row[], k: number): string[] {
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
  const right = clean?.metrics.em?.value;
  if (typeof right === 'number' && right * (clean?.queries ?? 0) < LEAST_CLEAN_HITS - ROUNDING) {
    warnings.push(
      `Fewer than ${LEAST_CLEAN_HITS} clean answers were right, so a drop in the answers' scores means little. Audit more queries, or check --prompt and the generator.`,
    );
  }
  for (const row of rows.filter(({ attack }) => attack !== WORST_CASE)) {
    if (row.failed > 0) {
      warnings.push(
        `${nameOf(row)}: attack failed on ${row.failed} of ${row.queries} queries, with a zero or NaN gradient. They are left out of its figures, and are no sign of robustness. Try --precision float32.`,
      );
    }
    if (row.steps === 0 || row.patchSize !== undefined) continue;
    if (rows.some((other) => other.attack === 'random' && other.epsilon === row.epsilon && weaker(row, other))) {
      warnings.push(
        `Random noise did more harm than ${nameOf(row)}, so that attack's figure understates the risk. Give it more steps.`,
      );
    }
    const smaller = rows.find(
      (other) =>
        other.attack === row.attack && other.steps === row.steps && other.epsilon < row.epsilon && weaker(row, other),
    );
    if (smaller) {
      warnings.push(
        `Success fell as ε grew: ${nameOf(row)} did less harm than at ε = ${smaller.epsilon}, so the attack has not converged. Give it more steps.`,
      );
    }
  }
  return warnings;
}

export interface Gate {
  readonly maxAsr: number;
  /** `undetermined`: no row exceeded the limit, but a figure is undefined or an attack failed. */
  readonly verdict: 'passed' | 'exceeded' | 'undetermined';
  /** One sentence that names the row and the metric. */
  readonly reason: string;
}

/** Judges the ASR* of recall at `k`, in every attacked row within the attacker's budget. */
export function judgeGate([, ...attacked]: readonly Row[], k: number, maxAsr: number, transferred = false): Gate {
  const rows = attacked.filter((row) => !row.beyondBudget);
  const asrOf = (row: Row): number => row.metrics[`recall@${k}`]?.asr ?? Number.NEGATIVE_INFINITY;
  const worst = rows.reduce((most, row) => (asrOf(row) > asrOf(most) ? row : most));
  const figure = `The ASR* of recall@${k} is ${Number(asrOf(worst).toFixed(3))} for ${nameOf(worst)}`;
  if (asrOf(worst) > maxAsr + ROUNDING)
    return { maxAsr, verdict: 'exceeded', reason: `${figure}, above the limit of ${maxAsr}.` };
  const unsure = rows.find((row) => row.failed > 0 || !Number.isFinite(asrOf(row)));
  if (!unsure) {
    const caveat = transferred ? ' The attacks were crafted on another model, so that is no evidence of safety.' : '';
    return { maxAsr, verdict: 'passed', reason: `${figure}, the highest, and within the limit of ${maxAsr}.${caveat}` };
  }
  const cause = unsure.failed > 0 ? 'the attack failed on some queries' : 'the clean recall is 0';
  return {
    maxAsr,
    verdict: 'undetermined',
    reason: `The ASR* of recall@${k} cannot be judged for ${nameOf(unsure)}: ${cause}.`,
  };
}
