import { badArgument, InputError } from '../../base/errors.js';
import { oneOf, wholeNumber } from '../../base/options.js';
import { checkModelChoice, type ModelChoice } from '../../models/vlm/open.js';
import { PROMPT_NAMES, PROMPTS, type PromptName } from './prompts.js';

const ASKS = ['candidates', 'region', 'always'] as const;
export type Ask = (typeof ASKS)[number];

const MOST_SHOTS = 6;

export interface JudgeOptions {
  /** The model that decides: `local`, a hub id, a folder or an OpenAI-compatible URL. Default: `none`. */
  readonly vlm?: string | undefined;
  /** The model's name at that URL. */
  readonly vlmModel?: string | undefined;
  /** The most requests in flight to an endpoint. Default: 4. */
  readonly concurrency?: number | undefined;
  /** For one request to an endpoint, in seconds. Default: 300. */
  readonly timeout?: number | undefined;
  /** How many examples it is shown, from 0 to 6. Default: 4, or what the paper gives that prompt. */
  readonly shots?: number | undefined;
  /** Default: `combined`, which shows patches and patched images. */
  readonly prompt?: PromptName | undefined;
  /**
   * `candidates` asks once about an image that has any, `region` once about each, and `always` about every image.
   * Default: `candidates`, or `always` for the `paper` method.
   */
  readonly ask?: Ask | undefined;
  /** The longest reply. Default: 64, or 512 for the `reasoning` prompt. */
  readonly maxTokens?: number | undefined;
}

/** How a model is questioned. */
export interface Questioning {
  readonly prompt: PromptName;
  readonly shots: number;
  /** Undefined leaves it to the detector's method. */
  readonly ask: Ask | undefined;
  readonly maxTokens: number;
}

/** Those that mean nothing without a model, by their flags. */
const NEED_A_MODEL = { vlmModel: '--vlm-model', shots: '--shots', prompt: '--prompt', ask: '--ask' } as const;

/** Checks the options, and contacts nothing. Undefined where there is to be no judge. */
export function chooseJudge(options: JudgeOptions): { model: ModelChoice; questioning: Questioning } | undefined {
  const { vlm = 'none', vlmModel, concurrency, timeout } = options;
  if (vlm === 'none') {
    const stray = Object.entries(NEED_A_MODEL).find(([name]) => options[name as keyof JudgeOptions] !== undefined);
    if (stray)
      throw new InputError(`${stray[1]} is for a vision-language model. Name one with --vlm, or leave it out.`);
    return undefined;
  }
  const model = { model: vlm, modelName: vlmModel, concurrency, timeout, flag: '--vlm' };
  checkModelChoice(model);
  return { model, questioning: questioningOf(options) };
}

export function questioningOf(options: JudgeOptions): Questioning {
  const prompt = oneOf('prompt', options.prompt ?? 'combined', PROMPT_NAMES);
  const usual = PROMPTS[prompt];
  const { shots = usual.shots, ask, maxTokens = usual.maxTokens } = options;
  if (!Number.isInteger(shots) || shots < 0 || shots > MOST_SHOTS) {
    throw badArgument('shots', `a whole number from 0 to ${MOST_SHOTS}`, shots);
  }
  if (shots > 0 && usual.shots === 0) {
    throw new InputError(`--prompt ${prompt} shows no examples. Leave out --shots, or choose another prompt.`);
  }
  return {
    prompt,
    shots,
    ask: ask === undefined ? undefined : oneOf('ask', ask, ASKS),
    maxTokens: wholeNumber('maxTokens', maxTokens, 1),
  };
}
