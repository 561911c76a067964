/** The rows of an evaluation: the screen in each of its forms, and the defences of `--defense`. */

import { existsSync } from 'node:fs';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { allOf, at } from '../base/arrays.js';
import { Draws } from '../base/draws.js';
import { InputError } from '../base/errors.js';
import { Scope } from '../base/scope.js';
import { checkDefenses, detects, filterOptions, onlyRejects, openDefense } from '../defenses/catalogue.js';
import type { Defense, Upload } from '../defenses/defense.js';
import type { RawImage } from '../image/picture.js';
import { toPixels, toRawImage } from '../image/pixels.js';
import { hasChanged, PROBES, REPEATS, textDistance } from '../metrics/repeatability.js';
import { withReplyCache } from '../models/vlm/cache.js';
import type { Prompt, Reply, VisionLanguageModel } from '../models/vlm/model.js';
import type { Box } from '../native/patches.js';
import type { Tensor } from '../native/tensor.js';
import { Judge, type Questioning } from '../screen/judge/judge.js';
import { blanked } from '../screen/mask.js';
import type { Detector, Finding } from '../screen/method.js';
import { photoDigest } from '../screen/placement.js';
import { Screener } from '../screen/screener.js';
import type { Judgement, Screening } from '../screen/verdict.js';
import type { EvaluateOptions } from './options.js';

export interface Outcome {
  /** `null` from a filter that detects nothing. */
  readonly verdict: Screening['verdict'] | null;
  /** Higher is more suspect. */
  readonly score: number | null;
  readonly boxes: readonly Box[];
  /** `null` where reused work makes the time too short. */
  readonly seconds: number | null;
  readonly vlm?: Judgement | undefined;
}

export interface Defence {
  readonly name: string;
  readonly settings: Readonly<Record<string, string | number>>;
  readonly threshold: number | null;
  /** The score that 1% of clean photos reach. */
  readonly thresholdAt1Percent: number | null;
  /** Every defence in turn is given the same array, so that they can share work on it. */
  apply(pictures: readonly Tensor[], signal: AbortSignal | undefined): Promise<Outcome[]>;
  /** What a classifier gets in place of the image, if anything. The caller disposes of it. */
  restore(picture: Tensor, outcome: Outcome): Promise<Tensor | undefined>;
}

export async function timed<T>(work: () => Promise<T>): Promise<{ result: T; seconds: number }> {
  const start = performance.now();
  return { result: await work(), seconds: (performance.now() - start) / 1000 };
}

// The screen as defences: retrieval alone under each distance, and then with each way of asking the model.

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

// The defences of `--defense`, as rows beside the screen.

/** The names of the defences that were asked for. Throws for one that would have no figures. */
export async function checkFilters(options: EvaluateOptions): Promise<string[]> {
  const { defense, classifier, attack } = options;
  if (defense === undefined) return [];
  const rejecting = [defense].flat().find(onlyRejects);
  if (rejecting) {
    throw new InputError(
      `${rejecting} looks for faint noise, not patches. Measure it with "ragproof audit --defense".`,
    );
  }
  const names = await checkDefenses(defense, filterOptions(options));
  const blind = names.find((name) => !detects(name));
  if (blind && classifier === undefined && attack === undefined) {
    throw new InputError(`${blind} detects nothing, so only a classifier can measure it. Add --classifier resnet50.`);
  }
  return names;
}

function rowOf(defense: Defense, seed: number): Defence {
  const { name } = defense;
  const detecting = detects(name);
  // By the image that each came from. They are the garbage collector's, since nothing may ever ask for them.
  const changed = new WeakMap<Tensor, RawImage>();
  return {
    name,
    settings: { defense: name },
    threshold: null,
    thresholdAt1Percent: null,
    async apply(pictures, signal) {
      using scope = new Scope();
      const uploads: Upload[] = [];
      for (const pixels of pictures) {
        uploads.push({ pixels, draws: new Draws(seed, name, photoDigest(await toRawImage(pixels))) });
      }
      const { result, seconds } = await timed(() => defense.apply(uploads, scope, signal));
      const outcomes: Outcome[] = [];
      for (const [index, { pixels, score = null, boxes = [] }] of result.entries()) {
        const verdict = boxes.length > 0 ? 'attacked' : 'clean';
        const outcome: Outcome = {
          verdict: detecting ? verdict : null,
          score,
          boxes,
          seconds: seconds / pictures.length,
        };
        if (pixels !== at(pictures, index)) changed.set(at(pictures, index), await toRawImage(pixels));
        outcomes.push(outcome);
      }
      return outcomes;
    },
    async restore(pixels) {
      const picture = changed.get(pixels);
      return picture && toPixels(picture);
    },
  };
}

/** They end with `scope`. */
export async function filterDefences(
  names: readonly string[],
  seed: number,
  scope: Scope,
  options: EvaluateOptions,
): Promise<Defence[]> {
  const rows: Defence[] = [];
  for (const name of names) {
    rows.push(rowOf(scope.own(await openDefense(name, filterOptions(options), options)), seed));
  }
  return rows;
}

// A model whose replies are kept, for this evaluation and for later ones in the same folder.

export interface RememberingModel extends VisionLanguageModel {
  /** How many replies so far took no work. */
  readonly recalled: number;
  close(): Promise<void>;
}

/**
 * Without `out`, the replies last until `close`. With it, a `served` model is asked the first few kept prompts again,
 * since it may have changed. The caller still owns `model`.
 */
export async function remembering(
  model: VisionLanguageModel,
  out: string | undefined,
  served: boolean,
): Promise<RememberingModel> {
  const folder = out ?? (await mkdtemp(join(tmpdir(), 'ragproof-')));
  let recalled = 0;
  const counting = (inner: VisionLanguageModel, step: number): VisionLanguageModel => ({
    name: model.name,
    identity: model.identity,
    ask(prompt, signal) {
      recalled += step;
      return inner.ask(prompt, signal);
    },
    [Symbol.dispose]() {},
  });
  const file = join(folder, 'replies.jsonl');
  let probesLeft = served && existsSync(file) ? PROBES : 0;
  const cached = await withReplyCache(counting(model, -1), file);
  const counted = counting(cached, 1);

  async function probe(prompt: Prompt, stored: Reply, signal: AbortSignal | undefined): Promise<void> {
    const fresh = [await model.ask(prompt, signal)];
    while (fresh.length < REPEATS && fresh.every(({ text }) => text !== stored.text)) {
      fresh.push(await model.ask(prompt, signal));
    }
    if (!hasChanged([{ stored, fresh }], (a, b) => textDistance(a.text, b.text))) return;
    throw new InputError(
      `${file}: ${model.name} no longer replies as it did when this file was written. Delete the file, or name another folder with --out.`,
    );
  }

  return {
    ...counted,
    async ask(prompt, signal) {
      const isProbed = probesLeft > 0 && (await cached.has(prompt)) && probesLeft-- > 0;
      const reply = await counted.ask(prompt, signal);
      if (isProbed) await probe(prompt, reply, signal);
      return reply;
    },
    get recalled() {
      return recalled;
    },
    async close() {
      await cached.close();
      if (out === undefined) await rm(folder, { recursive: true, force: true });
    },
  };
}
