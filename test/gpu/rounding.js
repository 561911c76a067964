import { Compiler } from '../../dist/graph/compiler.js';
import { remap } from '../../dist/graph/gpu/remap.js';
import { apply } from '../../dist/graph/graph.js';
import { cast } from '../../dist/graph/ops.js';

const wide = (value) => (value.type === 'float16' ? cast(value, 'float32') : value);

/**
 * ONNX Runtime's CPU provider keeps float32 between float16 operators, so nothing overflows or is lost there. This
 * computes each operator in float32 and then rounds it, as a GPU does.
 */
function roundedAtEachStep(graph) {
  const outputs = remap(graph, graph.inputs, (node, operands) => {
    const made = apply(
      { ...node, inputs: operands.map(({ value }) => wide(value)) },
      node.outputs.map(({ shape }) => shape),
      node.outputs.map((value) => (node.op === 'Cast' ? value : wide(value)).type),
    );
    return made.map((value, index) => (node.outputs[index].type === 'float16' ? cast(value, 'float16') : value));
  });
  return { inputs: graph.inputs, outputs };
}

export class RoundingCompiler extends Compiler {
  compileOn(gpu, graph, precision) {
    return super.compileOn(gpu, roundedAtEachStep(graph), precision);
  }
}
