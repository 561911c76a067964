/** ONNX's convolutions, pools and resizing. */
import { at, range } from '../../base/arrays.js';
import { literal, type Shape, type Value } from '../graph.js';
import * as ops from '../ops.js';
import { conv, convTranspose, maxPool, travel, type Window } from '../ops.js';
import { mean } from './arithmetic.js';
import { axisOf, type Call, type Converters, unsupported } from './call.js';
import { perChannel } from './layers.js';
import { filled, mixed, table } from './layout.js';
import { asPatches } from './patterns.js';
import { picked } from './views.js';

function readWindow(call: Call, kernel: Shape = call.list('kernel_shape') ?? []): Window {
  const [sides, mode] = [call.x.shape.slice(2), call.text('auto_pad', 'NOTSET')];
  const ones = sides.map(() => 1);
  const pads = call.list('pads') ?? [...sides, ...sides].map(() => 0);
  const window = {
    kernel_shape: kernel,
    strides: call.list('strides') ?? ones,
    dilations: call.list('dilations') ?? ones,
    pads,
  };
  if (!mode.startsWith('SAME')) return window;
  if (call.node.op === 'ConvTranspose') throw unsupported('auto_pad', mode);
  const totals = travel(sides, window).map((distance, axis) => {
    const stride = at(window.strides, axis);
    return Math.max((Math.ceil(at(sides, axis) / stride) - 1) * stride - distance, 0);
  });
  const [less, more] = [totals.map((total) => Math.floor(total / 2)), totals.map((total) => Math.ceil(total / 2))];
  return { ...window, pads: mode === 'SAME_UPPER' ? [...less, ...more] : [...more, ...less] };
}

/** `ceil_mode` keeps a last window that hangs over the end, if it starts inside. More padding does the same. */
function overhanging(call: Call, window: Window): Window {
  if (!call.number('ceil_mode', 0)) return window;
  const sides = call.x.shape.slice(2);
  const ends = travel(sides, window).map((distance, axis) => {
    const stride = at(window.strides, axis);
    const start = Math.ceil(distance / stride) * stride;
    return (
      at(window.pads, sides.length + axis) + (start < at(sides, axis) + at(window.pads, axis) ? start - distance : 0)
    );
  });
  return { ...window, pads: [...window.pads.slice(0, sides.length), ...ends] };
}

/** Each window's sum, by a convolution, over how many of its places count. */
function averagePool(call: Call): Value {
  const [{ x }, given] = [call, readWindow(call)];
  const [window, sides] = [overhanging(call, given), x.shape.slice(2)];
  const sums = conv(x, filled([call.side(1), 1, ...window.kernel_shape], 1), window, call.side(1));
  const counts = sides.map((side, axis) => {
    const [before, places] = [at(given.pads, axis), at(sums.shape, axis + 2)];
    const [low, high] = call.number('count_include_pad', 0)
      ? [-before, side + at(given.pads, axis + sides.length)]
      : [0, side];
    const covered = (place: number): number[] =>
      range(at(window.kernel_shape, axis)).map(
        (tap) => place * at(window.strides, axis) + tap * at(window.dilations, axis) - before,
      );
    return literal(
      range(places).map((place) => covered(place).filter((each) => each >= low && each < high).length),
      sides.map(() => 1).with(axis, places),
    );
  });
  return ops.div(
    sums,
    counts.reduce((a, b) => ops.mul(a, b)),
  );
}

/** Where a place among `to` lies among `from`. */
const COORDINATES: Readonly<Record<string, (place: number, ratio: number, from: number, to: number) => number>> = {
  half_pixel: (place, ratio) => (place + 0.5) / ratio - 0.5,
  pytorch_half_pixel: (place, ratio, _, to) => (to > 1 ? (place + 0.5) / ratio - 0.5 : 0),
  align_corners: (place, _, from, to) => (to > 1 ? (place * (from - 1)) / (to - 1) : 0),
  asymmetric: (place, ratio) => place / ratio,
};
const NEAREST: Readonly<Record<string, (place: number) => number>> = {
  round_prefer_floor: (place) => Math.ceil(place - 0.5),
  round_prefer_ceil: Math.round,
  floor: Math.floor,
  ceil: Math.ceil,
};
/** A filter's weight at a distance. Both are 0 from 2 on. */
const FILTERS: Readonly<Record<string, (distance: number, a: number) => number>> = {
  linear: (distance) => Math.max(1 - distance, 0),
  cubic: (d, a) => (d < 1 ? ((a + 2) * d - a - 3) * d * d + 1 : d < 2 ? (((d - 5) * d + 8) * d - 4) * a : 0),
};

