/** One verdict for the several pictures that a transparent image can be. */
import { at } from '../base/arrays.js';
import type { Screening } from './verdict.js';

const GRAVITY = { clean: 0, undetermined: 1, attacked: 2 } as const;
const KINDS = ['patch', 'noise'] as const;

function graver(a: Screening, b: Screening): number {
  const patched = ({ found }: Screening): number => Number(found.includes('patch'));
  return GRAVITY[b.verdict] - GRAVITY[a.verdict] || patched(b) - patched(a) || b.score - a.score;
}

/**
 * `bare` is of the colours without their alpha, and each of `flattened` names its background.
 * The boxes are those of every view, so that a mask is safe whichever view it is put on.
 */
export function gravest(bare: Screening, flattened: readonly Screening[]): Screening {
  const views = [bare, ...flattened].sort(graver);
  const { background, ...first } = at(views, 0);
  const boxes = new Map(views.flatMap((view) => view.boxes).map((box) => [box.join(), box]));
  const [noise] = views.flatMap((view) => view.noise ?? []).sort((a, b) => b.score - a.score);
  return {
    ...first,
    found: KINDS.filter((kind) => views.some(({ found }) => found.includes(kind))),
    boxes: [...boxes.values()],
    ...(noise && { noise }),
    ...(background && first.verdict !== bare.verdict && { background }),
  };
}
