/** The targeted form of `direct`: pull a chosen passage above every other entry. */
import { at } from '../base/arrays.js';
import { combine, dot, unit } from '../metrics/vectors.js';
import type { Attack, LossOf } from './attack.js';
import { deployedAttack, type Gap, softBest, untilItHolds } from './direct.js';

/** How many of the leading entries are pushed down together. */
const RIVALS = 16;

const aboveAll: LossOf = async ({ id, question, target }, attacker) => {
  if (!target) throw new Error(`The query "${id}" has no target.`);
  const { system } = attacker;
  const { entries } = system.base;
  const wanted = unit(at(await entries.vectors([target.id]), 0));

  /** The loss is how far the best other entry stands above the target. */
  const lag: Gap = async (image, search) => {
    const query = await system.query(image, question);
    const others = (await system[search](query.vector, RIVALS + 1)).filter((hit) => hit.id !== target?.id);
    if (others.length === 0) return { loss: Number.NEGATIVE_INFINITY, gradient: image, settled: true };
    const direction = unit(query.vector);
    const rival = softBest(direction, (await entries.vectors(others.map((hit) => hit.id))).map(unit));
    const loss = rival.score - dot(direction, wanted);
    const gradient = combine([
      [1, rival.vector],
      [-1, wanted],
    ]);
    return { loss, gradient: query.pullBack(gradient) };
  };

  return untilItHolds(lag, attacker);
};

export const targeted: Attack = { ...deployedAttack(aboveAll, 5), targeted: true };
