// Prints how far a perturbation moves each model's embedding of a folder's photos, beside uniform noise.
// Usage: node scripts/measure-universal.js FILE PHOTOS EPSILON MODEL...
import { Perturbation } from '../dist/attacks/perturbation.js';
import { parseEpsilon } from '../dist/attacks/settings.js';
import { measure } from '../dist/attacks/universal/train.js';
import { listImages } from '../dist/image/list.js';
import { loadSurrogate } from '../dist/models/surrogate.js';

const [file = '', folder = '', levels = '', ...models] = process.argv.slice(2);
const settings = { epsilon: parseEpsilon(levels), seed: 0 };
const [perturbation, photos] = [await Perturbation.read(file), await listImages(folder)];
for (const name of models) {
  const model = await loadSurrogate(name);
  const [effect] = await measure(perturbation, [model], photos, settings, {});
  console.log(JSON.stringify({ model: name, photos: photos.length, ...settings, ...effect }));
  model[Symbol.dispose]();
}
