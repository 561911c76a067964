import { readFileSync } from 'node:fs';
import { lowerForGpu } from '../../dist/graph/gpu/lower.js';
import { inputsOf, nodesOf } from '../../dist/graph/graph.js';
import { fixture } from '../helpers/files.js';

/** The type that picks an operator's kernel. */
const typeOf = (node) => inputsOf(node)[node.op === 'Where' ? 1 : 0].type;

/** Each operator of a graph on a GPU, in both precisions, with its type. */
export function operatorsOnGpu(graph) {
  const graphs = ['float16', 'float32'].flatMap((precision) => Object.values(lowerForGpu(graph, precision)));
  return [...new Set(graphs.flatMap(nodesOf).map((node) => `${node.domain ?? ''}${node.op} ${typeOf(node)}`))];
}

/** `.ci/slow provider` checks this list against the real provider. */
export const PLACED = fixture('cuda-operators.txt');

/** Those of a graph's operators that the provider is not known to have. */
export function unplacedIn(graph) {
  const placed = readFileSync(PLACED, 'utf8').split('\n');
  return operatorsOnGpu(graph).filter((each) => !placed.includes(each));
}
