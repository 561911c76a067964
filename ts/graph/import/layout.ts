/** ONNX's operators that make, pick and rearrange values. */
import { at, product, range, sum } from '../../base/arrays.js';
import { literal, type Shape, type Value } from '../graph.js';
import { MOST_LITERAL } from '../onnx/tensors.js';
import * as ops from '../ops.js';
import { along } from './arithmetic.js';
import { axisOf, type Call, type Converters, unsupported } from './call.js';
import { numbersOf, stridesOf } from './fold.js';
import { permuted, picked, reshaped, sliced } from './views.js';

const clamp = (value: number, low: number, high: number): number => Math.max(low, Math.min(high, value));

function steps(start: number, end: number, step: number): number[] {
  const count = Math.max(Math.ceil((end - start) / step), 0);
  if (!(count <= MOST_LITERAL)) throw new RangeError(`${count} steps are too many.`);
  return range(count).map((index) => start + index * step);
}

export function table(rows: number, columns: number, entry: (row: number, column: number) => number | boolean): Value {
  return literal(
    range(rows * columns).map((index) => Number(entry(Math.floor(index / columns), index % columns))),
    [rows, columns],
  );
}

/** Multiplies one axis by a matrix. */
export function mixed(x: Value, axis: number, matrix: Value): Value {
  return along(x, axis, (rows) => {
    const flat = reshaped(rows, [product(rows.shape.slice(0, -1)), at(rows.shape, -1)]);
    return reshaped(ops.matMul(flat, matrix), rows.shape.with(-1, at(matrix.shape, 1)));
  });
}

function gathered(x: Value, indices: Value, axis: number): Value {
  const places = numbersOf(indices);
  if (places) return reshaped(picked(x, axis, places), x.shape.toSpliced(axis, 1, ...indices.shape));
  return ops.gather(x, ops.cast(indices, 'int32'), axis);
}

/** Negative places count from the end of their sides. */
const fromStart = (places: Value, sides: Value): Value => ops.add(places, ops.mul(ops.greater(0, places), sides));

function gatherNd(call: Call): Value {
  call.only('batch_dims', 0);
  const [{ x }, indices] = [call, call.input(1)];
  const sides = x.shape.slice(0, at(indices.shape, -1));
  const places = ops.rowSum(ops.mul(fromStart(indices, literal(sides)), literal(stridesOf(sides))));
  return gathered(
    reshaped(x, [product(sides), ...x.shape.slice(sides.length)]),
    reshaped(places, indices.shape.slice(0, -1)),
    0,
  );
}

function gatherElements(call: Call): Value {
  const [{ x }, indices, axis] = [call, call.input(1), call.axis(0)];
  // Places are counted in float32.
  if (product(x.shape) > 2 ** 24) throw new RangeError(`[${x.shape}] is too large to pick from.`);
  const places = stridesOf(x.shape).map((stride, each) => {
    const side = at(indices.shape, each);
    const own = literal(range(side), x.shape.map(() => 1).with(each, side));
    return ops.mul(each === axis ? fromStart(indices, literal([call.side(axis)])) : own, stride);
  });
  return gathered(
    reshaped(x, [product(x.shape)]),
    places.reduce((a, b) => ops.add(a, b)),
    0,
  );
}

function slice(call: Call): Value {
  const [starts, ends] = [call.required(1), call.required(2)];
  return starts.reduce((x, start, index) => {
    const axis = axisOf(call.known(3)?.[index] ?? index, x.shape.length);
    const [side, step] = [at(x.shape, axis), call.known(4)?.[index] ?? 1];
    const counted = (place: number): number => (place < 0 ? place + side : place);
    const [lowest, highest] = step > 0 ? [0, side] : [-1, side - 1];
    return picked(
      x,
      axis,
      steps(clamp(counted(start), 0, highest), clamp(counted(at(ends, index)), lowest, highest), step),
    );
  }, call.x);
}

/** Which of `side` places stands at a place outside them. */
const EDGES: Readonly<Record<string, (place: number, side: number) => number>> = {
  edge: (place, side) => clamp(place, 0, side - 1),
  reflect: (place, side) => side - 1 - Math.abs(side - 1 - Math.abs(place)),
  wrap: (place, side) => ((place % side) + side) % side,
};

function pad(call: Call): Value {
  const [pads, mode, filler = 0] = [call.required(1), call.text('mode', 'constant'), call.known(2)?.[0]];
  const axes = (call.known(3) ?? range(call.x.shape.length)).map((axis) => axisOf(axis, call.x.shape.length));
  const edge = EDGES[mode];
  if (!edge && mode !== 'constant') throw unsupported('mode', mode);
  const padded = (whole: Value): Value =>
    axes.reduce((x, axis, index) => {
      const [before, after, side] = [at(pads, index), at(pads, index + axes.length), at(x.shape, axis)];
      const kept = sliced(x, axis, Math.max(-before, 0), side + Math.min(after, 0));
      const [start, end, length] = [Math.max(before, 0), Math.max(after, 0), at(kept.shape, axis)];
      if (start + end === 0) return kept;
      if (!edge) return ops.pad(kept, axis, start, end);
      const places = steps(-start, length + end, 1).map((place) => edge(place, length));
      return picked(kept, axis, places);
    }, whole);
  return edge || filler === 0 ? padded(call.x) : ops.where(padded(filled(call.x.shape, 1)), padded(call.x), filler);
}

