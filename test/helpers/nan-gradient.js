/** Importing this makes every model's backward pass give NaN, for the rest of the process. */
import { Encoder } from '../../dist/models/encoder.js';
import { Tensor } from '../../dist/native/tensor.js';

const { imageStage } = Encoder.prototype;

Encoder.prototype.imageStage = async function (precision) {
  const stage = await imageStage.call(this, precision);
  return async (inputs, scope) => {
    const pass = await stage(inputs, scope);
    const spoil = async ({ item, tensor }) => ({
      item,
      tensor: scope.own(await Tensor.of((await tensor.floats()).fill(Number.NaN), tensor.shape)),
    });
    return { outputs: pass.outputs, pullBack: async (seeds) => pass.pullBack(await Promise.all(seeds.map(spoil))) };
  };
};
