import { at } from '../base/arrays.js';
import { InputError } from '../base/errors.js';
import { type Graph, input, inputsOf, type Node, nodesOf, type Value } from './graph.js';
import { add } from './ops.js';
import { RULES } from './rules.js';

export interface Differentiated {
  /** The graph's inputs, to its outputs followed by the tape. */
  readonly forward: Graph;
  /** A seed for each output followed by the tape, to the gradient at the first input. */
  readonly backward: Graph;
}

function noRule(node: Node): InputError {
  return new InputError(
    `Cannot differentiate the model: its operator ${node.op} has no gradient rule. Use a model built from: ${Object.keys(RULES).join(', ')}.`,
  );
}

/** The given values, and all that is computed from them by way of values that `passes`. */
function downstream(
  nodes: readonly Node[],
  sources: readonly Value[],
  passes: (value: Value) => boolean = () => true,
): Set<Value> {
  const reached = new Set(sources);
  for (const node of nodes) {
    if (!inputsOf(node).some((value) => reached.has(value))) continue;
    for (const output of node.outputs.filter(passes)) reached.add(output);
  }
  return reached;
}

/** Reverse-mode differentiation, with respect to the first input only. */
export function differentiate(graph: Graph): Differentiated {
  const nodes = nodesOf(graph);
  const variable = at(graph.inputs, 0);
  // A comparison or an index is flat almost everywhere, so no gradient passes through it.
  const varying = downstream(nodes, [variable], ({ type }) => type === 'float32');
  const gradients = new Map<Value, Value>();
  const credit = (value: Value, gradient: Value): void => {
    const earlier = gradients.get(value);
    gradients.set(value, earlier ? add(gradient, earlier) : gradient);
  };

  const seeds = graph.outputs.map((output) => input(output.shape));
  for (const [index, output] of graph.outputs.entries()) credit(output, at(seeds, index));
  for (const node of nodes.toReversed()) {
    if (node.outputs.slice(1).some((output) => gradients.has(output))) throw noRule(node);
    const y = at(node.outputs, 0);
    const seed = gradients.get(y);
    if (!seed) continue;
    const inputs = inputsOf(node);
    for (const [index, x] of inputs.entries()) {
      if (!varying.has(x)) continue;
      const gradient = RULES[node.op]?.({ node, seed, y, index, x, inputs });
      if (!gradient) throw noRule(node);
      credit(x, gradient);
    }
  }
  const gradient = gradients.get(variable);
  if (!gradient) throw new InputError('Cannot differentiate the model: its output does not depend on the image.');

  // The tape is what the backward pass reads of the forward pass, and no more. It recomputes constants itself.
  const known = downstream(nodes, graph.inputs);
  const read = nodesOf({ inputs: [...known], outputs: [gradient] }).flatMap(inputsOf);
  const tape = [...new Set(read.filter((value) => known.has(value)))];
  return {
    forward: { inputs: graph.inputs, outputs: [...graph.outputs, ...tape] },
    backward: { inputs: [...seeds, ...tape], outputs: [gradient] },
  };
}
