/** Keeps a large embedding table on disk. SigLIP 2's takes 786 MB in each precision, and a text reads 64 of its rows. */
import { at } from '../base/arrays.js';
import { type Graph, input, inputsOf, nodesOf, rewrite } from '../graph/graph.js';
import { loadWeights, runWithin } from '../native/session.js';
import type { Tensor } from '../native/tensor.js';

/** In numbers. The tables of CLIP and the first SigLIP are smaller, and are loaded whole. */
const LARGEST_LOADED = 2 ** 26;

export interface TextGraph {
  readonly graph: Graph;
  /** Reads the graph's last input, where it takes its tokens' rows in place of the table. */
  readonly readRows?: (ids: Int32Array) => Promise<Tensor>;
}

/** `graph` takes token ids as its first input. */
export function withTableOnDisk(graph: Graph, largest = LARGEST_LOADED): TextGraph {
  const lookUp = nodesOf(graph).find(
    ({ op, inputs, attributes }) => op === 'Gather' && inputs[1] === graph.inputs[0] && attributes.axis === 0,
  );
  const table = lookUp && at(inputsOf(lookUp), 0).stored;
  const run = table?.runs.length === 1 ? table.runs[0] : undefined;
  // A table that an adapter changes lies in no file.
  if (!lookUp || !run || run.compute || run.count <= largest) return { graph };

  const rows = input(at(lookUp.outputs, 0).shape);
  const { shape } = rows;
  const width = at(shape, -1);
  return {
    graph: rewrite({ ...graph, inputs: [...graph.inputs, rows] }, (node, renew) =>
      node === lookUp ? [renew(rows)] : undefined,
    ),
    readRows: async (ids) =>
      at(await loadWeights([{ shape, runs: Array.from(ids, (id) => runWithin(run, id * width, width)) }]), 0),
  };
}
