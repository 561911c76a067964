import { product, range } from '../dist/base/arrays.js';
import { Scope } from '../dist/base/scope.js';
import { planFor } from '../dist/models/preprocessor.js';
import { preprocess, preprocessAdjoint, signStep } from '../dist/native/pixels.js';
import { Tensor } from '../dist/native/tensor.js';
import { percent, type Section } from './context.js';
import { race, timed } from './race.js';

const SQUARE = { height: 224, width: 224 };
const SIGLIP = {
  resize: SQUARE,
  crop: SQUARE,
  filter: 3,
  rescale: 1 / 255,
  mean: [0.5, 0.5, 0.5],
  deviation: [0.5, 0.5, 0.5],
};

const SIZES = [
  { label: '640×427', height: 427, width: 640, count: 8, repeats: 20 },
  { label: '12 megapixels', height: 3000, width: 4000, count: 2, repeats: 2 },
];

function filled<T extends Uint8Array | Float32Array>(values: T, value: (index: number) => number): T {
  for (let index = 0; index < values.length; index++) values[index] = value(index);
  return values;
}

export const pixels: Section = async (context) => {
  for (const { label, ...size } of SIZES) {
    using scope = new Scope();
    const shape = [size.height, size.width, 3];
    const length = product(shape);
    const levels = filled(new Uint8Array(length), (index) => Math.imul(index, 0x9e3779b1) >>> 24);
    const slopes = filled(new Float32Array(length), (index) => Math.imul(index, 0x85ebca6b));
    const make = async (values: Uint8Array | Float32Array): Promise<Tensor> =>
      scope.own(await Tensor.of(values, shape));
    const steps = await Promise.all(
      range(size.count).map(async () => ({
        original: await make(levels),
        current: await make(levels),
        gradient: await make(slopes),
        step: 1,
        epsilon: 8,
      })),
    );
    const plan = planFor(SIGLIP, shape);
    const resize = async (): Promise<void> => {
      using results = new Scope();
      const small = results.ownAll(await preprocess(steps.map(({ current }) => ({ tensor: current, plan }))));
      results.ownAll(await preprocessAdjoint(small.map((tensor) => ({ tensor, plan }))));
    };

    // `bytes` is what one level must move at the least: three bytes and a float for a step, one and a float to resize.
    const kernels = [
      { name: 'sign step with clip', peer: 'sign_step', bytes: 7, run: () => signStep(steps) },
      { name: 'resize with adjoint', peer: 'resize', bytes: 5, run: resize },
    ];
    for (const { name, peer, bytes, run } of kernels) {
      await race(context, {
        name: `${name}, ${label}`,
        items: size.count,
        unit: 'images',
        ours: { ragproof: timed(run, size.repeats) },
        peers: { PyTorch: await context.peer?.prepare(`pixels.${peer}`, size) },
        remark: ({ median }) => `${percent((bytes * length) / median / context.peaks.bytesRead)} of memory bandwidth`,
      });
    }
  }
};
