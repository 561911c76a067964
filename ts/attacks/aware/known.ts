/** A defence as an attacker who knows of it holds it. */
import type { Draws } from '../../base/draws.js';
import type { Awareness, Defense } from '../../defenses/defense.js';
import { chain, type Stage } from '../../graph/stage.js';
import { repeated } from '../patches/expectation.js';

export interface KnownDefense extends Awareness {
  readonly defense: Defense;
  /** The draws that each step averages over. 1 unless the defence is random. */
  readonly samples: number;
}

export async function learnDefense(defense: Defense, samples: number): Promise<KnownDefense> {
  const { through, detector: tripwire } = await defense.awareness();
  return { defense, through, detector: tripwire, samples: defense.random && through ? samples : 1 };
}

/** From images to the embeddings of what the system would see of them, with a row for each draw. */
export function viewsThrough(
  { through, samples }: KnownDefense,
  model: Stage,
  drawsOf: (picture: number, sample: number) => Draws,
): Stage {
  const defended = through?.((item) => drawsOf(Math.floor(item / samples), item % samples));
  return repeated(defended ? chain([defended, model]) : model, samples);
}
