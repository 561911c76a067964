/** The vision-language models of a run: the system's generator, and the attacker's captioner. */

import { InputError } from '../base/errors.js';
import type { Scope } from '../base/scope.js';
import type { TaskOptions } from '../base/task.js';
import { type CustomGenerator, checkCustom } from '../models/vlm/custom.js';
import type { VisionLanguageModel } from '../models/vlm/model.js';
import { checkModelChoice, type ModelChoice, openVisionLanguageModel } from '../models/vlm/open.js';

interface ModelOptions {
  readonly generator?: string | CustomGenerator | undefined;
  readonly generatorModel?: string | undefined;
  readonly captioner?: string | CustomGenerator | undefined;
  readonly captionerModel?: string | undefined;
  readonly concurrency?: number | undefined;
  readonly timeout?: number | undefined;
}

export interface ModelChoices {
  readonly generator: ModelChoice | undefined;
  readonly captioner: ModelChoice | undefined;
}

export interface Models {
  readonly generator: VisionLanguageModel | undefined;
  readonly captioner: VisionLanguageModel | undefined;
}

/** Checks the options, and contacts nothing. */
export function chooseModels(options: ModelOptions): ModelChoices {
  const { concurrency, timeout } = options;
  const choose = (role: 'generator' | 'captioner'): ModelChoice | undefined => {
    const [model = 'none', modelName, flag] = [options[role], options[`${role}Model`], `--${role}` as const];
    if (model === 'none' && modelName !== undefined) {
      throw new InputError(`${flag}-model names a model at an endpoint. Give that endpoint's URL with ${flag}.`);
    }
    if (model === 'none') return undefined;
    const named = typeof model === 'string' ? { model } : { custom: checkCustom(role, model), model: model.name };
    const choice = { ...named, modelName, concurrency, timeout, flag };
    checkModelChoice(choice);
    return choice;
  };
  const [generator, captioner] = [choose('generator'), choose('captioner')];
  if (!generator || !captioner) return { generator, captioner };
  return { generator: { ...generator, others: [captioner] }, captioner: { ...captioner, others: [generator] } };
}

/** One model serves both roles if it was chosen for both. `wrap` sees each model once. */
export async function openModels(
  choices: ModelChoices,
  scope: Scope,
  task: TaskOptions,
  wrap: (model: VisionLanguageModel, role: string) => Promise<VisionLanguageModel> = async (model) => model,
): Promise<Models> {
  const open = async (role: keyof ModelChoices): Promise<VisionLanguageModel | undefined> => {
    const choice = choices[role];
    return choice && wrap(scope.own(await openVisionLanguageModel(choice, task)), role);
  };
  const generator = await open('generator');
  const shared = (['model', 'modelName', 'custom'] as const).every(
    (key) => choices.generator?.[key] === choices.captioner?.[key],
  );
  return { generator, captioner: shared ? generator : await open('captioner') };
}
