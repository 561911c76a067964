/** Sound arguments of `run`, for each fused operator and two of ONNX's own. */
import fc from 'fast-check';
import { FUSED_DOMAIN } from '../../../dist/graph/fuse.js';
import { floats, ints } from './recipes.js';

/** Calls `build` with a whole number from each range of [least, most]. */
export const sized = (ranges, build) =>
  fc.tuple(...ranges.map(([min, max]) => fc.integer({ min, max }))).map((numbers) => build(...numbers));

export const [SIDE, FEW, FLAG, PACKING] = [
  [1, 40],
  [1, 4],
  [0, 1],
  [0, 2],
];
const ACTIVATION = [0, 4];
const epsilon = { float: 1e-5 };

const packed = (depth, columns, packing) => ({ make: 'packed', depth, columns, packing });

/** An input that is 0 is left out. `ranks` are the outputs'. */
function run(op, attributes, inputs, ranks, domain = FUSED_DOMAIN) {
  const absent = inputs.flatMap((each, slot) => (each ? [] : [slot]));
  return [{ make: 'session', op, domain, attributes, absent, ranks }, [inputs.filter(Boolean)]];
}

/** `build` gets the attributes, and makers of a map with a row for each place or for each pixel. */
function sliding(ranges, build) {
  return sized([[1, 19], [1, 19], [0, 2], FEW, FLAG, ...ranges], (height, width, pad, stride, relu, ...rest) => {
    const places = (channels) => floats(1, Math.ceil(height / stride), Math.ceil(width / stride), channels);
    const pixels = (channels) => floats(1, height, width, channels);
    const window = { height, width, size: 2 * pad + 1, stride, relu };
    return build({ window, taps: window.size ** 2, places, pixels }, ...rest);
  });
}

const OPERATORS = [
  sized([SIDE, [1, 130], SIDE, [0, 3], ACTIVATION, FLAG, FLAG], (rows, depth, columns, packing, kind, norm, gate) => {
    const [x, gain] = [floats(rows, depth), norm && floats(depth)];
    const inputs = [
      x,
      packed(depth, columns, packing),
      floats(columns),
      floats(rows, columns),
      gain,
      gain,
      gate && x,
      norm && floats(columns),
    ];
    return run('Linear', { activation: kind, epsilon }, inputs, [2]);
  }),
  sized([SIDE, SIDE, FLAG], (rows, width, residual) => {
    const x = floats(rows, width);
    return run('LayerNormGrad', { epsilon }, [x, x, floats(width), residual && x], [2]);
  }),
  sized([FEW, SIDE, FEW, SIDE, FLAG, FLAG, FLAG], (batch, tokens, heads, width, causal, rounded, taped) =>
    run('Attention', { heads, causal, rounded }, [floats(batch, tokens, 3 * heads * width)], taped ? [3, 4] : [3]),
  ),
  sized([FEW, SIDE, FEW, SIDE, FLAG], (batch, tokens, heads, width, rounded) => {
    const [seed, qkv] = [1, 3].map((parts) => floats(batch, tokens, parts * heads * width));
    return run('AttentionGrad', { heads, rounded }, [seed, qkv, floats(batch, heads, tokens, tokens)], [3]);
  }),
  sized([SIDE, SIDE], (rows, width) => run('RmsNorm', { epsilon }, [floats(rows, width), floats(width)], [2])),
  sized([SIDE, SIDE], (rows, width) => run('SwiGlu', {}, [floats(rows, 2 * width)], [2])),
  sized([SIDE, FEW, FEW, FEW], (rows, shared, each, half) => {
    const inputs = [floats(rows, 2 * half * shared * (each + 2)), floats(rows, 2 * half)];
    return run('Rotary', { heads: shared * each }, inputs, [2, 2]);
  }),
  sized([SIDE, FEW, FEW, SIDE, SIDE], (rows, shared, each, width, capacity) => {
    const [entries, cache] = [rows, capacity].map((count) => floats(count, 2 * shared * width));
    const inputs = [floats(rows, shared * each * width), entries, cache, ints(1)];
    return run('CachedAttention', { heads: shared * each }, inputs, [2]);
  }),
  sliding([FEW, SIDE, PACKING, FLAG], ({ window, taps, places, pixels }, channels, columns, packing, adjoint) => {
    const [from, to] = adjoint ? [places, pixels] : [pixels, places];
    const inputs = [from(channels), packed(taps * channels, columns, packing), floats(columns), to(columns)];
    return run('Convolve', { ...window, adjoint }, [...inputs, to(columns)], [4]);
  }),
  sliding([SIDE, FLAG], ({ window, taps, places, pixels }, channels, adjoint) => {
    const inputs = [(adjoint ? places : pixels)(channels), floats(taps, channels), floats(channels)];
    return run('Depthwise', { ...window, adjoint }, inputs, [4]);
  }),
  sliding([FEW], ({ window, taps, places, pixels }, channels) =>
    run('Fold', { ...window, adjoint: 1 }, [places(taps * channels), 0, 0, pixels(channels)], [4]),
  ),
  sliding([SIDE], ({ window, pixels }, channels) => run('Pool', window, [pixels(channels)], [4])),
  sliding([SIDE], ({ window, places, pixels }, channels) =>
    run('PoolGrad', { ...window, adjoint: 1 }, [places(channels), pixels(channels), 0, pixels(channels)], [4]),
  ),
  sized([SIDE, ACTIVATION], (size, activation) => run('Activation', { activation }, [floats(size)], [1])),
  sized([SIDE, ACTIVATION], (size, activation) =>
    run('ActivationGrad', { activation }, [floats(size), floats(size)], [1]),
  ),
  sized([SIDE, SIDE], (rows, width) => run('Add', {}, [floats(rows, width), floats(width)], [2], '')),
  sized([SIDE, SIDE, FEW], (rows, width, count) => run('Gather', {}, [floats(rows, width), ints(count)], [2], '')),
];

export const RUNS = fc.oneof(...OPERATORS);
