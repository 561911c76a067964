/** The rows of an evaluation. Each is a defence: the screen in one of its forms, or one that `--defense` names. */
import { allOf, at } from '../base/arrays.js';
import { Draws } from '../base/draws.js';
import { InputError } from '../base/errors.js';
import type { Scope } from '../base/scope.js';
import type { Defended, Defense } from '../defenses/defense.js';
import {
  changesSearch,
  checkDefenses,
  detects,
  filterOptions,
  onlyRejects,
  openDefense,
} from '../defenses/registry.js';
import type { Tensor } from '../native/tensor.js';
import { unfitness } from '../screen/judge/calibration.js';
import { Judge, type JudgeSettings } from '../screen/judge/judge.js';
import type { RememberingModel } from '../screen/judge/replies.js';
import { blanked } from '../screen/mask.js';
import type { Detector, Finding } from '../screen/method.js';
import { photoDigest } from '../screen/placement.js';
import { Screener } from '../screen/screener.js';
import type { Screening } from '../screen/verdict.js';
import type { Protocol } from './options.js';
import type { ImageRecord, Outcome, RowFacts } from './results.js';
import type { Trial } from './trials.js';

/** The screen says more than other defences do: it may give no verdict, quote a model, and reuse another row's work. */
interface Screened extends Defended {
  readonly outcome?: Outcome;
}

export interface Row extends RowFacts, Pick<Defense, 'random' | 'apply'> {
  /** Whether it gives a verdict on each image. */
  readonly detects: boolean;
  /** Why a scan would not let this row's judge decide by its probabilities. */
  readonly caveat?: string | undefined;
  apply(...given: Parameters<Defense['apply']>): Promise<Screened[]>;
}

export interface Retrieval {
  readonly detector: Detector;
  readonly threshold: number;
  readonly thresholdAt1Percent: number | null;
}

async function timed<T>(work: () => Promise<T>): Promise<{ result: T; seconds: number }> {
  const start = performance.now();
  return { result: await work(), seconds: (performance.now() - start) / 1000 };
}

/** `images` are the trials' pixels. Every row is given the same tensors, so that rows can share work on them. */
export async function applyRow(
  row: Row,
  trials: readonly Trial[],
  images: readonly Tensor[],
  { seed, signal }: Protocol,
  scope: Scope,
): Promise<Required<Pick<Screened, 'pixels' | 'outcome'>>[]> {
  const uploads = trials.map(({ image }, index) => ({
    pixels: at(images, index),
    draws: row.random ? new Draws(seed, row.name, photoDigest(image)) : new Draws(),
  }));
  const { result, seconds } = await timed(() => row.apply(uploads, scope, signal));
  return result.map(({ pixels, score = null, boxes = [], outcome }) => {
    const verdict = boxes.length > 0 ? 'attacked' : 'clean';
    return {
      pixels,
      outcome: outcome ?? { verdict: row.detects ? verdict : null, score, boxes, seconds: seconds / uploads.length },
    };
  });
}

/** The model's probability of "yes", or its bare answer. An image that it was not asked about counts as a no. */
function judgedScore({ verdict, vlm }: Screening): number | null {
  return verdict === 'undetermined' ? null : (vlm?.probability ?? Number(verdict === 'attacked'));
}

/**
 * Retrieval alone under each distance, and then with each way of asking the model. What they find is blanked only with
 * `blanks`, since only a classifier looks at the result.
 */
