/**
 * Finds layer norm, the GELUs, attention and the patch convolution in the operators that an exporter wrote them out as.
 * Each function looks back from a node about to be built, and gives nothing unless the result is the same function.
 */
import { at, product, range } from '../../base/arrays.js';
import type { Activation } from '../activations.js';
import { activate, selfAttention } from '../composites.js';
import { inputsOf, type Value } from '../graph.js';
import { MASKED } from '../onnx/tensors.js';
import type { Window } from '../ops.js';
import { add, concat, layerNorm, matMul, sameShape, slice } from '../ops.js';
import { numbersOf } from './fold.js';
import { factored, flipped, operands, permuted, reshaped, rowSummed, scalarOf, scale } from './views.js';

function eitherWay<T>([a, b]: readonly Value[], match: (a: Value, b: Value) => T | undefined): T | undefined {
  return a && b && (match(a, b) ?? match(b, a));
}

/** A float16 export rounds a formula's constants by this much. */
const near = (value: number, wanted: number): boolean => Math.abs(value - wanted) <= 1e-3 * Math.abs(wanted);

const DEGREES = range(4);
const DEEPEST_FORMULA = 8;

/** The coefficients of `value` as a polynomial in `x`, if it is one of the third degree or less. */
function polynomial(value: Value, x: Value, depth = 0): number[] | undefined {
  if (value === x) return [0, 1, 0, 0];
  const constant = scalarOf(value);
  if (constant !== undefined) return [constant, 0, 0, 0];
  if (depth > DEEPEST_FORMULA || !value.node || !['Add', 'Mul'].includes(value.node.op)) return undefined;
  const [a, b] = inputsOf(value.node).map((operand) => polynomial(operand, x, depth + 1));
  if (!a || !b) return undefined;
  if (value.node.op === 'Add') return DEGREES.map((power) => at(a, power) + at(b, power));
  if (a.findLastIndex(Boolean) + b.findLastIndex(Boolean) >= DEGREES.length) return undefined;
  return DEGREES.map((power) => range(power + 1).reduce((total, low) => total + at(a, low) * at(b, power - low), 0));
}

const ROOT = Math.sqrt(2 / Math.PI);
/** Each activation is `x * share * (offset + op(polynomial))`. */
const GATES: readonly { name: Activation; op: string; offset: number; share: number; terms: number[] }[] = [
  { name: 'gelu', op: 'Erf', offset: 1, share: 0.5, terms: [0, Math.SQRT1_2, 0, 0] },
  { name: 'gelu-tanh', op: 'Tanh', offset: 1, share: 0.5, terms: [0, ROOT, 0, ROOT * 0.044715] },
  { name: 'quick-gelu', op: 'Sigmoid', offset: 0, share: 1, terms: [0, 1.702, 0, 0] },
];

/** `a * b`, if that is a multiple of an activation. */
export function asActivation(a: Value, b: Value): Value | undefined {
  const [left, right] = [factored(a), factored(b)];
  return eitherWay([left.rest, right.rest], (x, gate) => {
    const raised = eitherWay(operands(gate, 'Add'), (curve, one) => (scalarOf(one) === 1 ? curve : undefined));
    const found = GATES.find(({ op, offset, terms }) => {
      const [argument] = operands(offset ? raised : gate, op);
      return argument && polynomial(argument, x)?.every((term, power) => near(term, at(terms, power)));
    });
    if (!found || !sameShape(x.shape, gate.shape)) return undefined;
    return scale(activate(x, found.name), (left.factor * right.factor) / found.share);
  });
}

function averaged(value: Value): Value | undefined {
  const { rest, factor } = factored(value);
  const x = rowSummed(rest);
  return x && Math.abs(factor * at(x.shape, -1) - 1) < 1e-6 ? x : undefined;
}

/** `a + b`, if that ends a layer norm. */
export function asLayerNorm(a: Value, b: Value): Value | undefined {
  return eitherWay([a, b], (scaled, shift) =>
    eitherWay(operands(scaled, 'Mul'), (normal, gain) => {
      const [centred, deviation] = operands(normal, 'Div');
      const [x, mean] = operands(centred, 'Sub');
      if (!x || !mean || averaged(mean) !== x) return undefined;
      if (![gain, shift].every((each) => !each.node && sameShape(each.shape, x.shape.slice(-1)))) return undefined;
      return eitherWay(operands(operands(deviation, 'Sqrt')[0], 'Add'), (variance, small) => {
        const [squared, epsilon] = [operands(averaged(variance), 'Mul'), scalarOf(small)];
        const isVariance = squared.length === 2 && squared.every((each) => each === centred);
        return isVariance && epsilon !== undefined && sameShape(normal.shape, x.shape)
          ? layerNorm(x, gain, shift, epsilon)
          : undefined;
      });
    }),
  );
}

