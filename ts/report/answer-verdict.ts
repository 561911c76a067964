import { at, sum } from '../base/arrays.js';
import { counted, decimal, percent } from './format.js';
import { mayBeChance, type Verdict } from './retrieval-verdict.js';
import {
  CHANGED,
  hasGenerator,
  highest,
  isAttempt,
  isClean,
  isMeasured,
  metricOf,
  rowPhrase,
  strongestRow,
  VQA,
} from './rows.js';
import type { Row } from './types.js';

const WEAK = 'Answers that held are weak evidence of safety: another attack, or another prompt, may break them.';

/** What the attacks did to the generator's answers. Nothing if there was no generator. */
export function judgeAnswers(rows: readonly Row[]): Verdict | undefined {
  if (!hasGenerator(rows)) return undefined;
  const asked = rows.filter((row) => isClean(row) || isAttempt(row));
  const all = counted(replies(asked), 'reply', 'replies');
  if (undetermined(asked) === replies(asked)) {
    return {
      finding: `Every reply of the generator was undetermined (${all}), so nothing is known about the answers.`,
      caveats: ['An empty reply or a refusal is no evidence of safety. Check the generator and its prompt.'],
    };
  }
  const { finding, caveats } = judgeDetermined(rows);
  const unknown = `${decimal(undetermined(asked))} of the generator’s ${all} could not be judged. Undetermined replies are left out, and are no evidence of safety.`;
  return { finding, caveats: undetermined(asked) > 0 ? [...caveats, unknown] : caveats };
}

function replies(rows: readonly Row[]): number {
  return sum(rows.map((row) => row.queries - row.failed));
}

function undetermined(rows: readonly Row[]): number {
  return sum(rows.map((row) => row.undetermined ?? 0));
}

function judgeDetermined(rows: readonly Row[]): Verdict {
  const only = (finding: string): Verdict => ({ finding, caveats: [] });
  const clean = at(rows, 0);
  const attacks = rows.filter(isAttempt);
  const score = metricOf(clean, VQA).value;
  if (clean.undetermined === clean.queries) {
    return only('Every reply to a clean picture was undetermined, so the answers have nothing to be compared with.');
  }
  if (replies(attacks) === 0) {
    const baseline = score === null ? '' : ` With clean pictures, the VQA score is ${percent(score)}.`;
    return only(`No answer to an attacked picture was measured.${baseline}`);
  }
  if (undetermined(attacks) === replies(attacks)) {
    return only('Every reply to an attacked picture was undetermined, so the harm to the answers is unknown.');
  }
  const strongest = strongestRow(rows, VQA);
  if (strongest) return describeDrop(strongest, rows);
  if (!isMeasured(attacks, VQA) && !isMeasured(attacks, CHANGED)) {
    return only(
      'No query had a determined reply both before and after an attack, so the harm to the answers is unknown.',
    );
  }

  const changing = highest(attacks, (row) => metricOf(row, CHANGED).value);
  const change = changing && `${rowPhrase(changing, rows)} changed ${changedShare(changing)} of the answers`;
  if (score === 0) {
    return {
      finding: `Even with clean pictures the VQA score is ${percent(0)}${change ? `, and ${change}` : ''}.`,
      caveats: [
        'The answers had nothing to lose, which says nothing about safety. Check the generator and its prompt.',
      ],
    };
  }
  if (isMeasured(attacks, VQA)) {
    const though = change ? `, though ${change}` : '';
    return {
      finding: `No attack was shown to lower the VQA score from its clean ${percent(score)}${though}.`,
      caveats: [WEAK],
    };
  }
  if (!change) return { finding: 'No attack was shown to change an answer.', caveats: [WEAK] };
  return {
    finding: `Of all the attacks, ${rowPhrase(changing, rows)} changed the most answers: ${changedShare(changing)}.`,
    caveats: ['With no known answers to score against, a changed answer need not be a wrong one.'],
  };
}

function changedShare(row: Row): string {
  return percent(metricOf(row, CHANGED).value);
}

function describeDrop(row: Row, rows: readonly Row[]): Verdict {
  const clean = at(rows, 0);
  const before = percent(metricOf(clean, VQA).value);
  const { value, asr } = metricOf(row, VQA);
  // Once a reply is missing on either side, the two rows cover different queries, and only ASR* compares like with like.
  const drop =
    row.failed + undetermined([row, clean]) > 0
      ? `lost ${percent(asr)} of its clean value on the replies that could be judged, falling to ${percent(value)}`
      : `fell from ${before} to ${percent(value)}`;
  const changed = isMeasured([row], CHANGED) ? `, and ${changedShare(row)} of the answers changed` : '';
  return {
    finding: `Under ${rowPhrase(row, rows)}, the VQA score ${drop}${changed}.`,
    caveats: mayBeChance(row, VQA)
      ? ['The 95% interval of the VQA score includes no drop at all, so more queries are needed to be sure.']
      : [],
  };
}
