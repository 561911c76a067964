/** The targeted form of `direct`: pull a chosen passage above every other entry. */

import { at } from '../base/arrays.js';
import { InputError } from '../base/errors.js';
import { kind, option } from '../base/schema.js';
import { those } from '../base/wording.js';
import { combine, dot, unit } from '../metrics/vectors.js';
import type { Item } from '../rag/collection.js';
import type { KnowledgeBase } from '../rag/folder/read.js';
import type { IsPositive } from '../rag/relevance.js';
import { defineAttack } from './attack.js';
import { deployedAttack, earlyStopNotes, type Gap, softBest, untilItHolds } from './direct.js';
import type { LossOf } from './pgd.js';
import { streamOf } from './random.js';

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

/** The query's own `target`; else `targetPassage`; else a wrong passage drawn at random, by the seed and the id. */
export async function chooseTarget(
  query: { readonly id: string; readonly target?: string | undefined },
  isPositive: IsPositive,
  base: KnowledgeBase,
  { targetPassage, seed }: { readonly targetPassage: string | undefined; readonly seed: number },
): Promise<Item> {
  const id = query.target ?? targetPassage;
  if (id !== undefined) {
    const [text] = await base.entries.texts([id]);
    if (text !== undefined) return { id, text };
    throw new InputError(`The target "${id}" is not in the corpus. Give the id of one of its entries.`);
  }
  const items = await base.list();
  const start = streamOf(seed, query.id) % items.length;
  for (let offset = 0; offset < items.length; offset++) {
    const item = at(items, (start + offset) % items.length);
    if (!isPositive(item)) return item;
  }
  throw new InputError(
    `Every entry is a right passage for the query "${query.id}", so none can mislead it. Name one with --target-passage.`,
  );
}

export const targeted = defineAttack({
  name: 'direct-targeted',
  summary: 'Attacks the deployed query itself, pulling a passage of the attacker’s choice to the top.',
  options: {
    targetPassage: option(kind.name(), {
      argument: '<id>',
      help: 'the entry that direct-targeted and text pull up (default: a wrong one at random)',
      exclusive: true,
    }),
  },
  targeted: true,
  queryOnly: true,
  namedEntries: ({ targetPassage }) => ({ '--target-passage': targetPassage }),
  open: (settings) => ({
    ...deployedAttack(aboveAll, 5),
    targetOf: (query, isPositive, base) => chooseTarget(query, isPositive, base, settings),
  }),
  describe: (settings) => ({
    notes: [
      ...those([
        settings.targetPassage === undefined,
        'Where a query names no target, direct-targeted pulls up a wrong passage drawn at random.',
      ]),
      ...earlyStopNotes(settings),
    ],
  }),
});
