/** The screen as defences: retrieval alone under each distance, and then with each way of asking the model. */
import { allOf, at } from '../base/arrays.js';
import type { Tensor } from '../native/tensor.js';
import type { Detector } from '../screen/detector.js';
import { Judge } from '../screen/judge/judge.js';
import type { Questioning } from '../screen/judge/options.js';
import { blanked } from '../screen/mask.js';
import type { Finding } from '../screen/method.js';
import { Screener } from '../screen/screener.js';
import type { Screening } from '../screen/verdict.js';
import { type Defence, type Outcome, timed } from './defence.js';
import type { RememberingModel } from './replies.js';

export interface Retrieval {
  readonly detector: Detector;
  readonly threshold: number;
  readonly thresholdAt1Percent: number | null;
}

async function masked(pixels: Tensor, { boxes }: Outcome): Promise<Tensor | undefined> {
  return boxes.length > 0 ? blanked(pixels, boxes) : undefined;
}

/** The model's probability of "yes", or its bare answer. An image that it was not asked about counts as a no. */
function judgedScore({ verdict, vlm }: Screening): number | null {
  return verdict === 'undetermined' ? null : (vlm?.probability ?? Number(verdict === 'attacked'));
}

export function screenDefences(
  retrievals: readonly Retrieval[],
  questionings: readonly Questioning[],
  model: RememberingModel | undefined,
): Defence[] {
  return retrievals.flatMap(({ detector, threshold, thresholdAt1Percent }, place) => {
    const { method, distance } = detector;
    const name = method === 'paper' ? `${method}, ${distance}` : method;
    const searches = new WeakMap<readonly Tensor[], { result: Finding[]; seconds: number }>();

    async function apply(
      pictures: readonly Tensor[],
      signal: AbortSignal | undefined,
      judge?: Judge,
    ): Promise<Outcome[]> {
      const search = searches.get(pictures) ?? (await timed(() => detector.match(pictures, threshold)));
      searches.set(pictures, search);
      const screener = new Screener(detector, threshold, judge);
      const recalled = model?.recalled;
      const { result, seconds } = await timed(() =>
        allOf(pictures.map((picture, index) => screener.decide(picture, at(search.result, index), signal))),
      );
      // Only the first distance pays for the embeddings.
      const whole = place === 0 && model?.recalled === recalled;
      return result.map((screening) => ({
        verdict: screening.verdict,
        score: judge ? judgedScore(screening) : screening.score,
        boxes: screening.boxes,
        seconds: whole ? (search.seconds + seconds) / pictures.length : null,
        vlm: screening.vlm,
      }));
    }

    const judges = model ? questionings.map((questioning) => new Judge(model, questioning)) : [];
    return [
      { name, settings: { method, distance }, threshold, thresholdAt1Percent, apply, restore: masked },
      ...judges.map((judge): Defence => {
        const { prompt, shots } = judge.questioning;
        return {
          name: `${name}, ${prompt}, ${shots}-shot`,
          settings: { method, distance, vlm: judge.model.name, prompt, shots },
          threshold,
          thresholdAt1Percent: null,
          apply: (pictures, signal) => apply(pictures, signal, judge),
          restore: masked,
        };
      }),
    ];
  });
}
