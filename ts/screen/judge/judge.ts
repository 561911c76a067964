/** The second half of Algorithm 2: a vision-language model sees the retrieved examples and the image, and decides. */
import { at } from '../../base/arrays.js';
import { EnvironmentError } from '../../base/errors.js';
import type { TaskOptions } from '../../base/task.js';
import type { RawImage } from '../../image/picture.js';
import { toRawImage } from '../../image/pixels.js';
import type { Reply, VisionLanguageModel } from '../../models/vlm/model.js';
import { openVisionLanguageModel } from '../../models/vlm/open.js';
import { type Box, crop } from '../../native/patches.js';
import type { Tensor } from '../../native/tensor.js';
import type { Detector } from '../detector.js';
import type { Finding, Region } from '../method.js';
import { suspects } from '../neighbours.js';
import type { Answer, Judgement } from '../verdict.js';
import { readAnswer } from './answer.js';
import { chooseJudge, type JudgeOptions, type Questioning } from './options.js';
import { fitted } from './pictures.js';
import { divideShots, promptParts } from './prompts.js';
import { retrieveShots } from './shots.js';

export type { JudgeOptions } from './options.js';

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
