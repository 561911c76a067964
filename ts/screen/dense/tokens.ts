import type { Vector } from '../../metrics/vectors.js';

/** The least share of a token that a patch must hide for the token to be the patch's. */
export const DEFAULT_COVER = 0.6;

/** The tokens that are hidden by at least `least`, or else those that are hidden most. */
export function tokensUnder(tokens: readonly Vector[], shares: Float32Array, least: number): Vector[] {
  const enough = Math.min(Math.max(least, Number.MIN_VALUE), Math.max(...shares));
  return tokens.filter((_, token) => (shares[token] ?? 0) >= enough);
}
