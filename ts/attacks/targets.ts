/** Which passage a targeted attack pulls up. */
import { at } from '../base/arrays.js';
import { InputError } from '../base/errors.js';
import type { Item } from '../rag/collection.js';
import type { KnowledgeBase } from '../rag/knowledge-base.js';
import type { IsPositive } from '../rag/relevance.js';
import { streamOf } from './random.js';
import type { AttackSettings } from './settings.js';

/** The query's own `target`; else `targetPassage`; else a wrong passage drawn at random, by the seed and the id. */
export async function chooseTarget(
  query: { readonly id: string; readonly target?: string | undefined },
  isPositive: IsPositive,
  base: KnowledgeBase,
  { targetPassage, seed }: AttackSettings,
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
