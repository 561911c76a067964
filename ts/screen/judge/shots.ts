/** The retrieved examples that a prompt shows. */
import { at, range } from '../../base/arrays.js';
import type { Detector } from '../detector.js';
import type { Region } from '../method.js';
import { distinctNeighbours } from '../neighbours.js';
import { fitted } from './pictures.js';
import type { Shots } from './prompts.js';

/** The nearest patches and the nearest patched images, none twice. There may be fewer than are wanted. */
export async function retrieveShots(
  detector: Detector,
  regions: readonly Region[],
  wanted: { readonly patches: number; readonly images: number },
): Promise<Shots> {
  const patches = distinctNeighbours(regions).map(({ patch }) => patch);
  const [bare, patched] = await Promise.all([
    Promise.all(patches.slice(0, wanted.patches).map((patch) => detector.patchPicture(patch).then(fitted))),
    Promise.all(
      patchedImages(detector, regions, patches)
        .slice(0, wanted.images)
        .map(([patch, example]) => detector.examplePicture(patch, example).then(fitted)),
    ),
  ]);
  return { patches: bare, images: patched };
}

/** Those that the nearest entries came from. After them, the nearest patches take turns to give their other images. */
function patchedImages(detector: Detector, regions: readonly Region[], patches: readonly number[]): [number, number][] {
  const stored = (patch: number): number => at(detector.patches, patch).examples;
  const matched = distinctNeighbours(regions, ({ patch, example = 0 }) => `${patch} ${example}`).map(
    ({ patch, example = 0 }): [number, number] => [patch, example],
  );
  const others = range(Math.max(0, ...patches.map(stored))).flatMap((example) =>
    patches.map((patch): [number, number] => [patch, example]),
  );
  const existing = [...matched, ...others].filter(([patch, example]) => example < stored(patch));
  return [...new Map(existing.map((pair) => [pair.join(), pair])).values()];
}
