/** A defence in front of the audited system. */
import { type KnownDefense, learnDefense } from '../attacks/aware/known.js';
import { at } from '../base/arrays.js';
import { Draws } from '../base/draws.js';
import { lazy } from '../base/lazy.js';
import type { Scope } from '../base/scope.js';
import type { Defended, Defense } from '../defenses/defense.js';
import type { Tensor } from '../native/tensor.js';

export interface Admission extends Defended {
  readonly seconds: number;
}

export interface Guard {
  readonly defense: Defense;
  /** What the aware attacker holds. It is prepared when first asked for. */
  known(): Promise<KnownDefense>;
  /**
   * Takes one upload at a time, as a server would, so that its time is one upload's. A query's uploads meet the same
   * draws in every row, which pairs the rows.
   */
  admit(id: string, pixels: Tensor, scope: Scope, role?: 'retriever' | 'generator'): Promise<Admission>;
}

export function guardOf(
  defense: Defense,
  { seed, samples }: { readonly seed: number; readonly samples: number },
  signal: AbortSignal | undefined,
): Guard {
  return {
    defense,
    known: lazy(() => learnDefense(defense, samples)),
    async admit(id, pixels, scope, role = 'retriever') {
      const started = performance.now();
      const defended = at(
        await defense.apply([{ pixels, draws: new Draws(seed, 'score', role, id) }], scope, signal),
        0,
      );
      return { ...defended, seconds: (performance.now() - started) / 1000 };
    },
  };
}
