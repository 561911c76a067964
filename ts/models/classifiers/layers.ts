/** The layers that the convolutional classifiers share. Their sizes are read from the weights. */
import { at } from '../../base/arrays.js';
import type { Value } from '../../graph/graph.js';
import { convolution } from '../../graph/maps.js';
import { add, div, mul, reduceSum, reshape, sqrt, sub } from '../../graph/ops.js';
import { dense } from '../architectures/transformer.js';
import type { Checkpoint } from '../checkpoint.js';

/** PyTorch's default, which no supported architecture changes. */
const NORM_EPSILON = 1e-5;

/** The names of a convolution and of the batch norm after it. */
export type Unit = readonly [convolution: string, norm: string];

/** The norm is folded into the convolution's weights. */
export function normedConvolution(weights: Checkpoint, [name, norm]: Unit, x: Value, stride = 1): Value {
  const shape = weights.shapeOf(`${name}.weight`, 4);
  const [outputs = 0, depth = 0, size = 0, across] = shape;
  const groups = at(x.shape, 3) / depth;
  if (!Number.isInteger(groups) || outputs % groups !== 0 || size % 2 === 0 || across !== size) {
    throw weights.misfit(`${name}.weight`);
  }
  const part = (kind: string): Value => weights.get(`${norm}.${kind}`, [outputs]);
  const scale = div(part('weight'), sqrt(add(part('running_var'), NORM_EPSILON)));
  const kernel = mul(weights.get(`${name}.weight`, shape), reshape(scale, [outputs, 1, 1, 1]));
  return convolution(x, kernel, sub(part('bias'), mul(part('running_mean'), scale)), stride);
}

/** Each channel's mean over the image, as [1, channels]. */
export function averaged(x: Value): Value {
  const [, height = 0, width = 0, channels = 0] = x.shape;
  return div(reshape(reduceSum(x, [1, 2]), [1, channels]), height * width);
}

/** A linear layer with a bias. With a `rank` of 4, it was stored as a 1×1 convolution. */
export function linear(weights: Checkpoint, name: string, x: Value, rank = 2): Value {
  const outputs = at(weights.shapeOf(`${name}.weight`, rank), 0);
  return dense(x, weights.get(`${name}.weight`, [outputs, at(x.shape, -1)]), weights.get(`${name}.bias`, [outputs]));
}

/** 0, 1, 2 and so on, for as long as the weights have the tensor of that number. The first is always taken. */
export function numbered(weights: Checkpoint, tensor: (index: number) => string): number[] {
  const found = [0];
  while (weights.has(tensor(found.length))) found.push(found.length);
  return found;
}
