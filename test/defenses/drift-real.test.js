import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { Scope } from '../../dist/base/scope.js';
import { openDefense } from '../../dist/defenses/registry.js';
import { readPixels } from '../../dist/image/pixels.js';
import { throughUnit, unit } from '../../dist/metrics/vectors.js';
import { DEFAULT_RETRIEVER, Encoder } from '../../dist/models/encoder.js';
import { openModelSource } from '../../dist/models/hub/source.js';
import { addNoise, signStep } from '../../dist/native/pixels.js';
import { Tensor } from '../../dist/native/tensor.js';
import { root } from '../helpers/files.js';
import { testWith } from '../helpers/needs.js';

// The real model is used if it is cached, and never downloaded from here.
process.env.HF_HUB_OFFLINE = '1';
const cached = await openModelSource(DEFAULT_RETRIEVER)
  .then((source) => source.path('model.safetensors'))
  .catch(() => undefined);

testWith(cached, DEFAULT_RETRIEVER)('the shipped threshold passes a photo, and rejects it once attacked', async (t) => {
  const [encoder, scope] = [await Encoder.load(DEFAULT_RETRIEVER), new Scope()];
  const folder = join(root, 'demo', 'photos');
  const original = await readPixels(join(folder, readdirSync(folder).sort()[0]));
  const clean = unit((await encoder.embedPixels([original], 'int8'))[0]);
  const [stage, current] = [await encoder.imageStage('int8'), await addNoise(original, 1, 0)];
  for (let step = 0; step < 4; step++) {
    const { outputs, pullBack } = await stage([current], scope);
    const tensor = await Tensor.of(throughUnit(await outputs[0].floats(), clean), outputs[0].shape);
    const [gradient] = await pullBack([{ item: 0, tensor }]);
    await signStep([{ original, current, gradient, step: 2, epsilon: 8 }]);
  }
  const defense = await openDefense('drift', { encoder });
  const results = await defense.apply([{ pixels: original }, { pixels: current }], scope);
  t.deepEqual(
    results.map(({ rejected }) => rejected),
    [false, true],
  );
});
