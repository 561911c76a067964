/** Operators that slide a window over the axes after [batch, channels], each with its shape rule. */
import { at, product } from '../base/arrays.js';
import { apply, listOf, type Node, type Shape, type Value } from './graph.js';
import { reshape, scatterAdd, single } from './ops.js';

/** Named as ONNX names them. `pads` holds every axis's start, and then every axis's end. */
export type Window = Readonly<Record<'kernel_shape' | 'strides' | 'dilations' | 'pads', readonly number[]>>;

export function windowOf(node: Node): Window {
  const list = (name: keyof Window): readonly number[] => listOf(node, name);
  return {
    kernel_shape: list('kernel_shape'),
    strides: list('strides'),
    dilations: list('dilations'),
    pads: list('pads'),
  };
}

/** How far the window can slide along each side, once that is padded. */
export function travel(sides: Shape, { kernel_shape: kernel, dilations, pads }: Window): number[] {
  return sides.map(
    (side, axis) =>
      side + at(pads, axis) + at(pads, axis + sides.length) - at(dilations, axis) * (at(kernel, axis) - 1) - 1,
  );
}

function placesOf(sides: Shape, window: Window): number[] {
  return travel(sides, window).map((distance, axis) => {
    if (distance < 0) throw new RangeError(`A window of [${window.kernel_shape}] does not fit in [${sides}].`);
    return Math.floor(distance / at(window.strides, axis)) + 1;
  });
}

/** `kernel` is [outputs, channels / group, ...window]. */
export function conv(x: Value, kernel: Value, window: Window, group = 1, bias?: Value): Value {
  if (x.shape.length !== kernel.shape.length || at(x.shape, 1) !== group * at(kernel.shape, 1)) {
    throw new RangeError(`Cannot convolve [${x.shape}] with [${kernel.shape}].`);
  }
  const shape = [at(x.shape, 0), at(kernel.shape, 0), ...placesOf(x.shape.slice(2), window)];
  return single('Conv', bias ? [x, kernel, bias] : [x, kernel], shape, { ...window, group });
}

/** The adjoint of `conv` with the same arguments, on an input whose sides were `sides`. */
export function convTranspose(x: Value, kernel: Value, window: Window, group: number, sides: Shape): Value {
  if (at(x.shape, 1) !== at(kernel.shape, 0) || `${placesOf(sides, window)}` !== `${x.shape.slice(2)}`) {
    throw new RangeError(`Cannot spread [${x.shape}] over [${sides}] with [${kernel.shape}].`);
  }
  const unreached = travel(sides, window).map((distance, axis) => distance % at(window.strides, axis));
  const shape = [at(x.shape, 0), group * at(kernel.shape, 1), ...sides];
  return single('ConvTranspose', [x, kernel], shape, { ...window, group, output_padding: unreached });
}

export function maxPool(x: Value, window: Window): Value {
  return single('MaxPool', [x], [...x.shape.slice(0, 2), ...placesOf(x.shape.slice(2), window)], window);
}

/** Finds each window's largest value again, since the tape holds no 64-bit places. */
export function maxPoolGrad(seed: Value, x: Value, { op, attributes }: Node): Value {
  const places = at(apply({ op, inputs: [x], attributes }, [seed.shape, seed.shape], ['float32', 'int64']), 1);
  const flat = [product(seed.shape)];
  return reshape(scatterAdd([product(x.shape)], reshape(places, flat), reshape(seed, flat), 0), x.shape);
}
