// Compares the full-size classifiers with what `python scripts/reference/classifiers.py FOLDER` wrote.
import { basename, join } from 'node:path';
import { loadClassifier } from '../../dist/models/classifier.js';
import { compareAttention, compareLogits } from '../../test/models/classifier-reference.js';

const [folder] = process.argv.slice(2);
if (!folder) throw new Error('Name the folder that classifiers.py wrote.');
const random = ['resnext50_32x4d', 'efficientnet_b0'].map((name) => join(folder, name));
for (const model of [...random, 'timm/resnet50.a1_in1k', 'microsoft/resnet-50', 'google/vit-base-patch16-224']) {
  const classifier = await loadClassifier(model);
  const name = basename(model);
  console.log(name, await compareLogits(classifier, join(folder, `${name}.f32`)));
  if (classifier.attention)
    console.log('its attention', await compareAttention(classifier, join(folder, `${name}-attention.f32`)));
  classifier[Symbol.dispose]();
}
