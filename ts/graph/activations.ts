import type { Value } from './graph.js';
import { add, erf, exp, mul, sigmoid, sub, tanh } from './ops.js';

/** Numbered as in cpp/simd/isa.h. */
export const ACTIVATIONS = { gelu: 1, 'gelu-tanh': 2, 'quick-gelu': 3, silu: 4 } as const;
export type Activation = keyof typeof ACTIVATIONS;

const ROOT_TWO_OVER_PI = Math.sqrt(2 / Math.PI);
const CUBIC = 0.044715;
const QUICK = 1.702;

/** Each activation is `x * gate(x)`. Gives the gate and its slope, in plain operators. */
export function gateOf(activation: number, x: Value): { gate: Value; slope: Value } {
  const square = mul(x, x);
  switch (activation) {
    case ACTIVATIONS.gelu:
      return {
        gate: mul(add(erf(mul(x, Math.SQRT1_2)), 1), 0.5),
        slope: mul(exp(mul(square, -0.5)), ROOT_TWO_OVER_PI / 2),
      };
    case ACTIVATIONS['gelu-tanh']: {
      const t = tanh(mul(mul(x, ROOT_TWO_OVER_PI), add(mul(square, CUBIC), 1)));
      const inner = mul(add(mul(square, 3 * CUBIC), 1), ROOT_TWO_OVER_PI / 2);
      return { gate: mul(add(t, 1), 0.5), slope: mul(sub(1, mul(t, t)), inner) };
    }
    case ACTIVATIONS['quick-gelu']: {
      const gate = sigmoid(mul(x, QUICK));
      return { gate, slope: mul(mul(gate, sub(1, gate)), QUICK) };
    }
    case ACTIVATIONS.silu: {
      const gate = sigmoid(x);
      return { gate, slope: mul(gate, sub(1, gate)) };
    }
    default:
      throw new RangeError(`There is no activation ${activation}.`);
  }
}
