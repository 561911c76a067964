import { z } from 'zod';
import type { TaskOptions } from '../../base/task.js';
import { Checkpoint } from '../checkpoint.js';
import { openModelSource } from '../hub/source.js';
import { modelError, readModelJson } from '../json.js';
import type { Classifier } from './classifier.js';
import { LoadedClassifier } from './loaded.js';
import { describeTimm } from './timm.js';

export const DEFAULT_CLASSIFIER = 'timm/resnet50.a1_in1k';

/** Short names, and the hub ids that they stand for. */
export const CLASSIFIERS: ReadonlyMap<string, string> = new Map([
  ['resnet18', 'timm/resnet18.a1_in1k'],
  ['resnet50', DEFAULT_CLASSIFIER],
  ['resnext50', 'timm/resnext50_32x4d.a1h_in1k'],
  ['efficientnet-b0', 'timm/efficientnet_b0.ra_in1k'],
  ['vit-b16', 'google/vit-base-patch16-224'],
]);

/** Loads a short name, a hub id or a folder. */
export async function loadClassifier(model: string = DEFAULT_CLASSIFIER, task: TaskOptions = {}): Promise<Classifier> {
  const source = await openModelSource(CLASSIFIERS.get(model) ?? model, task);
  const description = describeTimm(source, await readModelJson(source, 'config.json', z.unknown(), task));
  if (!description) throw modelError(source, "its architecture is not supported. Use one of timm's ResNets.");
  return new LoadedClassifier(source.name, description, description.network(await Checkpoint.open(source, task)));
}
