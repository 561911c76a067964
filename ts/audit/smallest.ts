import type { Trial } from './records.js';

/** A probe that has not worked after this many steps is given up, so the figure is an upper bound. */
export const PROBE_STEPS = 10;

function nextProbe(fails: number, holds: number): number {
  return Math.min(Math.max(1, 2 * fails), Math.floor((fails + holds) / 2));
}

/** The most probes that `smallestThatWorks` can make. */
export function mostProbes(holds: number, fails = 0): number {
  if (holds - fails <= 1) return 0;
  const probe = nextProbe(fails, holds);
  return 1 + Math.max(mostProbes(probe, fails), mostProbes(holds, probe));
}

/**
 * The smallest ε that `works`, given that `known` does. Most queries fall at 1 or 2, so the search doubles from 1 and
 * then bisects.
 */
export async function smallestThatWorks(known: number, works: (epsilon: number) => Promise<boolean>): Promise<number> {
  let [fails, holds] = [0, known];
  while (holds - fails > 1) {
    const probe = nextProbe(fails, holds);
    if (await works(probe)) holds = probe;
    else fails = probe;
  }
  return holds;
}

/** One try in the search for the smallest ε. */
export function probeOf({ attack, steps }: Trial, epsilon: number): Trial {
  return { attack: `${attack}-smallest`, epsilon, steps: Math.min(steps, PROBE_STEPS) };
}
