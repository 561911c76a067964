// Puts the real models that some tests use into the Hugging Face cache. Without them, those tests are skipped.
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { root } from './packages.js';

/** @param {string} file */
const built = (file) => import(pathToFileURL(join(root, 'dist', 'models', file)).href);

const { DEFAULT_RETRIEVER, Encoder } = await built('encoder.js');
const { DEFAULT_GENERATOR, loadLocalModel } = await built('vlm/local.js');
const { loadSurrogate } = await built('surrogate.js');
const { loadClassifier } = await built('classifiers/load.js');

await Encoder.load(DEFAULT_RETRIEVER);
await loadLocalModel(DEFAULT_GENERATOR, {});
await loadSurrogate('facebook/dinov2-small');
await loadClassifier('resnet18');
