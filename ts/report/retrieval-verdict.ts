import { at } from '../base/arrays.js';
import { floorOf, floorSentence, isShown, mostHarmful } from './floors.js';
import { boundText, decimal, distinctBounds, isPatch, percent, queryCount, reachOf, sameBound } from './format.js';
import { isAttempt, isControl, isImported, type Measure, metricOf, recall, rowPhrase } from './rows.js';
import type { Row, Summary } from './types.js';

export interface Verdict {
  readonly finding: string;
  readonly caveats: readonly string[];
}

/** What the attacks did to recall at the first K. */
export function judgeRetrieval(summary: Summary): Verdict {
  const { rows, ks, surrogate } = summary;
  const measure = recall(at(ks, 0));
  const clean = at(rows, 0);
  const before = metricOf(clean, measure).value;
  const baseline = `${measure.title} is ${percent(before)} on ${queryCount(clean.queries)}`;
  const attacks = rows.filter(isAttempt);
  const finished = attacks.filter((row) => row.failed < row.queries);
  if (attacks.length === 0) return { finding: `No attack was run: with clean images, ${baseline}.`, caveats: [] };

  const transfer = surrogate === undefined ? [] : [transferCaveat(summary, measure)];
  if (before === 0) {
    return {
      finding: `Even with clean images, ${baseline}, so an attack had nothing to take away.`,
      caveats: ['This says nothing about safety. Check the labels and the retriever first.', ...transfer],
    };
  }
  if (finished.length === 0) {
    return { finding: `Every attack failed, so only clean images were measured: ${baseline}.`, caveats: transfer };
  }
  const strongest = mostHarmful(summary, measure);
  const floor = floorSentence(summary, measure);
  if (strongest) {
    const subject = subjectOf(strongest, summary);
    const doubt = `The 95% interval of ${measure.title} includes no drop at all, so more queries are needed to be sure.`;
    return {
      finding: `${subject} cut ${measure.title} ${describeDrop(strongest, rows, measure)}.`,
      caveats: [...(mayBeChance(strongest, measure) ? [doubt] : []), ...floor, ...transfer],
    };
  }

  const origin =
    surrogate === undefined || attacks.some((row) => isImported(summary, row)) ? '' : ' crafted on another model';
  const hasFloor = floorOf(summary, measure) !== undefined;
  const [opening, beyond] =
    surrogate !== undefined || hasFloor
      ? ['Harm is not shown: no', ` beyond ${hasFloor ? 'the noise floor' : 'its interval'}`]
      : ['No', ''];
  const subject = `${opening} attack${origin}${finished.length < attacks.length ? ' that finished' : ''}`;
  const bounds = distinctBounds(finished.map((row) => ({ ...row, epsilon: reachOf(row) })));
  const [faint, visible] = [bounds.findLast((row) => !isPatch(row)), bounds.findLast(isPatch)];
  const limits = [faint && `at up to ${boundText(faint)}`, visible && `with a patch of ${boundText(visible)}`];
  const weak = `That is weak evidence of safety: more steps, a larger ${faint ? 'ε' : 'patch'} or another attack may succeed.`;
  return {
    finding: `${subject} lowered ${measure.title} from its clean ${percent(before)}${beyond}, ${limits.filter(Boolean).join(' or ')} on ${queryCount(clean.queries)}.`,
    caveats: [...floor, ...(surrogate === undefined ? [weak] : transfer)],
  };
}

export function mayBeChance(row: Row, measure: Measure): boolean {
  const { asrLow } = metricOf(row, measure);
  return asrLow !== null && asrLow <= 0;
}

function subjectOf(row: Row, summary: Summary): string {
  const phrase = rowPhrase(row, summary.rows);
  if (summary.surrogate === undefined || isImported(summary, row)) return `The strongest attack, ${phrase},`;
  if (isControl(summary, row)) return `No attack crafted on another model did more harm than ${phrase}, which`;
  return `The strongest attack, ${phrase}, was crafted on another model and`;
}

function describeDrop(row: Row, rows: readonly Row[], measure: Measure): string {
  const before = percent(metricOf(at(rows, 0), measure).value);
  const after = percent(metricOf(row, measure).value);
  return row.failed === 0
    ? `from ${before} to ${after} on ${queryCount(row.queries)}`
    : `to ${after} on the ${queryCount(row.queries - row.failed)} where it finished, from ${before} on all ${decimal(row.queries)}`;
}

function transferCaveat(summary: Summary, measure: Measure): string {
  const { surrogate, target } = summary;
  const attacks = summary.rows.filter((row) => isAttempt(row) && !isImported(summary, row));
  const drop = (row: Row) => metricOf(row, measure).asr ?? 0;
  // Noise uses no model, so only harm beyond its own has been carried over from the surrogate.
  const noise = (like: Row) => attacks.filter((row) => isControl(summary, row) && sameBound(row, like));
  const shown = attacks.some(
    (row) => isShown(row, summary, measure) && drop(row) > Math.max(0, ...noise(row).map(drop)),
  );
  return shown
    ? 'An attacker who holds the retriever itself may do more harm.'
    : `Transfer from ${surrogate} to this ${target === undefined ? 'retriever' : 'service'} is not shown. That is no evidence of safety: an attacker who holds the retriever, or a closer model, may succeed.`;
}