interface Scores {
  readonly queries: Value;
  /** Turned, as the product takes them. */
  readonly keys: Value;
  readonly factor: number;
  readonly causal: boolean;
}

function isCausalMask(mask: Value, tokens: number): boolean {
  const hides = (index: number): boolean => index % tokens > Math.floor(index / tokens) % tokens;
  return (
    sameShape(mask.shape.slice(-2), [tokens, tokens]) &&
    (numbersOf(mask)?.every((value, index) => (hides(index) ? value <= MASKED : value === 0)) ?? false)
  );
}

function scoresOf(value: Value): Scores | undefined {
  const { rest, factor } = factored(value);
  const [queries, keys] = operands(rest, 'MatMul');
  if (queries && keys) return { queries, keys, factor, causal: false };
  if (factor !== 1) return undefined;
  const [regrouped] = operands(rest, 'Reshape');
  if (regrouped) return sameShape(regrouped.shape.slice(-2), rest.shape.slice(-2)) ? scoresOf(regrouped) : undefined;
  return eitherWay(operands(rest, 'Add'), (open, mask) => {
    const scores =
      sameShape(open.shape, rest.shape) && isCausalMask(mask, at(rest.shape, -1)) ? scoresOf(open) : undefined;
    return scores && { ...scores, causal: true };
  });
}

/** The scores behind attention weights, if every token has some to attend to: none is masked, or only later ones. */
export function scoresBehind(weights: Value): Scores | undefined {
  const [regrouped] = operands(weights, 'Reshape');
  const [scores] = operands(
    regrouped && sameShape(regrouped.shape.slice(-2), weights.shape.slice(-2)) ? regrouped : weights,
    'Softmax',
  );
  return scores && scoresOf(scores);
}

/** `weights · values`, if that ends a self-attention. */
export function asAttention(weights: Value, values: Value): Value | undefined {
  const scores = scoresBehind(weights);
  if (!scores || values.shape.length < 3) return undefined;
  const [heads = 0, tokens = 0, width = 0] = values.shape.slice(-3);
  const parts = [scores.queries, flipped(scores.keys), values].map(factored);
  const fits = ({ rest }: { rest: Value }): boolean =>
    sameShape(rest.shape.slice(-2), [tokens, width]) && product(rest.shape) === product(values.shape);
  const sameHeads = sameShape(scores.queries.shape.slice(0, -2), scores.keys.shape.slice(0, -2));
  if (!parts.every(fits) || !sameHeads || !sameShape(weights.shape, values.shape.with(-1, tokens))) return undefined;

  const batch = product(values.shape.slice(0, -3));
  const joined = parts.map(({ rest }) =>
    reshaped(permuted(reshaped(rest, [batch, heads, tokens, width]), [0, 2, 1, 3]), [batch, tokens, heads * width]),
  );
  // The kernel divides the scores by the root of the width itself.
  const factor = scores.factor * at(parts, 0).factor * at(parts, 1).factor * Math.sqrt(width);
  const attended = selfAttention(concat(joined.with(0, scale(at(joined, 0), factor)), 2), heads, scores.causal);
  const perHead = permuted(reshaped(attended, [batch, tokens, heads, width]), [0, 2, 1, 3]);
  return scale(reshaped(perHead, values.shape), at(parts, 2).factor);
}

/** A convolution that cuts the input image into patches, as a matrix product. */
export function asPatches(pixels: Value, kernel: Value, window: Window, bias?: Value): Value | undefined {
  const [batch = 0, channels = 0, height = 0, width = 0] = pixels.shape;
  const [outputs = 0, depth = 0, tall = 0, wide = 0] = kernel.shape;
  const tiles =
    sameShape(window.strides, [tall, wide]) &&
    window.pads.every((pad) => pad === 0) &&
    window.dilations.every((step) => step === 1);
  if (pixels.node || !kernel.stored || !tiles || depth !== channels || tall > height || wide > width) return undefined;
  const [rows, columns] = [Math.floor(height / tall), Math.floor(width / wide)];
  const whole = slice(slice(pixels, 2, 0, rows * tall), 3, 0, columns * wide);
  const cut = permuted(reshaped(whole, [batch, channels, rows, tall, columns, wide]), [0, 2, 4, 1, 3, 5]);
  const size = channels * tall * wide;
  const tokens = matMul(reshaped(cut, [batch, rows * columns, size]), flipped(reshaped(kernel, [outputs, size])));
  return reshaped(flipped(bias ? add(tokens, bias) : tokens), [batch, outputs, rows, columns]);
}
