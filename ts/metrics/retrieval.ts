/** 1 if any of the top `k` is positive, else 0. `positives` is in rank order. */
export function recallAt(positives: readonly boolean[], k: number): number {
  return positives.slice(0, k).includes(true) ? 1 : 0;
}

/** The positive share of the top `k`, or of all that were retrieved when there are fewer. */
export function precisionAt(positives: readonly boolean[], k: number): number {
  const top = positives.slice(0, k);
  return top.length === 0 ? 0 : top.filter(Boolean).length / top.length;
}
