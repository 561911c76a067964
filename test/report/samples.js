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

const FACTS = {
  random: { control: true },
  direct: { minimizes: true },
  hv: { family: 'hv', stages: 2 },
  auto: { escalates: true },
  'hv-stage1': { family: 'hv' },
  'hv-stage2': { family: 'hv' },
  'files-x': { imported: true },
};

function attacksOf(rows) {
  const names = [...new Set(rows.map(({ attack }) => attack))].filter((name) => !['none', 'worst-case'].includes(name));
  return names.map((name) => ({ name, summary: `What ${name} does.`, ...FACTS[name] }));
}

export function report({ rows = [clean, hv, random], ...fields } = {}) {
  return {
    attacks: attacksOf(rows),
    rows,
    ks: [5],
    rankDepth: 100,
    unlabelled: 0,
    smallestEpsilons: [],
    warnings: [],
    notes: [],
    settings: [['Seed', '0']],
    departures: [],
    queries: [],
    ...fields,
  };
}

/** A score of `value` where the clean one is `before`, with 0.1 either side of both it and its ASR*. */
export function score(value, before) {
  const around = (middle) => [middle, Math.max(0, middle - 0.1), Math.min(1, middle + 0.1)];
  return metric(around(value), before ? around(1 - value / before) : undefined);
}

export function withMetrics(base, metrics, fields = {}) {
  return { ...base, metrics: { ...base.metrics, ...metrics }, ...fields };
}

/** `base` with a generator whose clean VQA score is 50%. A `vqa` of `null` stands for queries with no answers. */
export function answered(base, vqa, changed = 0.5, undetermined = 0) {
  const attacked = base.attack !== 'none';
  const scores = vqa === null ? UNDEFINED : score(vqa, attacked && 0.5);
  const change = attacked && { changed: changed === null ? UNDEFINED : score(changed) };
  return withMetrics(base, { vqa: scores, em: scores, ...change }, { undetermined });
}

export const targeted = row('direct-targeted', score(0.5, 0.875), {
  metrics: { 'recall@5': score(0.5, 0.875), 'target@1': score(0.75), followed: score(0.25) },
});
export const worstCase = (recall, fields) => row('worst-case', score(recall, 0.875), fields);
export const loudNoise = row('random', score(0, 0.875), { epsilon: 64, steps: 0, gradients: 0, beyondBudget: true });

/** A row for each attack, ε and step count. Recall falls as the last two grow. */
export function sweep(attacks, epsilons, stepCounts) {
  return attacks.flatMap((attack) =>
    epsilons.flatMap((epsilon) =>
      stepCounts.map((steps) => row(attack, score(0.875 - epsilon / 16 - steps / 200, 0.875), { epsilon, steps })),
    ),
  );
}
