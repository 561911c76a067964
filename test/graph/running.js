import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { product } from '../../dist/base/arrays.js';
import { Scope } from '../../dist/base/scope.js';
import { Compiler } from '../../dist/graph/compiler.js';
import { input, stored } from '../../dist/graph/graph.js';
import { graphStage } from '../../dist/graph/stage.js';
import { Tensor } from '../../dist/native/tensor.js';
import { scratch } from '../helpers/files.js';
import { randomFloats } from './numbers.js';

const folder = scratch();
let written = 0;

/** A stored weight of random numbers, which depend on the arguments alone. */
export function weight(shape, seed, low, high) {
  const path = join(folder, `${written++}.f32`);
  const count = product(shape);
  writeFileSync(path, randomFloats(count, seed, low, high));
  return stored({ shape, runs: [{ path, offset: 0, count, encoding: 'float32' }] });
}

export function graphOf(shape, build) {
  const x = input(shape);
  return { inputs: [x], outputs: [build(x)] };
}

export async function inScope(body) {
  const scope = new Scope();
  try {
    return await body(scope);
  } finally {
    scope[Symbol.dispose]();
  }
}

const tensorOf = async (scope, values, { shape }) => scope.own(await Tensor.of(values, shape));
const floatsOf = (tensors) => Promise.all(tensors.map((tensor) => tensor.floats()));

/** The graph's first output for each item, which holds one array for each of its inputs. */
export function evaluate(graph, lowering, batch) {
  return inScope(async (scope) => {
    const session = await scope.own(new Compiler()).compile(graph, lowering);
    const feed = (item) => Promise.all(item.map((values, index) => tensorOf(scope, values, graph.inputs[index])));
    const results = await session.run(await Promise.all(batch.map(feed)));
    return floatsOf(results.map((outputs) => scope.ownAll(outputs)[0]));
  });
}

/** For each `{ x, seed }`, the output and the gradient of `seed · output` at `x`. */
export function forwardAndBack(graph, lowering, batch) {
  return throughStage(graph, batch, (compiler) =>
    graphStage(compiler, graph, { forward: lowering, backward: lowering }),
  );
}

/** The same, through the stage that `compile` makes of the graph. */
export function throughStage(graph, batch, compile, compiler = new Compiler()) {
  return inScope(async (scope) => {
    const stage = await compile(scope.own(compiler));
    const pass = await stage(await Promise.all(batch.map(({ x }) => tensorOf(scope, x, graph.inputs[0]))), scope);
    const seeds = await Promise.all(batch.map(({ seed }) => tensorOf(scope, seed, graph.outputs[0])));
    const gradients = await floatsOf(await pass.pullBack(seeds.map((tensor, item) => ({ item, tensor }))));
    return (await floatsOf(pass.outputs)).map((output, item) => ({ output, gradient: gradients[item] }));
  });
}

export function randomItem({ inputs, outputs }, seed, low, high) {
  return {
    x: randomFloats(product(inputs[0].shape), 1000 + seed, low, high),
    seed: randomFloats(product(outputs[0].shape), 2000 + seed),
  };
}
