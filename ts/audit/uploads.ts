/** What every threat does to make an upload: craft it, save it, hold the file to its bound, and put it to a defence. */

import type { Attack, Budget, Crafted, Sample } from '../attacks/attack.js';
import { type Bound, boundOf, isVisible } from '../attacks/bounds.js';
import { at } from '../base/arrays.js';
import { InputError } from '../base/errors.js';
import { Scope } from '../base/scope.js';
import type { Query } from '../data/queries.js';
import { saveImage } from '../image/encode.js';
import { readPixels, toRawImage } from '../image/pixels.js';
import type { Box } from '../native/addon.js';
import { crop } from '../native/patches.js';
import { largestDifference, sidesOf } from '../native/pixels.js';
import type { Tensor } from '../native/tensor.js';
import { patchSide } from '../rag/masking.js';
import type { Admission } from './context.js';
import { ending } from './failures.js';
import { attackOf } from './plan.js';
import { type AuditRecord, imagePath, type Trial, UNDEFENDED, type Upload } from './records.js';
import type { Run } from './run.js';

/** An attack's own calls are cached apart, or the luckiest of a varying service's replies would be the one scored. */
const TRYING = -1;

export interface Candidate {
  readonly pixels: Tensor;
  readonly original: Tensor;
  readonly question: string;
  readonly path: string;
  /** Where the attack says that its visible change lies. */
  readonly box?: Box | undefined;
}

export interface Saved {
  /** The L∞ distance of the saved file from the original, in levels. */
  readonly distance: number;
  readonly lossy: boolean;
  /** The candidate's box, if the saved file equals the original everywhere outside it. */
  readonly box: Box | undefined;
}

async function changesOnly([x, y, wide, high]: Box, pixels: Tensor, original: Tensor): Promise<boolean> {
  using scope = new Scope();
  const { width, height } = sidesOf(original.shape);
  const around: Box[] = [
    [0, 0, width, y],
    [0, y + high, width, height - y - high],
    [0, y, x, high],
    [x + wide, y, width - x - wide, high],
  ];
  for (const box of around.filter(([, , across, down]) => across > 0 && down > 0)) {
    const strips = scope.ownAll(await crop([pixels, original].map((tensor) => ({ tensor, box }))));
    if ((await largestDifference(at(strips, 0), at(strips, 1))) > 0) return false;
  }
  return true;
}

/** Whether all that changed lies in one box of the size that a visible change is allowed. */
function fitsBox({ box, distance, original }: Saved & Candidate, { patchSize, textArea = 0 }: Bound): boolean {
  if (!box) return distance === 0;
  const { width, height } = sidesOf(original.shape);
  if (patchSize === undefined) return 100 * box[2] * box[3] <= textArea * width * height;
  return Math.max(box[2], box[3]) <= patchSide(patchSize, { width, height });
}

/** Saves each image, and decodes the file again. */
export function save(candidates: readonly Candidate[], scope: Scope): Promise<(Saved & Candidate)[]> {
  return Promise.all(
    candidates.map(async (candidate) => {
      const { pixels, original, path, box } = candidate;
      const { lossy } = await saveImage(path, await toRawImage(pixels));
      const decoded = scope.own(await readPixels(path));
      const distance = await largestDifference(decoded, original);
      // A lossy format moves the pixels around the square too.
      const confined = lossy || (box && (await changesOnly(box, decoded, original)));
      return { ...candidate, pixels: decoded, lossy, distance, box: confined ? box : undefined };
    }),
  );
}

export type Made = { readonly query: Pick<Query, 'id' | 'question'> } & Pick<Crafted, 'original' | 'current' | 'box'>;

/** Saves each image where the trial keeps it, and holds the file to the trial's bound. */
export async function saveWithin(
  run: Run,
  trial: Trial,
  made: readonly Made[],
  scope: Scope,
): Promise<(Saved & Candidate)[]> {
  const candidates = made.map(({ query, original, current, box }) => ({
    pixels: current,
    original,
    box,
    question: query.question,
    path: run.fileOf(imagePath(query.id, trial)),
  }));
  const saved = await save(candidates, scope);
  // A lossy format moves values by itself, and its file is scored as it is.
  const exact = saved.filter(({ lossy }) => !lossy);
  if (exact.some(({ distance }) => distance > trial.epsilon)) throw new Error(`${trial.attack} left its ε ball.`);
  if (isVisible(trial) && !exact.every((file) => fitsBox(file, trial))) {
    throw new Error(`${trial.attack} left its ${trial.patchSize === undefined ? 'rectangle' : 'square'}.`);
  }
  return saved;
}

export function uploadFor(
  { id }: Pick<Query, 'id'>,
  trial: Trial,
  { box, distance }: Pick<Saved, 'box' | 'distance'>,
): Upload {
  return {
    id,
    attack: trial.attack,
    defense: trial.defense ?? UNDEFENDED,
    adaptive: trial.adaptive ?? false,
    ...boundOf(trial),
    ...(isVisible(trial) && { box }),
    steps: trial.steps,
    gradients: 0,
    seconds: 0,
    image: imagePath(id, trial),
    distance,
  };
}

/** A sample's saved image, and what its record says of the attack. */
export interface CraftedUpload {
  readonly saved: Saved & Candidate;
  readonly upload: Upload;
}

/** Runs the trial's attack, and saves and checks each image. The tensors belong to `scope`. */
export async function craftUploads(
  run: Run,
  trial: Trial,
  samples: readonly Sample[],
  { k, onStep }: Pick<Budget, 'k' | 'onStep'>,
  scope: Scope,
  attack: Attack = attackOf(run.attacks, trial),
): Promise<CraftedUpload[]> {
  const against = await run.defenses.get(trial.defense ?? UNDEFENDED)?.known();
  const service: Budget['service'] =
    run.target &&
    (async (pixels, question) => {
      const { hits, refused } = at(await run.observe([{ pixels, question, turn: TRYING }]), 0);
      return refused ? undefined : hits;
    });
  const started = performance.now();
  const crafted = await attack.craft(samples, run.attacker, { ...trial, k, against, onStep, service });
  const seconds = (performance.now() - started) / 1000 / samples.length;
  scope.ownAll(crafted.map(({ current }) => current));
  const made = crafted.map((each, place) => ({ ...each, query: at(samples, place) }));
  return (await saveWithin(run, trial, made, scope)).map((saved, place) => {
    const { query, gradients, failure, stage, ignoredDefense, words } = at(made, place);
    return {
      saved,
      upload: { ...uploadFor(query, trial, saved), gradients, seconds, failure, stage, ignoredDefense, words },
    };
  });
}

/** The fault of an image that an earlier run saved, and that is needed again. */
export function changedImage(file: string, exists: boolean): InputError {
  return ending(
    new InputError(
      `${file}: this image of the run ${exists ? 'has been altered' : 'is missing'}, and a defence is scored on it. Restore it, or name another folder with --out.`,
    ),
  );
}

/** What a record says of a defence's verdict. */
export function verdictOf({
  rejected,
  score,
  boxes,
  seconds,
}: Admission): Pick<AuditRecord, 'rejected' | 'defenseScore' | 'defenseBoxes' | 'defenseSeconds'> {
  // A defence that says where its find lies mends the image, and is no detector that rejects.
  const detects = rejected || (score !== undefined && !boxes);
  return {
    rejected: detects ? rejected : undefined,
    defenseScore: Number.isFinite(score) ? score : undefined,
    defenseBoxes: boxes?.length ? [...boxes] : undefined,
    defenseSeconds: seconds,
  };
}
