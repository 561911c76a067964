/** Lowers a model and its gradient for ONNX Runtime's CUDA provider: standard operators, on a batch. */
import { at, product } from '../../base/arrays.js';
import type { GpuPrecision } from '../../native/gpu/session.js';
import { expandComposites } from '../composites.js';
import { differentiate } from '../differentiate.js';
import { derived, type Graph, input, inputsOf, reapply, type Value } from '../graph.js';
import { abs, cast, mul, reduceSum, reshape } from '../ops.js';
import { inBatches } from './batch.js';
import { GPU_EXPANSIONS } from './expansions.js';
import { inHalf, isFloat } from './half.js';
import { once, remap } from './remap.js';

/** Every input and output has a first axis for the batch. All but the tape are float32. */
export interface Lowered {
  /** The pixels, to the output followed by the tape. */
  readonly forward: Graph;
  /** The seed, a factor and the tape, to the factor times the gradient, and the sum of its magnitudes. */
  readonly backward: Graph;
}

/** Whatever is computed from stored weights alone, their cast included, is computed once and not at each run. */
function withDerivedWeights(graph: Graph): Graph {
  const readsStored: (value: Value) => boolean = once(
    ({ stored, node }) => stored !== undefined || (node !== undefined && inputsOf(node).some(readsStored)),
  );
  const fixed = once((value) => (value.node && isFloat(value) && readsStored(value) ? derived(value) : value));
  const outputs = remap(graph, graph.inputs, (node, operands) =>
    reapply(
      node,
      operands.map(({ value, varies }) => (varies ? value : fixed(value))),
    ),
  );
  return { inputs: graph.inputs, outputs };
}

/** For a graph with one input and one output. */
export function lowerForGpu(graph: Graph, precision: GpuPrecision): Lowered {
  const graphs = differentiate(graph);
  /** The outputs of one of the two, from a float32 input and the tape. */
  const outputsOf = (whole: Graph, first: Value, tape: readonly Value[]): Value[] => {
    const expanded = expandComposites(whole, GPU_EXPANSIONS);
    const outputs =
      precision === 'float16'
        ? inHalf(expanded, [cast(first, 'float16'), ...tape])
        : remap(expanded, [first, ...tape], (node, operands) =>
            reapply(
              node,
              operands.map(({ value }) => value),
            ),
          );
    return outputs.with(0, cast(at(outputs, 0), 'float32'));
  };

  const pixels = input(at(graph.inputs, 0).shape);
  const forward = { inputs: [pixels], outputs: outputsOf(graphs.forward, pixels, []) };
  const [seed, factor] = [input(at(graph.outputs, 0).shape), input([])];
  const tape = forward.outputs.slice(1).map(({ shape, type }) => input(shape, type));
  const gradient = mul(at(outputsOf(graphs.backward, seed, tape), 0), factor);
  const size = reduceSum(abs(reshape(gradient, [product(gradient.shape)])), [0]);
  const backward = { inputs: [seed, factor, ...tape], outputs: [gradient, size] };
  return { forward: inBatches(withDerivedWeights(forward)), backward: inBatches(withDerivedWeights(backward)) };
}
