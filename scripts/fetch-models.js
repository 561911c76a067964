// Puts the real models that some tests use into the Hugging Face cache. Without them, those tests are skipped.
import { loadClassifier } from '../dist/models/classifier.js';
import { DEFAULT_RETRIEVER, Encoder } from '../dist/models/encoder.js';
import { loadSurrogate } from '../dist/models/surrogate.js';
import { DEFAULT_GENERATOR, loadLocalModel } from '../dist/models/vlm/local.js';

await Encoder.load(DEFAULT_RETRIEVER);
await loadLocalModel(DEFAULT_GENERATOR, {});
await loadSurrogate('facebook/dinov2-small');
await loadClassifier('resnet18');
