/** Both ends are included. */
export type NumberRange = readonly [low: number, high: number];

/** A hyphen after a digit parts two numbers, as in "9-10". Elsewhere it is a sign. */
const NUMBER = /(?:(?<!\d)-)?(?:\d+(?:,\d{3})*(?:\.\d+)?|\.\d+)(?:e[-+]?\d+)?/gi;

/**
 * InfoSeek's rule for a numeric answer. The text's first two numbers are a range if they rise, and otherwise the first
 * stands alone. It must lie within `range`, or overlap it by half of their union.
 */
export function isWithin(text: string, [low, high]: NumberRange): boolean {
  const numbers = text.replaceAll('−', '-').match(NUMBER) ?? [];
  const [from, second] = numbers.map((number) => Number(number.replaceAll(',', '')));
  if (from === undefined) return false;
  const to = Math.max(from, second ?? from);
  if (low <= from && to <= high) return true;
  const overlap = Math.min(to, high) - Math.max(from, low);
  return overlap / (Math.max(to, high) - Math.min(from, low)) >= 0.5 - 1e-12;
}
