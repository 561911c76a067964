import { badArgument, InputError } from '../../base/errors.js';
import { positive, wholeNumber } from '../../base/options.js';
import type { TaskOptions } from '../../base/task.js';
import { type CustomGenerator, customModel } from './custom.js';
import {
  type EndpointSettings,
  looksLikeAddress,
  type NamedEndpoint,
  parseAddress,
  readCredentials,
} from './endpoint/settings.js';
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
  /** The command's other models, which decide whose key this one may be sent. */
  readonly others?: readonly ModelChoice[] | undefined;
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

function endpointOf({ model, custom, flag }: ModelChoice): NamedEndpoint | undefined {
  return !custom && looksLikeAddress(model) ? { flag, address: parseAddress(model, flag) } : undefined;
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
  const endpoint = endpointOf(choice);
  if (endpoint) {
    const { address } = endpoint;
    const credentials = readCredentials(endpoint, choice.others?.flatMap((other) => endpointOf(other) ?? []) ?? []);
    const name = modelName?.trim() ?? address.deployment;
    // Azure lists the models that could be deployed, and not the deployments that a request must name.
    if (address.azure && name === undefined) {
      throw new InputError(`${address.base}: Azure needs the name of your deployment. Give it with ${flag}-model.`);
    }
    return { address, credentials, modelName: name, concurrency, timeout, flag };
  }
  if (modelName === undefined) return undefined;
  throw new InputError(
    `${flag}-model names a model on a server, but ${flag} is not a URL. Give a URL, or leave it out.`,
  );
}
