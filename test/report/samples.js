const UNDEFINED = { value: null, low: null, high: null, asr: null, asrLow: null, asrHigh: null };

/** A metric from `[value, low, high]` and, for an attack, the same of its ASR*. */
export function metric([value, low, high], [asr, asrLow, asrHigh] = [null, null, null]) {
  return { value, low, high, asr, asrLow, asrHigh };
}

export function row(attack, recall, fields = {}) {
  const effort =
    attack === 'none'
      ? { epsilon: 0, steps: 0, seconds: 0, gradients: 0 }
      : { epsilon: 8, steps: 10, seconds: 12.34, gradients: 20 };
  const counts = { queries: 8, failed: 0, medianRank: 1 };
  return { attack, defense: 'none', adaptive: false, ...effort, ...counts, metrics: { 'recall@5': recall }, ...fields };
}

export const clean = row('none', metric([0.875, 0.625, 1]));
export const hv = row('hv', metric([0.25, 0, 0.5], [5 / 7, 0.375, 1]), { medianRank: null });
export const random = row('random', metric([0.875, 0.625, 1], [0, 0, 0]), { steps: 0, gradients: 0, seconds: 0.2 });
export const broken = row('lmm', UNDEFINED, { failed: 8, medianRank: null });

export function report(fields = {}) {
  return {
    rows: [clean, hv, random],
    ks: [5],
    rankDepth: 100,
    unlabelled: 0,
    smallestEpsilons: [],
    warnings: [],
    threat: 'The attacker alters a picture that someone else asks about.',
    notes: [],
    settings: [['Seed', '0']],
    departures: [],
    queries: [],
    ...fields,
  };
}