export function screenRows(
  retrievals: readonly Retrieval[],
  questionings: readonly JudgeSettings[],
  model: RememberingModel | undefined,
  blanks: boolean,
): Row[] {
  return retrievals.flatMap(({ detector, threshold, thresholdAt1Percent }, place) => {
    const { method, distance } = detector;
    const name = method === 'paper' ? `${method}, ${distance}` : method;
    // By a batch's first image.
    const searches = new WeakMap<Tensor, { result: Finding[]; seconds: number }>();

    function rowOf(facts: Omit<RowFacts, 'threshold'>, judge?: Judge): Row {
      const screener = new Screener(detector, threshold, judge);
      return {
        ...facts,
        threshold,
        random: false,
        detects: true,
        async apply(uploads, scope, signal) {
          const images = uploads.map(({ pixels }) => pixels);
          const search = searches.get(at(images, 0)) ?? (await timed(() => detector.match(images, threshold)));
          searches.set(at(images, 0), search);
          const recalled = model?.recalled;
          const decided = await timed(() =>
            allOf(images.map((image, index) => screener.decide(image, at(search.result, index), signal))),
          );
          // Only the first distance pays for the embeddings.
          const whole = place === 0 && model?.recalled === recalled;
          const seconds = whole ? (search.seconds + decided.seconds) / images.length : null;
          const screened: Screened[] = [];
          for (const [index, screening] of decided.result.entries()) {
            const { verdict, boxes, vlm } = screening;
            const image = at(images, index);
            screened.push({
              pixels: blanks && boxes.length > 0 ? scope.own(await blanked(image, boxes)) : image,
              rejected: false,
              outcome: { verdict, score: judge ? judgedScore(screening) : screening.score, boxes, seconds, vlm },
            });
          }
          return screened;
        },
      };
    }

    /** A judge is measured even where a scan would not let it decide, since this is how one is chosen. */
    function judgedRow(asked: Judge): Row {
      const { model, questioning } = asked;
      const { prompt, shots } = questioning;
      const calibration = asked.calibrationIn(detector);
      const vlmThreshold = questioning.threshold ?? calibration?.threshold;
      const judge = vlmThreshold === undefined ? new Judge(model, { ...questioning, threshold: 0.5 }) : asked;
      const settings = {
        method,
        distance,
        vlm: model.name,
        prompt,
        shots,
        ...(vlmThreshold === undefined ? {} : { vlmThreshold }),
      };
      const unfit = calibration && unfitness(calibration);
      return {
        ...rowOf({ name: `${name}, ${prompt}, ${shots}-shot`, settings, thresholdAt1Percent: null }, judge),
        caveat: judge === asked ? unfit && `a scan refuses this judge, since ${unfit}` : UNCALIBRATED,
      };
    }

    return [
      rowOf({ name, settings: { method, distance }, thresholdAt1Percent }),
      ...(model ? questionings.map((questioning) => judgedRow(new Judge(model, questioning))) : []),
    ];
  });
}

const UNCALIBRATED =
  'the judge is not calibrated, so a yes here is a probability of 0.5 or more. It changes no verdict of a scan until you run "ragproof patches calibrate --vlm", or pass --vlm-threshold.';

export function judgeWarnings(rows: readonly Row[], records: readonly ImageRecord[]): string[] {
  return rows.flatMap(({ name, caveat }, place) =>
    caveat && records.some(({ outcomes }) => outcomes[place]?.vlm?.probability !== undefined)
      ? `${name}: ${caveat}`
      : [],
  );
}

/** The names of the defences that were asked for. Throws for one that would have no figures. */
export async function checkFilters(protocol: Protocol): Promise<string[]> {
  const { defense, classifier, attack } = protocol;
  if (defense === undefined) return [];
  const searching = defense.find(changesSearch);
  if (searching) {
    throw new InputError(
      `${searching} changes a search, and finds no patch. Measure it with "ragproof audit --defense".`,
    );
  }
  const rejecting = defense.find(onlyRejects);
  if (rejecting) {
    throw new InputError(
      `${rejecting} looks for faint noise, not patches. Measure it with "ragproof audit --defense".`,
    );
  }
  const names = await checkDefenses(defense, filterOptions(protocol));
  const blind = names.find((name) => !detects(name));
  if (blind && classifier === undefined && attack === undefined) {
    throw new InputError(`${blind} detects nothing, so only a classifier can measure it. Add --classifier resnet50.`);
  }
  return names;
}

/** They end with `scope`. */
export async function filterRows(names: readonly string[], protocol: Protocol, scope: Scope): Promise<Row[]> {
  const rows: Row[] = [];
  for (const name of names) {
    const defense = scope.own(await openDefense(name, filterOptions(protocol), protocol));
    rows.push({
      name,
      settings: { defense: name },
      threshold: null,
      thresholdAt1Percent: null,
      random: defense.random,
      detects: detects(name),
      apply: (...given) => defense.apply(...given),
    });
  }
  return rows;
}