function chosen<T>(call: Call, name: string, fallback: string, choices: Readonly<Record<string, T>>): T {
  const choice = choices[call.text(name, fallback)];
  if (!choice) throw unsupported(name, call.text(name, fallback));
  return choice;
}

function resizeAxis(call: Call, x: Value, axis: number, to: number, ratio: number): Value {
  const from = at(x.shape, axis);
  const coordinate = chosen(call, 'coordinate_transformation_mode', 'half_pixel', COORDINATES);
  const centres = range(to).map((place) => coordinate(place, ratio, from, to));
  const inside = (place: number): number => Math.max(0, Math.min(from - 1, place));
  if (call.text('mode', 'nearest') === 'nearest') {
    const nearest = chosen(call, 'nearest_mode', 'round_prefer_floor', NEAREST);
    return picked(
      x,
      axis,
      centres.map((centre) => inside(nearest(centre))),
    );
  }
  const filter = chosen(call, 'mode', 'linear', FILTERS);
  const reach = call.number('antialias', 0) ? Math.max(1 / ratio, 1) : 1;
  const columns = centres.map((centre) => {
    const column = new Array<number>(from).fill(0);
    for (let place = Math.floor(centre - 2 * reach); place <= centre + 2 * reach; place++) {
      if (place !== inside(place) && call.number('exclude_outside', 0)) continue;
      column[inside(place)] =
        at(column, inside(place)) + filter(Math.abs(place - centre) / reach, call.number('cubic_coeff_a', -0.75));
    }
    const total = column.reduce((a, b) => a + b);
    return column.map((weight) => weight / total);
  });
  return mixed(
    x,
    axis,
    table(from, to, (source, place) => at(at(columns, place), source)),
  );
}

function resize(call: Call): Value {
  const policy = call.text('keep_aspect_ratio_policy', 'stretch');
  if (policy !== 'stretch') throw unsupported('keep_aspect_ratio_policy', policy);
  const [rank, sizes] = [call.x.shape.length, call.known(3)];
  const axes = (call.list('axes') ?? range(rank)).map((axis) => axisOf(axis, rank));
  return axes.reduce((x, axis, index) => {
    const ratio = sizes?.length ? at(sizes, index) / call.side(axis) : at(call.required(2), index);
    const to = sizes?.[index] ?? Math.floor(Math.fround(call.side(axis) * ratio));
    return ratio === 1 ? x : resizeAxis(call, x, axis, to, ratio);
  }, call.x);
}

const spatialAxes = (x: Value): number[] => range(x.shape.length).slice(2);

export const SPATIAL: Converters = {
  Conv(call) {
    const [{ x }, kernel, bias, group] = [call, call.input(1), call.inputs[2], call.number('group', 1)];
    const window = readWindow(call, kernel.shape.slice(2));
    return asPatches(x, kernel, window, bias) ?? conv(x, kernel, window, group, bias);
  },
  ConvTranspose(call) {
    const [{ x }, kernel, bias] = [call, call.input(1), call.inputs[2]];
    if (call.list('output_shape')) throw unsupported('output_shape', `[${call.list('output_shape')}]`);
    const window = readWindow(call, kernel.shape.slice(2));
    const sides = travel(
      x.shape.slice(2).map(() => 0),
      window,
    ).map(
      (shortfall, axis) =>
        (call.side(axis + 2) - 1) * at(window.strides, axis) - shortfall + (call.list('output_padding')?.[axis] ?? 0),
    );
    const spread = convTranspose(x, kernel, window, call.number('group', 1), sides);
    return bias ? ops.add(spread, perChannel(bias, spread)) : spread;
  },
  MaxPool: (call) => maxPool(call.x, overhanging(call, readWindow(call))),
  AveragePool: averagePool,
  GlobalAveragePool: ({ x }) => mean(x, spatialAxes(x)),
  GlobalMaxPool: ({ x }) => ops.reduceMax(x, spatialAxes(x)),
  Resize: resize,
};
