/** Any objective, lowered by an attacker who knows the defence. docs/methods.md gives the method. */
import { at } from '../../base/arrays.js';
import type { Draws } from '../../base/draws.js';
import { Scope } from '../../base/scope.js';
import { chain, type Stage } from '../../graph/stage.js';
import { accumulate } from '../../native/pixels.js';
import { Tensor } from '../../native/tensor.js';
import type { Attacker } from '../attacker.js';
import { descend } from '../descent.js';
import { ensembleView } from '../ensemble.js';
import { normalizeGradient } from '../patches/expectation.js';
import type { PgdItem, PgdOptions } from '../pgd.js';
import { AdaptiveAttack } from './campaign.js';
import { type KnownDefense, viewsThrough } from './known.js';

/** `own`, whose gradient gains the score's, by each campaign's weight. It tells each campaign its score. */
function watched(own: Stage, score: Stage, campaigns: readonly AdaptiveAttack[]): Stage {
  return async (inputs, scope) => {
    const pass = await chain([normalizeGradient, own])(inputs, scope);
    const scored = await score(inputs, scope);
    for (const [item, output] of scored.outputs.entries()) at(campaigns, item).score = at(await output.floats(), 0);
    return {
      outputs: pass.outputs,
      async pullBack(seeds) {
        const gradients = await pass.pullBack(seeds);
        const taut = seeds
          .map(({ item }, place) => ({
            item,
            sum: at(gradients, place),
            weight: at(campaigns, item).balance?.weight ?? 0,
          }))
          .filter(({ weight }) => weight !== 0);
        if (taut.length === 0) return gradients;
        const ones = taut.map(async ({ item }) => ({
          item,
          tensor: scope.own(await Tensor.of(Float32Array.of(1), at(scored.outputs, item).shape)),
        }));
        const terms = await scored.pullBack(await Promise.all(ones));
        await accumulate(
          taut.map(({ sum, weight }, place) => ({ sum, term: at(terms, place), keep: 1 / weight, unit: true })),
        );
        return gradients;
      },
    };
  };
}

/** As `pursue`. */
export async function adaptivePgd(
  pursuits: readonly PgdItem[],
  attacker: Attacker,
  course: PgdOptions,
  known: KnownDefense,
): Promise<(Tensor | undefined)[]> {
  using run = new Scope();
  const { depict } = course;
  const view = await ensembleView(attacker);
  const all = pursuits.map((pursuit) => run.own(new AdaptiveAttack(pursuit, attacker, depict, known)));
  const byLevels = new Map(all.map((campaign) => [campaign.pursuit.iterate.current, campaign]));
  const term: Stage = (inputs, scope) => {
    const batch = inputs.flatMap((levels) => byLevels.get(levels) ?? []);
    const drawsOf = (item: number, sample: number): Draws => at(at(batch, item).draws, sample);
    const model = view((row) => drawsOf(Math.floor(row / known.samples), row % known.samples));
    const own = chain([depict, viewsThrough(known, model, drawsOf)]);
    return (known.detector ? watched(own, chain([depict, known.detector.stage]), batch) : own)(inputs, scope);
  };
  const goals = all.map(({ pursuit, judge }) => ({ iterate: pursuit.iterate, objectives: [judge] }));
  await descend(goals, { ...course, terms: [term] });

  // The loop judges an iterate only before a step, and so not its last.
  const open = all.filter(({ confirmed, pursuit }) => !confirmed && !pursuit.iterate.failure);
  if (open.length > 0 && (known.detector || !at(open, 0).noisy)) {
    using scope = new Scope();
    const { outputs } = await term(
      open.map(({ pursuit }) => pursuit.iterate.current),
      scope,
    );
    for (const [item, campaign] of open.entries()) await campaign.judge(await at(outputs, item).floats());
  }
  return await Promise.all(all.map((campaign) => campaign.best()));
}
