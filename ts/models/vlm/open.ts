import { badArgument, InputError } from '../../base/errors.js';
import { positive, wholeNumber } from '../../base/options.js';
import type { TaskOptions } from '../../base/task.js';
import { type CustomGenerator, customModel } from './custom.js';
import { looksLikeAddress, parseAddress } from './endpoint/address.js';
import { readCredentials } from './endpoint/credentials.js';
import type { EndpointSettings } from './endpoint/settings.js';
import type { VisionLanguageModel } from './model.js';

export interface ModelChoice {
  /** `local`, a hub id, a folder, or an endpoint's URL. A URL may hold a password, so store the model's `name`. */
  readonly model: string;
  /** The caller's own code, checked. `model` is then its name. */
  readonly custom?: CustomGenerator | undefined;
  /** Which of an endpoint's models. Not needed if it lists only one. */
  readonly modelName?: string | undefined;
  /** How many requests an endpoint gets at once. */
  readonly concurrency?: number | undefined;
  /** How long one request to an endpoint may take, in seconds. */
  readonly timeout?: number | undefined;
  /** What messages call `model`: `--generator`, `--captioner` or `--vlm`. They call `modelName` that plus `-model`. */
  readonly flag: string;
}

export const DEFAULT_CONCURRENCY = 4;
export const DEFAULT_TIMEOUT = 300;

/** Throws what can be known without loading a model or contacting a server. */
export function checkModelChoice(choice: ModelChoice): void {
  endpointSettings(choice);
}

export async function openVisionLanguageModel(
  choice: ModelChoice,
  task: TaskOptions = {},
): Promise<VisionLanguageModel> {
  const settings = endpointSettings(choice);
  const { custom, concurrency = DEFAULT_CONCURRENCY, timeout = DEFAULT_TIMEOUT } = choice;
  if (custom) return customModel(custom, concurrency, timeout);
  if (settings) return (await import('./endpoint/endpoint.js')).openEndpoint(settings, task);
  const { DEFAULT_GENERATOR, loadLocalModel } = await import('./local.js');
  return loadLocalModel(choice.model === 'local' ? DEFAULT_GENERATOR : choice.model, task);
}

/** Undefined for a model that runs in this process. */
function endpointSettings(choice: ModelChoice): EndpointSettings | undefined {
  const { model, modelName, flag, concurrency = DEFAULT_CONCURRENCY, timeout = DEFAULT_TIMEOUT } = choice;
  if (typeof model !== 'string' || model.trim() === '') {
    throw badArgument(flag, 'local, a hub id, a folder or a URL', model);
  }
  if (modelName !== undefined && (typeof modelName !== 'string' || modelName.trim() === '')) {
    throw badArgument(`${flag}-model`, "a model's name", modelName);
  }
  wholeNumber('--concurrency', concurrency, 1);
  positive('--timeout', timeout, 'seconds');
  if (!choice.custom && looksLikeAddress(model)) {
    const address = parseAddress(model, flag);
    const credentials = readCredentials(address);
    return { address, credentials, modelName: modelName?.trim(), concurrency, timeout, flag };
  }
  if (modelName === undefined) return undefined;
  throw new InputError(
    `${flag}-model names a model on a server, but ${flag} is not a URL. Give a URL, or leave it out.`,
  );
}
