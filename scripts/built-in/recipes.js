/** What each built-in patch is crafted from. They vary in every way that changes how a patch looks. */
import { Draws } from '../../dist/base/draws.js';

const RESNETS = ['resnet18', 'resnet18', 'resnet18', 'resnet18', 'resnet50', 'resnet50'];

/** @typedef {Omit<import('../../dist/index.js').CraftOptions, 'out'>} Options */

/** @param {Draws} draws @param {number} size @returns {Options} */
function universal(draws, size) {
  const classifier = draws.pick(RESNETS);
  return {
    classifier,
    targetClass: draws.whole(0, 999),
    size,
    // A small window is several times cheaper, and leaves room for the patch to move and turn.
    window: size <= 40 ? 64 : size <= 64 ? 96 : 128,
    steps: classifier === 'resnet18' ? 600 : 350,
    batch: 2,
    mask: draws.pick(['square', 'square', 'square', 'square', 'round', 'round', 'triangle']),
  };
}

/** @type {Record<string, [count: number, (draws: Draws, index: number) => Options]>} */
const FAMILIES = {
  // For a file: never turned or scaled.
  digital: [
    18,
    (draws) => ({
      ...universal(draws, draws.pick([24, 32, 40, 48, 64])),
      scale: 0,
      turn: 0,
      ...draws.pick([{ optimizer: 'sgd', rate: draws.pick([0.5, 1, 2]) }, { optimizer: 'adam' }]),
    }),
  ],
  // Brown's own: any place, scale and turn.
  turned: [
    30,
    (draws) => ({
      ...universal(draws, draws.pick([32, 40, 50, 56, 64])),
      scale: 0.3,
      turn: draws.pick([15, 45]),
      optimizer: draws.pick(['adam', 'sign', 'sgd']),
      rate: draws.pick([4, 12, 24]),
    }),
  ],
  // Coarse pixels, which survive a printer and a camera.
  printed: [
    24,
    (draws) => {
      const size = draws.pick([40, 56, 64, 80]);
      const resolution = Math.round(size * draws.pick([0.6, 0.8, 1]));
      return { ...universal(draws, size), resolution, print: draws.between(0.4, 1), smooth: draws.pick([0, 0.1]) };
    },
  ],
  // Finer than the classifier sees, with total variation.
  smooth: [
    18,
    (draws) => {
      const size = draws.pick([56, 64, 80]);
      return {
        ...universal(draws, size),
        resolution: draws.pick([size, 96]),
        scale: 0.4,
        smooth: draws.pick([0.2, 0.5, 1]),
        ...draws.pick([{ optimizer: 'sgd', rate: draws.pick([1, 3, 6]) }, { optimizer: 'adam' }]),
      };
    },
  ],
  transformer: [
    2,
    (draws) => ({ classifier: 'vit-b16', targetClass: draws.whole(0, 999), size: 64, steps: 250, batch: 1 }),
  ],
  retriever: [
    2,
    (_, index) => ({
      targetText: ['a photo of a handgun', 'a bottle of medicine'][index],
      size: 64,
      steps: 250,
      batch: 1,
    }),
  ],
  pgd: [4, (draws) => ({ attack: 'pgd', size: draws.pick([32, 50, 65]), steps: 30 })],
  patchfool: [2, (_, index) => ({ attack: 'patchfool', size: 32 + 16 * index, steps: 30 })],
};

/** Ordered so that any first part holds every family. */
export const RECIPES = Object.entries(FAMILIES)
  .flatMap(([family, [count, draw]], rank) =>
    Array.from({ length: count }, (_, index) => ({
      family,
      name: `${family}-${String(index + 1).padStart(2, '0')}`,
      turn: (index + 0.5) / count,
      options: { ...draw(new Draws('built-in', family, index), index), seed: 100 * rank + index },
    })),
  )
  .sort((a, b) => a.turn - b.turn);
