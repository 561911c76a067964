/** The second half of Algorithm 2: a vision-language model sees the retrieved examples and the image, and decides. */

import { at, range } from '../../base/arrays.js';
import { EnvironmentError, InputError } from '../../base/errors.js';
import { type Given, type Parsed, parseOptions } from '../../base/schema.js';
import type { TaskOptions } from '../../base/task.js';
import { flagOf } from '../../base/wording.js';
import { sharpOf } from '../../image/encode.js';
import type { RawImage } from '../../image/image.js';
import { toRawImage } from '../../image/pixels.js';
import type { Reply, VisionLanguageModel } from '../../models/vlm/model.js';
import { checkModelChoice, type ModelChoice, openVisionLanguageModel } from '../../models/vlm/open.js';
import { type Box, crop } from '../../native/patches.js';
import type { Tensor } from '../../native/tensor.js';
import { sha256 } from '../../store/checksum.js';
import { type Detector, distinctNeighbours, type Finding, type Region, suspects } from '../method.js';
import { JUDGE_OPTIONS } from '../options.js';
import type { Answer, Judgement } from '../verdict.js';
import { readAnswer } from './answer.js';
import { type JudgeCalibration, type JudgeKey, judgeName, lostPatches, sameJudge, unfitness } from './calibration.js';
import { divideShots, PROMPTS, type PromptName, promptParts, type Shots, wordingOf } from './prompts.js';

interface JudgeResult {
  readonly judgement: Judgement;
  /** The regions that the model did not clear. */
  readonly boxes: readonly Box[];
}

/** Disposing of it disposes of the model. */
export class Judge implements Disposable {
  #noticed = false;

  constructor(
    readonly model: VisionLanguageModel,
    readonly questioning: JudgeSettings,
    private readonly onNotice?: TaskOptions['onNotice'],
  ) {}

  keyFor({ method, distance }: Detector): JudgeKey {
    const { prompt, shots, ask = method === 'paper' ? 'always' : 'candidates' } = this.questioning;
    const wording = wordingOf(prompt, ask === 'region' ? 'region' : 'image');
    return {
      fingerprint: sha256(JSON.stringify([this.model.identity, wording])),
      prompt,
      shots,
      ask,
      method,
      distance,
    };
  }

  /** The one that the database holds for this very judge, unless a threshold was given. */
  calibrationIn(detector: Detector): JudgeCalibration | undefined {
    const key = this.keyFor(detector);
    return this.questioning.threshold === undefined ? detector.judges.find((held) => sameJudge(held, key)) : undefined;
  }

  /** Throws if its calibration showed that it must not decide verdicts. */
  check(detector: Detector): void {
    const calibration = this.calibrationIn(detector);
    if (!calibration) return;
    const { folder, patches } = detector;
    const unfit = unfitness(calibration);
    if (unfit) {
      throw new InputError(`${folder}: ${judgeName(calibration)} cannot judge, since ${unfit} Or leave out --vlm.`);
    }
    const lost = lostPatches(calibration);
    if (lost) this.onNotice?.(`${folder}: ${lost}`);
    if (calibration.patches === patches.length) return;
    this.onNotice?.(
      `${folder}: the judge's threshold was set with ${calibration.patches} of today's ${patches.length} patches. Run "ragproof patches calibrate --vlm" again.`,
    );
  }

  /** Undefined where there is nothing to ask. */
  async rule(
    image: Tensor,
    finding: Finding,
    detector: Detector,
    signal?: AbortSignal,
  ): Promise<JudgeResult | undefined> {
    if (finding.regions.length === 0 && this.keyFor(detector).ask !== 'always') return undefined;
    return this.question(image, finding, detector, signal);
  }

  /** Asks about the candidates, or about the most suspect region if there are none. */
  async question(image: Tensor, finding: Finding, detector: Detector, signal?: AbortSignal): Promise<JudgeResult> {
    const regions = suspects(finding);
    if (this.questioning.ask === 'region') return this.#ruleOnEach(image, regions, detector, signal);
    const answer = await this.#ask(await fitted(await toRawImage(image)), 'image', regions, detector, signal);
    const boxes = answer.answer === 'no' ? [] : regions.map(({ box }) => box);
    return { judgement: { model: this.model.name, ...answer }, boxes };
  }

  [Symbol.dispose](): void {
    this.model[Symbol.dispose]();
  }

