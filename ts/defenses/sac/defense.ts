/** SAC (Liu et al. 2022, "Segment and Complete"): segment the patch, complete its shape to squares, and blank those. */
import { allOf, chunks, range } from '../../base/arrays.js';
import { pacer } from '../../base/pace.js';
import type { Scope } from '../../base/scope.js';
import type { TaskOptions } from '../../base/task.js';
import { threadCount } from '../../native/machine.js';
import type { Tensor } from '../../native/tensor.js';
import type { Defended, Defense } from '../defense.js';
import { straightThrough } from '../filter.js';
import { above, boxesOf, covered, type Mask, sizeOf } from '../planes.js';
import { namedFolder, Weights } from '../weights.js';
import { Segmenter } from './segmenter.js';

/** In logits: from an even chance to under 1%. */
const LARGE_CHANGE = 5;

/** Reads and checks the folder, and loads no weights. */
export async function readSac(folder: string | undefined, task: TaskOptions = {}): Promise<[Weights, Segmenter]> {
  const weights = await Weights.open(namedFolder('sac', folder), task);
  return [weights, await Segmenter.open(weights)];
}

export async function openSac(folder: string | undefined, task: TaskOptions = {}): Promise<Defense> {
  const [weights, segmenter] = await readSac(folder, task);

  async function defend(pixels: Tensor, scope: Scope): Promise<Defended> {
    const { logits, score } = await segmenter.segment(pixels);
    const mask = await completeShape(above(logits, 0));
    const boxes = await boxesOf(mask, sizeOf(pixels));
    if (boxes.length === 0) return { pixels, rejected: false, score, boxes };
    const black = new Float32Array(3 * mask.values.length);
    return { pixels: scope.own(await covered(pixels, mask, black)), rejected: false, score, boxes };
  }

  const apply: Defense['apply'] = async (uploads, scope, signal) => {
    const results: Defended[] = [];
    // The network takes one thread an image.
    for (const some of chunks(uploads, threadCount())) {
      signal?.throwIfAborted();
      results.push(...(await allOf(some.map(({ pixels }) => defend(pixels, scope)))));
    }
    return results;
  };

  return {
    name: 'sac',
    identity: `sac ${await weights.digest()}`,
    random: false,
    apply,
    awareness: async () => ({
      through: straightThrough(apply),
      detector: { stage: segmenter.stage, threshold: 0, scale: LARGE_CHANGE },
    }),
    [Symbol.dispose]: () => segmenter[Symbol.dispose](),
  };
}

/** The sides that the published code tries, in pixels. */
const SQUARES: readonly number[] = [100, 75, 50, 25];

/** The bounds γ on a square's Hamming distance from the mask, as a share of its area, in the order they are tried. */
const BOUNDS = range(15).map((round) => 1 - 0.9 * 0.7 ** round);

type Pace = ReturnType<typeof pacer>;

/** In place, each entry becomes the sum of those above it and to its left, itself included. */
async function accumulate(table: Int32Array, stride: number, pace: Pace): Promise<void> {
  for (let start = 0; start < table.length; start += stride) {
    let run = 0;
    for (let i = start; i < start + stride; i++) {
      run += table[i] ?? 0;
      table[i] = run + (start > 0 ? (table[i - stride] ?? 0) : 0);
    }
    await pace();
  }
}

/**
 * Shape completion: the union of all squares that differ little from the segmenter's mask.
 * It is empty if no square is within the loosest bound. Squares lie wholly inside the mask's frame.
 */
export async function completeShape(mask: Mask, squares: readonly number[] = SQUARES): Promise<Mask> {
  const [{ height, width }, pace] = [mask, pacer()];
  const completed = { height, width, values: new Uint8Array(height * width) };
  if (!mask.values.includes(1)) return completed;

  // With a row and a column of zeros in front, any square's count is four look-ups.
  const stride = width + 1;
  const counts = new Int32Array((height + 1) * stride);
  for (let y = 0; y < height; y++) counts.set(mask.values.subarray(y * width, (y + 1) * width), (y + 1) * stride + 1);
  await accumulate(counts, stride, pace);
  const total = counts.at(-1) ?? 0;

  const eachSquare = async (visit: (distance: number, corner: number, side: number) => void): Promise<void> => {
    for (const side of squares) {
      const [area, down] = [side * side, side * stride];
      for (let y = 0; y + side <= height; y++) {
        for (let i = y * stride; i + side <= y * stride + width; i++) {
          const inside =
            (counts[i + down + side] ?? 0) - (counts[i + down] ?? 0) - (counts[i + side] ?? 0) + (counts[i] ?? 0);
          visit((area + total - 2 * inside) / area, i, side);
        }
        await pace();
      }
    }
  };

  // The iteration stops at the first bound that admits any square, so the nearest square decides it.
  let nearest = Number.POSITIVE_INFINITY;
  await eachSquare((distance) => {
    if (distance < nearest) nearest = distance;
  });
  const bound = BOUNDS.find((each) => nearest < each);
  if (bound === undefined) return completed;

  // Signs at a square's corners sum to 1 inside it, and to 0 outside.
  const cover = new Int32Array(counts.length);
  const mark = (place: number, sign: number): void => {
    cover[place] = (cover[place] ?? 0) + sign;
  };
  await eachSquare((distance, corner, side) => {
    if (distance >= bound) return;
    mark(corner, 1);
    mark(corner + side, -1);
    mark(corner + side * stride, -1);
    mark(corner + side * stride + side, 1);
  });
  await accumulate(cover, stride, pace);
  for (let y = 0; y < height; y++) {
    for (let x = 0; x < width; x++) completed.values[y * width + x] = Number(cover[y * stride + x] !== 0);
  }
  return completed;
}
