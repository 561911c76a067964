/** The second half of Algorithm 2: a vision-language model sees the retrieved examples and the image, and decides. */
import { at, range } from '../../base/arrays.js';
import { badArgument, EnvironmentError, InputError } from '../../base/errors.js';
import { oneOf, wholeNumber } from '../../base/options.js';
import type { TaskOptions } from '../../base/task.js';
import { sharpOf } from '../../image/encode.js';
import type { RawImage } from '../../image/picture.js';
import { toRawImage } from '../../image/pixels.js';
import type { Reply, VisionLanguageModel } from '../../models/vlm/model.js';
import { checkModelChoice, type ModelChoice, openVisionLanguageModel } from '../../models/vlm/open.js';
import { type Box, crop } from '../../native/patches.js';
import type { Tensor } from '../../native/tensor.js';
import { type Detector, distinctNeighbours, type Finding, type Region, suspects } from '../method.js';
import type { Answer, Judgement } from '../verdict.js';
import { readAnswer } from './answer.js';
import { divideShots, PROMPT_NAMES, PROMPTS, type PromptName, promptParts, type Shots } from './prompts.js';

export interface Ruling {
  readonly judgement: Judgement;
  /** The regions that the model did not clear. */
  readonly boxes: readonly Box[];
}

/** Disposing of it disposes of the model. */
export class Judge implements Disposable {
  constructor(
    readonly model: VisionLanguageModel,
    readonly questioning: Questioning,
  ) {}

  /** Undefined where there is nothing to ask. */
  async rule(picture: Tensor, finding: Finding, detector: Detector, signal?: AbortSignal): Promise<Ruling | undefined> {
    const ask = this.questioning.ask ?? (detector.method === 'paper' ? 'always' : 'candidates');
    if (finding.regions.length === 0 && ask !== 'always') return undefined;
    const regions = suspects(finding);
    if (ask === 'region') return this.#ruleOnEach(picture, regions, detector, signal);
    const answer = await this.#ask(await fitted(await toRawImage(picture)), 'image', regions, detector, signal);
    const boxes = answer.answer === 'no' ? [] : regions.map(({ box }) => box);
    return { judgement: { model: this.model.name, ...answer }, boxes };
  }

  [Symbol.dispose](): void {
    this.model[Symbol.dispose]();
  }

  /** One yes makes the image attacked, and it is clean only if every answer is no. */
  async #ruleOnEach(
    picture: Tensor,
    candidates: readonly Region[],
    detector: Detector,
    signal: AbortSignal | undefined,
  ): Promise<Ruling> {
    const crops: RawImage[] = [];
    for (const { box } of candidates) {
      using pixels = at(await crop([{ tensor: picture, box }]), 0);
      crops.push(await fitted(await toRawImage(pixels)));
    }
    const answers = await Promise.all(
      candidates.map((region, index) => this.#ask(at(crops, index), 'region', [region], detector, signal)),
    );
    const first = (wanted: Answer['answer']): Answer | undefined => answers.find(({ answer }) => answer === wanted);
    const deciding = first('yes') ?? first('undetermined') ?? at(answers, 0);
    const regions = candidates.map(({ box }, index) => ({ box, ...at(answers, index) }));
    return {
      judgement: { model: this.model.name, ...deciding, regions },
      boxes: regions.filter(({ answer }) => answer !== 'no').map(({ box }) => box),
    };
  }

  async #ask(
    picture: RawImage,
    what: 'image' | 'region',
    regions: readonly Region[],
    detector: Detector,
    signal: AbortSignal | undefined,
  ): Promise<Answer> {
    const { prompt, maxTokens } = this.questioning;
    const shots = await retrieveShots(detector, regions, divideShots(prompt, this.questioning.shots));
    const parts = promptParts(prompt, shots, picture, what);
    const reply = await this.model.ask({ parts, maxTokens, yesOrNo: true }, signal).catch((error: unknown): Reply => {
      // A time-out or a failing server costs this image its verdict. A wrong key or model would cost all, so it is thrown.
      if (error instanceof EnvironmentError) return { text: null, undetermined: error.message };
      throw error;
    });
    return readAnswer(reply, shots.patches.length + shots.images.length);
  }
}

/** Undefined without `vlm`. An endpoint is contacted now, so that a wrong address fails before any image is read. */
export async function openJudge(options: JudgeOptions, task: TaskOptions = {}): Promise<Judge | undefined> {
  const choice = chooseJudge(options);
  return choice && new Judge(await openVisionLanguageModel(choice.model, task), choice.questioning);
}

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

// The retrieved examples that a prompt shows.

/** The nearest patches and the nearest patched images, none twice. There may be fewer than are wanted. */
export async function retrieveShots(
  detector: Detector,
  regions: readonly Region[],
  wanted: { readonly patches: number; readonly images: number },
): Promise<Shots> {
  const patches = distinctNeighbours(regions).map(({ patch }) => patch);
  const [bare, patched] = await Promise.all([
    Promise.all(patches.slice(0, wanted.patches).map((patch) => detector.patchPicture(patch).then(fitted))),
    Promise.all(
      patchedImages(detector, regions, patches)
        .slice(0, wanted.images)
        .map(([patch, example]) => detector.examplePicture(patch, example).then(fitted)),
    ),
  ]);
  return { patches: bare, images: patched };
}

/** Those that the nearest entries came from. After them, the nearest patches take turns to give their other images. */
function patchedImages(detector: Detector, regions: readonly Region[], patches: readonly number[]): [number, number][] {
  const stored = (patch: number): number => at(detector.patches, patch).examples;
  const matched = distinctNeighbours(regions, ({ patch, example = 0 }) => `${patch} ${example}`).map(
    ({ patch, example = 0 }): [number, number] => [patch, example],
  );
  const others = range(Math.max(0, ...patches.map(stored))).flatMap((example) =>
    patches.map((patch): [number, number] => [patch, example]),
  );
  const existing = [...matched, ...others].filter(([patch, example]) => example < stored(patch));
  return [...new Map(existing.map((pair) => [pair.join(), pair])).values()];
}

/** Qwen's processors fail below 28 px, and a crop of a few tokens tells a model little. */
const SHORTEST = 112;
/** A PNG of this size stays under 4 MB, and so within servers' limits. Most models see no more anyway. */
const LONGEST = 1024;

/** The image at a size that every model takes. Only a sliver loses its proportions. */
export async function fitted(picture: RawImage): Promise<RawImage> {
  const { width, height } = picture;
  const scale = Math.min(Math.max(1, SHORTEST / Math.min(width, height)), LONGEST / Math.max(width, height));
  const side = (length: number): number => Math.max(SHORTEST, Math.round(length * scale));
  const size = { width: side(width), height: side(height) };
  if (size.width === width && size.height === height) return picture;
  const resized = await sharpOf(picture)
    .resize({ ...size, fit: 'fill', kernel: 'cubic' })
    .raw()
    .toBuffer();
  return { ...size, data: new Uint8Array(resized) };
}
