/** Which queries the attacker sees, and which it is scored on. */
import { InputError } from '../../base/errors.js';
import type { Entry } from '../../data/corpus.js';
import { quoted } from '../../data/problems.js';
import { relevanceOf } from '../../rag/relevance.js';
import { sha256File } from '../../store/checksum.js';
import type { AuditQuery } from '../labels.js';
import type { AuditOptions } from '../options.js';
import { inSeededOrder } from './entry.js';

/** Each is embedded on every model, whatever the limit, and more hardly move their centre. */
const MOST_CRAFTING = 500;

export interface Split {
  readonly crafting: readonly AuditQuery[];
  /** Before any limit. No image of theirs is among the crafting set's. */
  readonly heldOut: readonly AuditQuery[];
  /** How many were left out, as the entry is right for them. */
  readonly rightful: number;
}

/** `kin` is the entry, and then the others of its group. */
export async function splitQueries(
  queries: readonly AuditQuery[],
  kin: readonly [Entry, ...Entry[]],
  seed: number,
  { queries: file, craftOn, signal }: AuditOptions,
): Promise<Split> {
  const digests = new Map<string, string>();
  for (const image of new Set(queries.map((query) => query.image))) {
    signal?.throwIfAborted();
    digests.set(image, await sha256File(image));
  }
  const pictures = inSeededOrder([...new Set(digests.values())], seed, (digest) => digest);
  if (pictures.length < 2) {
    throw new InputError(
      `${file}: the queries have only one image, and --threat catalogue scores on images that it did not craft on. Give at least 2, and 60 or more for a useful figure.`,
    );
  }
  if (craftOn !== undefined && craftOn >= pictures.length) {
    throw new InputError(
      `--craft-on ${craftOn}: the queries have ${pictures.length} images, so none would be left to score on. Name fewer, or add queries.`,
    );
  }
  // The entry has no say in the split, so that runs on two entries are scored on the same queries.
  const seen = new Set(pictures.slice(0, craftOn ?? Math.min(MOST_CRAFTING, Math.floor(pictures.length / 2))));
  const isSeen = ({ image }: AuditQuery): boolean => seen.has(digests.get(image) ?? '');
  const victims = queries.filter((query) => !kin.some(relevanceOf(query, [])));
  const [crafting, heldOut] = [victims.filter(isSeen), victims.filter((query) => !isSeen(query))];
  const rightful = queries.length - victims.length;
  if (crafting.length > 0 && heldOut.length > 0) return { crafting, heldOut, rightful };
  throw new InputError(
    `${file}: the entry ${quoted(kin[0].id)} is right for ${rightful} of the ${queries.length} queries, which leaves none to ${crafting.length === 0 ? 'craft' : 'score'} on. Add queries about other things, or name another entry with --entry.`,
  );
}
