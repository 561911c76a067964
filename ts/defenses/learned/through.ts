import type { Awareness, Defense } from '../defense.js';

/** Neither a mask nor a sampler has a useful gradient, so the way back takes them for no change. */
export function throughDefense(apply: Defense['apply']): NonNullable<Awareness['through']> {
  return (drawsOf) => async (inputs, scope) => {
    const defended = await apply(
      inputs.map((pixels, item) => ({ pixels, draws: drawsOf(item) })),
      scope,
    );
    return {
      outputs: defended.map(({ pixels }) => pixels),
      pullBack: async (seeds) => seeds.map(({ tensor }) => tensor),
    };
  };
}
