/**
 * A convolutional network's composites, on feature maps of [1, height, width, channels]. With the channels last, a
 * convolution is a matrix product on rows that lie whole in memory. Windows are square, odd, and padded by half.
 */
import { at } from '../base/arrays.js';
import { type Node, numberOf, type Shape, type Value } from './graph.js';
import { conv, convTranspose, greater, maxPool, maxPoolGrad, mul, single, transpose, type Window } from './ops.js';

export const channelsLast = (x: Value): Value => transpose(x, [0, 2, 3, 1]);
const channelsFirst = (x: Value): Value => transpose(x, [0, 3, 1, 2]);

function slid(x: Value, size: number, stride: number, channels: number): Shape {
  if (x.shape.length !== 4 || x.shape[0] !== 1 || size % 2 === 0) {
    throw new RangeError(`Cannot slide a window of ${size} over [${x.shape}].`);
  }
  return [1, Math.ceil(at(x.shape, 1) / stride), Math.ceil(at(x.shape, 2) / stride), channels];
}

/** `kernel` is [outputs, channels / groups, size, size]. It and the bias must not depend on the graph's inputs. */
export function convolution(x: Value, kernel: Value, bias: Value, stride = 1): Value {
  const [outputs = 0, depth = 0, size = 0, across] = kernel.shape;
  const groups = at(x.shape, 3) / depth;
  if (!Number.isInteger(groups) || outputs % groups !== 0 || across !== size) {
    throw new RangeError(`Cannot convolve [${x.shape}] with [${kernel.shape}].`);
  }
  return single('Convolution', [x, kernel, bias], slid(x, size, stride, outputs), { size, stride, groups });
}

/** Each window's largest value. */
export function pool(x: Value, size: number, stride: number): Value {
  return single('Pool', [x], slid(x, size, stride, at(x.shape, 3)), { size, stride });
}

function windowAt(node: Node): Window {
  const [size, stride] = [numberOf(node, 'size'), numberOf(node, 'stride')];
  const pad = (size - 1) / 2;
  return { kernel_shape: [size, size], strides: [stride, stride], dilations: [1, 1], pads: [pad, pad, pad, pad] };
}

export const MAP_EXPANSIONS: Record<string, (node: Node, ...inputs: Value[]) => Value[]> = {
  Convolution: (node, x, kernel, bias) => [
    channelsLast(conv(channelsFirst(x), kernel, windowAt(node), numberOf(node, 'groups'), bias)),
  ],

  ConvolutionGrad(node, gradient, kernel) {
    const sides = at(node.outputs, 0).shape.slice(1, 3);
    return [
      channelsLast(convTranspose(channelsFirst(gradient), kernel, windowAt(node), numberOf(node, 'groups'), sides)),
    ];
  },

  Pool: (node, x) => [channelsLast(maxPool(channelsFirst(x), windowAt(node)))],

  PoolGrad(node, gradient, x) {
    const turned = channelsFirst(x);
    return [channelsLast(maxPoolGrad(channelsFirst(gradient), turned, maxPool(turned, windowAt(node)).node as Node))];
  },

  ReluGrad: (_, gradient, y) => [mul(gradient, greater(y, 0))],
};
