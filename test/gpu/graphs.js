/** Every kind of graph that reaches a GPU. */
import { readdirSync } from 'node:fs';
import { input } from '../../dist/graph/graph.js';
import { loadClassifier } from '../../dist/models/classifier.js';
import { loadSurrogate } from '../../dist/models/surrogate.js';
import { CASES, operatorOf, REUSES } from '../graph/rule-cases.js';
import { fixture } from '../helpers/files.js';
import { exportOf } from '../models/exports.js';

export const OPERATORS = [...CASES, ...REUSES].map((each) => ({
  ...each,
  title: `${operatorOf(each)}, ${each.detail}`,
}));

export async function encoderOf(name) {
  const encoder = await loadSurrogate(name);
  return { preprocessing: encoder.preprocessing, graph: encoder.imageGraph() };
}

export async function classifierOf(name, outputsOf = (network) => network.logits) {
  const { side, network, description } = await loadClassifier(name);
  const [pixels, square] = [input([1, 3, side, side]), { height: side, width: side }];
  return {
    preprocessing: { ...description.colours, resize: square, crop: square },
    graph: { inputs: [pixels], outputs: [outputsOf(network)(pixels)] },
  };
}

const encoderGraph = async (folder) => (await encoderOf(folder)).graph;
const classifierGraph = async (name, outputsOf) => (await classifierOf(fixture('models', name), outputsOf)).graph;

const ENCODERS = ['siglip', 'clip', 'clip-gelu', 'dinov2', 'dinov2-swiglu'].map((name) => `tiny-${name}`);
const CLASSIFIERS = ['resnet', 'resnext', 'efficientnet', 'vit', 'vit-timm'].map((name) => `tiny-${name}`);

/** By name, a function that gives the graph. */
export const MODELS = Object.fromEntries([
  ...ENCODERS.map((name) => [name, () => encoderGraph(fixture('models', name))]),
  ...readdirSync(fixture('exports')).map((name) => [name, () => encoderGraph(exportOf(name))]),
  ...CLASSIFIERS.map((name) => [name, () => classifierGraph(name)]),
  ["tiny-vit's attention", () => classifierGraph('tiny-vit', (network) => network.attending.outputs)],
]);
