/** timm's EfficientNet. B0 to B8 differ only in their weights' shapes and number. */
import { at } from '../../base/arrays.js';
import { activate } from '../../graph/composites.js';
import type { Value } from '../../graph/graph.js';
import { channelsLast } from '../../graph/maps.js';
import { add, mul, sameShape, sigmoid } from '../../graph/ops.js';
import type { Checkpoint } from '../checkpoint.js';
import type { ClassifierFamily, Network } from './family.js';
import { averaged, linear, normedConvolution, numbered } from './layers.js';

/** Of each stage's first block. */
const STRIDES = [1, 2, 2, 2, 1, 2, 1];

const silu = (x: Value): Value => activate(x, 'silu');

function efficientNet(weights: Checkpoint): Network {
  /** Squeeze and excitation: each channel is scaled by a gate that has seen the whole image. */
  function excited(name: string, x: Value): Value {
    const squeezed = silu(linear(weights, `${name}.conv_reduce`, averaged(x), 4));
    const gates = linear(weights, `${name}.conv_expand`, squeezed, 4);
    if (at(gates.shape, -1) !== at(x.shape, -1)) throw weights.misfit(`${name}.conv_expand.weight`);
    return mul(x, sigmoid(gates));
  }

  function invertedBlock(name: string, x: Value, stride: number): Value {
    const unit = (kind: string, norm: number, y: Value, step = 1): Value =>
      normedConvolution(weights, [`${name}.conv_${kind}`, `${name}.bn${norm}`], y, step);
    // The first stage's blocks do not widen their input first.
    const widens = weights.has(`${name}.conv_pwl.weight`);
    const filtered = widens ? unit('dw', 2, silu(unit('pw', 1, x)), stride) : unit('dw', 1, x, stride);
    const gated = excited(`${name}.se`, silu(filtered));
    const branch = widens ? unit('pwl', 3, gated) : unit('pw', 2, gated);
    return stride === 1 && sameShape(branch.shape, x.shape) ? add(branch, x) : branch;
  }

  return {
    logits(pixels) {
      let x = silu(normedConvolution(weights, ['conv_stem', 'bn1'], channelsLast(pixels), 2));
      for (const [stage, stride] of STRIDES.entries()) {
        for (const block of numbered(weights, (index) => `blocks.${stage}.${index}.conv_dw.weight`)) {
          x = invertedBlock(`blocks.${stage}.${block}`, x, block === 0 ? stride : 1);
        }
      }
      return linear(weights, 'classifier', averaged(silu(normedConvolution(weights, ['conv_head', 'bn2'], x))));
    },
  };
}

export const EFFICIENTNET: ClassifierFamily = {
  shortNames: { 'efficientnet-b0': 'timm/efficientnet_b0.ra_in1k' },
  timm: { titles: ['EfficientNet'], architectures: /^efficientnet_b\d$/, pooling: 'avg', network: efficientNet },
};
