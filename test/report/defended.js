/** Made-up audits with defences, whose intervals are real. */
import { estimate } from '../../dist/metrics/statistics.js';
import { report, row } from './samples.js';

export const PATCH = { epsilon: 255, patchSize: 50 };

/** The same summary, as it would be if `auto` had then done no better than each aware attack with labels. */
export function afterAuto(summary) {
  const twins = summary.rows
    .filter(({ attack, adaptive }) => adaptive && ['direct', 'patch'].includes(attack))
    .map((each) => ({ ...each, attack: 'auto', steps: 300 }));
  const { attacks: _, ...rest } = summary;
  return report({ ...rest, rows: [...summary.rows, ...twins] });
}

/** Rows over `queries` queries, of which 90% have a clean hit. A share is of all the queries. */
export function world(queries = 100) {
  const scores = (share) => Array.from({ length: queries }, (_, index) => Number(index < Math.round(share * queries)));
  const made = new Map();
  const metric = (share, paired = true) => {
    const key = `${share} ${paired}`;
    if (!made.has(key))
      made.set(
        key,
        estimate(share === null ? [] : scores(share), paired && share !== null ? scores(0.9) : undefined, 0),
      );
    return made.get(key);
  };
  const line = (attack, share, { rejected, vqa, ...fields } = {}) => {
    const paired = attack !== 'none' || fields.defense !== undefined;
    const metrics = {
      'recall@5': metric(share, paired),
      ...(rejected !== undefined && { rejected: metric(rejected, false) }),
      ...(vqa !== undefined && { vqa: metric(vqa, paired) }),
    };
    return row(attack, undefined, { queries, failed: share === null ? queries : 0, metrics, ...fields });
  };
  /** Against `direct`, unless `fields` say otherwise. An `aware` of `undefined` has no row, and `null` failed. */
  const behind = (defense, unaware, aware, { attack = 'direct', ...fields } = {}) => [
    line(attack, unaware, { defense, ...fields }),
    ...(aware === undefined ? [] : [line(attack, aware, { defense, adaptive: true, ...fields })]),
  ];
  /** Adds each clean row that is missing, at no cost. */
  const summary = (given, fields = {}) => {
    const names = [...new Set(given.map(({ defense }) => defense))].filter((name) => name !== 'none');
    const lacks = (name) => !given.some(({ attack, defense }) => attack === 'none' && defense === name);
    const rows = [
      ...(lacks('none') ? [line('none', 0.9)] : []),
      ...given,
      ...names.filter(lacks).map((defense) => line('none', 0.9, { defense })),
    ];
    return report({
      rows,
      defenses: names.map((name, index) => ({ name, milliseconds: 2.5 * 3 ** index })),
      ...fields,
    });
  };
  return { line, behind, summary };
}

export const EIGHT = ['jpeg', 'smooth', 'rescale', 'bit-depth', 'vrag', 'sac', 'diffender', 'drift'];

/** Twelve attacks by the defences, with answers. `drift` rejects, `rescale` helps, and `vrag` stops patches. */
export function crowded(names = EIGHT) {
  const { line, summary } = world(60);
  const trials = [
    ...[2, 8].flatMap((epsilon) => [
      ...['hv', 'lmm', 'direct', 'direct-targeted'].map((attack) => ({ attack, epsilon, steps: 50 })),
      { attack: 'random', epsilon, steps: 0 },
    ]),
    { attack: 'universal', epsilon: 8, steps: 0 },
    { attack: 'patch', ...PATCH, steps: 50 },
  ];
  const bare = ({ attack, epsilon, steps }) => (steps === 0 ? 0.85 : attack === 'direct' || epsilon > 2 ? 0 : 0.55);
  const one = ({ attack, ...trial }, share, fields) =>
    line(attack, share, { ...trial, vqa: share, undetermined: 0, ...fields });
  const cleanTrial = { attack: 'none' };
  return summary([
    one(cleanTrial, 0.9),
    ...trials.map((trial) => one(trial, bare(trial))),
    ...names.flatMap((defense, index) => {
      const rejects = (share) => (defense === 'drift' ? { rejected: share } : {});
      const suits = (trial) => (trial.attack === 'patch') === ['vrag', 'sac', 'diffender'].includes(defense);
      const robust = { rescale: 0.5, vrag: 0.75, sac: 0.25 }[defense];
      return [
        one(cleanTrial, index % 3 ? 0.9 : 0.75, { defense, ...rejects(0.02) }),
        ...trials.flatMap((trial) => [
          one(trial, suits(trial) ? 0.8 : bare(trial), { defense, ...rejects(trial.steps ? 1 : 0.1) }),
          ...(trial.steps
            ? [one(trial, (suits(trial) && robust) || bare(trial), { defense, adaptive: true, ...rejects(0.05) })]
            : []),
        ]),
      ];
    }),
  ]);
}
