/** A query's answers, in the plain form and as InfoSeek and M-BEIR give them. */
import type { AnswerLabels } from '../metrics/answers.js';
import type { NumberRange } from '../metrics/ranges.js';
import { asText, type Fields } from './fields.js';
import { parseJson } from './json.js';

/** A range that Python printed as text, as copies of InfoSeek in tables have it. */
const PRINTED_RANGE = /^\[?\{.*['"]range['"]: *\[([^\]]{0,200})\]/;

export function readAnswers(record: Fields): AnswerLabels {
  const answers = record.list('answers', '|');
  const accepted = [...record.items('answer_eval', '|'), ...record.items('query_src_content').flatMap(sourceAnswers)];
  if (accepted.length === 0) return { answers };
  const ranges: NumberRange[] = [];
  for (const item of accepted) {
    const text = asText(item);
    const ends = text === undefined ? (item as { range?: unknown }).range : PRINTED_RANGE.exec(text)?.[1]?.split(',');
    const range = toRange(ends);
    if (range) ranges.push(range);
    else if (text === undefined || ends !== undefined) {
      record.complain('"answer_eval" holds an item that is neither text nor {"range": [low, high]}. Correct it.');
    } else if (text !== '') answers.push(text);
  }
  // These are alternatives, and repeats would pass for annotators' votes.
  return { answers: [...new Set(answers)], ...(ranges.length > 0 && { ranges }) };
}

function toRange(ends: unknown): NumberRange | undefined {
  if (!Array.isArray(ends) || ends.length !== 2) return undefined;
  const numbers = ends.map((end: unknown) => Number(asText(end) || Number.NaN));
  // Worked out as 0.9 and 1.1 times a negative value, the ends come the other way round.
  return numbers.every(Number.isFinite) ? [Math.min(...numbers), Math.max(...numbers)] : undefined;
}

/** M-BEIR keeps InfoSeek's answers as JSON inside a string. Its other sources keep anything there. */
function sourceAnswers(content: unknown): unknown[] {
  try {
    const source = (typeof content === 'string' ? parseJson(content) : content) as Record<string, unknown>;
    const { answer = [], answer_eval: accepted } = source;
    return accepted === undefined ? [] : [answer, accepted].flat();
  } catch {
    return [];
  }
}
