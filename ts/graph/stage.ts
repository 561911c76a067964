import { at } from '../base/arrays.js';
import type { Scope } from '../base/scope.js';
import type { Tensor } from '../native/tensor.js';
import type { Compiler, Lowering } from './compiler.js';
import { differentiate } from './differentiate.js';
import type { Graph } from './graph.js';

/** A gradient for the batch's item number `item`. */
export interface ItemGradient {
  readonly item: number;
  readonly tensor: Tensor;
}

/** One stage's work on a batch. */
export interface Pass {
  readonly outputs: readonly Tensor[];
  /** Gradients at some of the outputs, to the gradients at those items' inputs. */
  pullBack(gradients: readonly ItemGradient[]): Promise<Tensor[]>;
}

/** A differentiable step between an image and an objective. Every tensor that it makes belongs to `scope`. */
export type Stage = (inputs: readonly Tensor[], scope: Scope) => Promise<Pass>;

/** One stage after another. */
export function chain(stages: readonly Stage[]): Stage {
  return async (inputs, scope) => {
    const passes: Pass[] = [];
    for (const stage of stages) passes.push(await stage(passes.at(-1)?.outputs ?? inputs, scope));
    return {
      outputs: passes.at(-1)?.outputs ?? inputs,
      async pullBack(gradients) {
        let pulled = gradients.map(({ tensor }) => tensor);
        for (const pass of passes.toReversed()) {
          pulled = await pass.pullBack(gradients.map(({ item }, index) => ({ item, tensor: at(pulled, index) })));
        }
        return pulled;
      },
    };
  };
}

/** A graph with one input and one output, as a stage. */
export async function graphStage(
  compiler: Compiler,
  graph: Graph,
  lowerings: { readonly forward: Lowering; readonly backward: Lowering },
): Promise<Stage> {
  const graphs = differentiate(graph);
  const forward = await compiler.compile(graphs.forward, lowerings.forward);
  const backward = await compiler.compile(graphs.backward, lowerings.backward);
  return async (inputs, scope) => {
    const results = await forward.run(inputs.map((tensor) => [tensor]));
    scope.ownAll(results.flat());
    return {
      outputs: results.map((result) => at(result, 0)),
      async pullBack(gradients) {
        const feeds = gradients.map(({ item, tensor }) => at(results, item).with(0, tensor));
        return scope.ownAll((await backward.run(feeds)).flat());
      },
    };
  };
}