  /** One yes makes the image attacked, and it is clean only if every answer is no. */
  async #ruleOnEach(
    image: Tensor,
    candidates: readonly Region[],
    detector: Detector,
    signal: AbortSignal | undefined,
  ): Promise<JudgeResult> {
    const crops: RawImage[] = [];
    for (const { box } of candidates) {
      using pixels = at(await crop([{ tensor: image, box }]), 0);
      crops.push(await fitted(await toRawImage(pixels)));
    }
    const answers = await Promise.all(
      candidates.map((region, index) => this.#ask(at(crops, index), 'region', [region], detector, signal)),
    );
    const likeliest = answers.toSorted((one, other) => (other.probability ?? 0) - (one.probability ?? 0));
    const first = (wanted: Answer['answer']): Answer | undefined => likeliest.find(({ answer }) => answer === wanted);
    const deciding =
      first('yes') ?? first('undetermined') ?? likeliest.find(({ uncalibrated }) => uncalibrated) ?? at(likeliest, 0);
    const regions = candidates.map(({ box }, index) => ({ box, ...at(answers, index) }));
    return {
      judgement: { model: this.model.name, ...deciding, regions },
      boxes: regions.filter(({ answer, uncalibrated }) => answer !== 'no' || uncalibrated).map(({ box }) => box),
    };
  }

  async #ask(
    image: RawImage,
    what: 'image' | 'region',
    regions: readonly Region[],
    detector: Detector,
    signal: AbortSignal | undefined,
  ): Promise<Answer> {
    const { prompt, maxTokens } = this.questioning;
    const shots = await retrieveShots(detector, regions, divideShots(prompt, this.questioning.shots));
    const parts = promptParts(prompt, shots, image, what);
    const reply = await this.model.ask({ parts, maxTokens, yesOrNo: true }, signal).catch((error: unknown): Reply => {
      // A time-out or a failing server costs this image its verdict. A wrong key or model would cost all, so it is thrown.
      if (error instanceof EnvironmentError) return { text: null, undetermined: error.message };
      throw error;
    });
    const answer = readAnswer(reply, shots.patches.length + shots.images.length);
    if (reply.text === null || answer.answer === 'undetermined') return answer;

    const calibration = this.calibrationIn(detector);
    const threshold = this.questioning.threshold ?? calibration?.threshold;
    if (threshold === undefined) return reply.yes === undefined ? answer : this.#uncalibrated(answer, detector);
    const { probability } = answer;
    if (probability !== undefined) return { ...answer, answer: probability >= threshold ? 'yes' : 'no', threshold };
    // The words of a model that needed a threshold of its own are no substitute for it.
    const reason = 'the reply gave no probability to compare with the threshold';
    return calibration ? { ...answer, answer: 'undetermined', reason } : answer;
  }

  /** Only a reply shows whether a model gives probabilities, so this cannot be said when it is opened. */
  #uncalibrated(answer: Answer, detector: Detector): Answer {
    if (!this.#noticed) {
      const others = detector.judges
        .filter((held) => !unfitness(held))
        .map(judgeName)
        .join('; ');
      this.onNotice?.(
        `${judgeName({ model: this.model.name, ...this.keyFor(detector) })} is not calibrated, so its answers are recorded and change no verdict. ` +
          `${others && `The database has a threshold for ${others}. `}Run "ragproof patches calibrate" with this --vlm and those flags, or pass --vlm-threshold.`,
      );
    }
    this.#noticed = true;
    return { ...answer, uncalibrated: true };
  }
}

/** Undefined without `vlm`. An endpoint is contacted now, so that a wrong address fails before any image is read. */
export async function openJudge(options: JudgeOptions, task: TaskOptions = {}): Promise<Judge | undefined> {
  const choice = chooseJudge(parseOptions(JUDGE_OPTIONS, options));
  return choice && new Judge(await openVisionLanguageModel(choice.model, task), choice.questioning, task.onNotice);
}

type JudgeOptions = Given<typeof JUDGE_OPTIONS>;

/** How a model is questioned. */
export interface JudgeSettings {
  readonly prompt: PromptName;
  readonly shots: number;
  /** Undefined leaves it to the detector's method. */
  readonly ask: JudgeOptions['ask'];
  readonly maxTokens: number;
  /** On the probability of yes. Undefined leaves it to the database. */
  readonly threshold: number | undefined;
}

/** The options that mean nothing without a model. */
const NEED_A_MODEL = ['vlmModel', 'vlmThreshold', 'shots', 'prompt', 'ask'] as const;

export interface JudgeChoice {
  readonly model: ModelChoice;
  readonly questioning: JudgeSettings;
}

/** Checks that the options go together, and contacts nothing. Undefined where there is to be no judge. */
export function chooseJudge(options: Parsed<typeof JUDGE_OPTIONS>): JudgeChoice | undefined {
  const { vlm, vlmModel, concurrency, timeout, prompt = 'combined', ask } = options;
  if (vlm === 'none') {
    const stray = NEED_A_MODEL.find((name) => options[name] !== undefined);
    if (!stray) return undefined;
    throw new InputError(`${flagOf(stray)} is for a vision-language model. Name one with --vlm, or leave it out.`);
  }
  const model = { model: vlm, modelName: vlmModel, concurrency, timeout, flag: '--vlm' };
  checkModelChoice(model);
  const usual = PROMPTS[prompt];
  const { shots = usual.shots, maxTokens = usual.maxTokens } = options;
  if (shots > 0 && usual.shots === 0) {
    throw new InputError(`--prompt ${prompt} shows no examples. Leave out --shots, or choose another prompt.`);
  }
  return { model, questioning: { prompt, shots, ask, maxTokens, threshold: options.vlmThreshold } };
}

// The retrieved examples that a prompt shows.

/** The nearest patches and the nearest patched images, none twice. There may be fewer than are wanted. */
async function retrieveShots(
  detector: Detector,
  regions: readonly Region[],
  wanted: { readonly patches: number; readonly images: number },
): Promise<Shots> {
  const patches = distinctNeighbours(regions).map(({ patch }) => patch);
  const [bare, patched] = await Promise.all([
    Promise.all(patches.slice(0, wanted.patches).map((patch) => detector.patchImage(patch).then(fitted))),
    Promise.all(
      patchedImages(detector, regions, patches)
        .slice(0, wanted.images)
        .map(([patch, example]) => detector.exampleImage(patch, example).then(fitted)),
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
async function fitted(image: RawImage): Promise<RawImage> {
  const { width, height } = image;
  const scale = Math.min(Math.max(1, SHORTEST / Math.min(width, height)), LONGEST / Math.max(width, height));
  const side = (length: number): number => Math.max(SHORTEST, Math.round(length * scale));
  const size = { width: side(width), height: side(height) };
  if (size.width === width && size.height === height) return image;
  const resized = await sharpOf(image)
    .resize({ ...size, fit: 'fill', kernel: 'cubic' })
    .raw()
    .toBuffer();
  return { ...size, data: new Uint8Array(resized) };
}