export function filled(shape: Shape, value: number): Value {
  return ops.expand(literal([value], []), shape);
}

export const LAYOUT: Converters = {
  Identity: ({ x }) => x,
  Dropout(call) {
    if (call.known(2)?.[0]) throw new RangeError('It was exported in training mode: call eval() first.');
    return call.x;
  },
  Shape: (call) => literal(call.x.shape.slice(call.number('start', 0), call.number('end', call.x.shape.length))),
  Size: ({ x }) => literal([product(x.shape)], []),
  Range: (call) => literal(steps(at(call.required(0), 0), at(call.required(1), 0), at(call.required(2), 0))),
  ConstantOfShape: (call) =>
    filled(call.required(0), call.node.attributes.get('value')?.tensor?.value?.literal?.[0] ?? 0),

  Reshape(call) {
    const given = call
      .required(1)
      .map((side, axis) => (side === 0 && !call.number('allowzero', 0) ? call.side(axis) : side));
    const rest = product(call.x.shape) / product(given.filter((side) => side !== -1));
    return reshaped(
      call.x,
      given.map((side) => (side === -1 ? Math.floor(rest) : side)),
    );
  },
  Flatten(call) {
    const [{ shape }, axis] = [call.x, call.number('axis', 1)];
    return reshaped(call.x, [product(shape.slice(0, axis)), product(shape.slice(axis))]);
  },
  Squeeze(call) {
    const axes = call.setting('axes', 1)?.map((axis) => axisOf(axis, call.x.shape.length));
    return reshaped(
      call.x,
      call.x.shape.filter((side, axis) => (axes ? !axes.includes(axis) : side !== 1)),
    );
  },
  Unsqueeze(call) {
    const given = call.setting('axes', 1) ?? [];
    const axes = given.map((axis) => axisOf(axis, call.x.shape.length + given.length)).sort((a, b) => a - b);
    return reshaped(
      call.x,
      axes.reduce((shape, axis) => shape.toSpliced(axis, 0, 1), call.x.shape),
    );
  },
  Transpose: (call) => permuted(call.x, call.list('perm') ?? range(call.x.shape.length).reverse()),
  Expand(call) {
    const shape = ops.broadcast(call.x.shape, call.required(1));
    return product(shape) === product(call.x.shape) ? reshaped(call.x, shape) : ops.expand(call.x, shape);
  },
  Tile: (call) =>
    call.required(1).reduce(
      (x, copies, axis) =>
        picked(
          x,
          axis,
          range(copies * call.side(axis)).map((place) => place % call.side(axis)),
        ),
      call.x,
    ),
  DepthToSpace(call) {
    const [[batch = 0, channels = 0, height = 0, width = 0], block] = [call.x.shape, call.number('blocksize', 1)];
    const depth = channels / block ** 2;
    const blocks =
      call.text('mode', 'DCR') === 'DCR'
        ? permuted(reshaped(call.x, [batch, block, block, depth, height, width]), [0, 3, 4, 1, 5, 2])
        : permuted(reshaped(call.x, [batch, depth, block, block, height, width]), [0, 1, 4, 2, 5, 3]);
    return reshaped(blocks, [batch, depth, height * block, width * block]);
  },

  Concat(call) {
    const axis = call.axis(0);
    const parts = call.all().filter(({ shape }) => product(shape) > 0);
    const stray = parts.find(
      ({ shape }) => !ops.sameShape(shape.toSpliced(axis, 1), at(parts, 0).shape.toSpliced(axis, 1)),
    );
    if (stray) throw new RangeError(`Cannot join [${at(parts, 0).shape}] and [${stray.shape}].`);
    return parts.length > 1 ? ops.concat(parts, axis) : (parts[0] ?? call.x);
  },
  Split(call) {
    const [axis, count] = [call.axis(0), call.node.outputs.length];
    const even = Math.ceil(call.side(axis) / count);
    const sizes = call.setting('split', 1) ?? range(count).map((part) => Math.min(even, call.side(axis) - part * even));
    if (sum(sizes) !== call.side(axis)) throw new RangeError(`Cannot split ${call.side(axis)} into [${sizes}].`);
    return sizes.map((size, part) => sliced(call.x, axis, sum(sizes.slice(0, part)), sum(sizes.slice(0, part)) + size));
  },
  Slice: slice,
  Gather: (call) => gathered(call.x, call.input(1), call.axis(0)),
  GatherND: gatherNd,
  GatherElements: gatherElements,
  Pad: pad,
  Trilu(call) {
    const [diagonal = 0, upper] = [call.known(1)?.[0], call.number('upper', 1)];
    const kept = table(call.side(-2), call.side(-1), (row, column) =>
      upper ? column - row >= diagonal : column - row <= diagonal,
    );
    return ops.where(kept, call.x, 0);
  },
  CumSum(call) {
    const axis = axisOf(at(call.required(1), 0), call.x.shape.length);
    const [direction, gap] = [call.number('reverse', 0) ? -1 : 1, call.number('exclusive', 0)];
    return mixed(
      call.x,
      axis,
      table(call.side(axis), call.side(axis), (from, to) => direction * (to - from) >= gap),
    );
  },
};
