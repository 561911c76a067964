import { z } from 'zod';
import type { TaskOptions } from '../../base/task.js';
import { Checkpoint } from '../checkpoint.js';
import { type ModelSource, openModelSource } from '../hub/source.js';
import { readModelJson } from '../json.js';
import type { Classifier } from './classifier.js';
import { LoadedClassifier } from './loaded.js';
import { type Description, unsupported } from './network.js';
import { describeTimm } from './timm.js';
import { describeTransformers } from './transformers.js';

export const DEFAULT_CLASSIFIER = 'timm/resnet50.a1_in1k';

/** Short names, and the hub ids that they stand for. */
export const CLASSIFIERS: ReadonlyMap<string, string> = new Map([
  ['resnet18', 'timm/resnet18.a1_in1k'],
  ['resnet50', DEFAULT_CLASSIFIER],
  ['resnext50', 'timm/resnext50_32x4d.a1h_in1k'],
  ['efficientnet-b0', 'timm/efficientnet_b0.ra_in1k'],
  ['vit-b16', 'google/vit-base-patch16-224'],
]);

/** timm's configs have the first, and transformers' the second. One that transformers wraps round timm has both. */
const KIND = z.looseObject({ architecture: z.string().optional(), model_type: z.string().optional() });

async function describe(source: ModelSource, task: TaskOptions): Promise<Description> {
  if (!source.files.includes('config.json')) throw unsupported(source, 'a model with no config.json');
  const config = await readModelJson(source, 'config.json', KIND, task);
  if (config.architecture) return describeTimm(source, config.architecture, config);
  if (config.model_type) return describeTransformers(source, config.model_type, config, task);
  throw unsupported(source, 'a model whose config.json names no architecture');
}

/** Loads a short name, a hub id or a folder. A folder that is called like a short name is reached as `./name`. */
export async function loadClassifier(model: string = DEFAULT_CLASSIFIER, task: TaskOptions = {}): Promise<Classifier> {
  const source = await openModelSource(CLASSIFIERS.get(model) ?? model, task);
  const description = await describe(source, task);
  return new LoadedClassifier(source, description, description.network(await Checkpoint.open(source, task)), task);
}
