/** The defences of `--defense`, as rows beside the screen. */
import { at } from '../base/arrays.js';
import { Draws } from '../base/draws.js';
import { InputError } from '../base/errors.js';
import { Scope } from '../base/scope.js';
import { checkDefenses, detects, filterOptions, onlyRejects, openDefense } from '../defenses/catalogue.js';
import type { Defense, Upload } from '../defenses/defense.js';
import type { RawImage } from '../image/picture.js';
import { toPixels, toRawImage } from '../image/pixels.js';
import type { Tensor } from '../native/tensor.js';
import { photoDigest } from '../screen/photos.js';
import { type Defence, type Outcome, timed } from './defence.js';
import type { EvaluateOptions } from './options.js';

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
