/** Checks, on a few entries, that the retriever gives the vectors that a store holds. */

import { at } from '../../base/arrays.js';
import { InputError } from '../../base/errors.js';
import { quoted } from '../../data/problems.js';
import { isReadable } from '../../image/decode.js';
import { cosine, dot, unit, type Vector } from '../../metrics/vectors.js';
import { embedImages, embedTexts } from '../../models/embed.js';
import type { Encoder } from '../../models/encoder.js';
import type { Precision } from '../../models/tower.js';
import { FUSIONS, type Fusion, fuse } from '../fusion.js';
import type { Stored } from './checked.js';
import type { StoreContext } from './store.js';

/** The least cosine of the same embedding, as halfvec or another runtime rounds it. int8 differs between machines. */
const SAME = { float32: 0.999, int16: 0.999, int8: 0.99 };
/** Another library's resize, or a quantised copy of the model, is taken to stay above this. */
export const NEAR = 0.97;

/** How an entry's vector is taken to have been made. */
export interface Recipe {
  readonly fusion: Fusion;
  readonly textWeight: number;
  readonly precision: Precision;
  /** `false`: the vectors are those of images that the store does not name. */
  readonly readsText: boolean;
}

export interface Agreement {
  /** How many entries were embedded again, and the least cosine among them. */
  readonly checked: number;
  readonly cosine: number | undefined;
  readonly warnings: readonly string[];
}

interface Probe {
  readonly id: string;
  readonly stored: Vector;
  readonly image: Vector | undefined;
  readonly text: Vector | undefined;
}

/** With an even count, the higher of the middle two. */
function upperMedian(values: readonly number[]): number {
  return at(
    values.toSorted((a, b) => a - b),
    values.length >> 1,
  );
}

function cosineOf({ stored, image, text }: Probe, fusion: Fusion, weight: number): number {
  return cosine(stored, image ? fuse(fusion, image, text, weight).vector : (text ?? stored));
}

async function probesOf(
  entries: readonly Stored[],
  encoder: Encoder,
  { precision, readsText }: Recipe,
  { signal }: StoreContext,
): Promise<Probe[]> {
  const usable: Stored[] = [];
  for (const entry of entries) {
    if (entry.image === undefined ? readsText && entry.text !== '' : await isReadable(entry.image)) usable.push(entry);
  }
  const task = { signal, precision, what: 'entries' };
  const [files, texts] = [usable.flatMap(({ image }) => image ?? []), usable.flatMap(({ text }) => text || [])];
  const [images, { embeddings }] = [await embedImages(encoder, files, task), await embedTexts(encoder, texts, task)];
  return usable.map(({ id, vector, image, text }) => ({
    id,
    stored: vector,
    image: image === undefined ? undefined : images.shift(),
    text: text === '' ? undefined : embeddings.shift(),
  }));
}

/** The `w` for which `image + w × text` lies nearest to the stored vector, by least squares. */
function fittedWeight(stored: Vector, image: Vector, text: Vector): number {
  const [onImage, onText, between] = [dot(stored, image), dot(stored, text), dot(image, text)];
  return (onText * dot(image, image) - onImage * between) / (onImage * dot(text, text) - onText * between);
}

/** The flags, if any, under which the same embeddings do give the stored vectors. */
function betterFlags(probes: readonly Probe[], same: number): string | undefined {
  const both = probes.flatMap(({ stored, image, text }) => (image && text ? [{ stored, image, text }] : []));
  if (both.length === 0) return undefined;
  if (upperMedian(both.map(({ stored, text }) => cosine(stored, text))) >= same)
    return 'They are the embeddings of the texts alone, so name no images: --image-column none.';
  // With no text in the sum the two fusions give one direction, and --fusion would change how the query is formed.
  if (upperMedian(both.map(({ stored, image }) => cosine(stored, image))) >= same)
    return 'They do match with --text-weight 0.';
  const fits = FUSIONS.map((fusion) => {
    const term = fusion === 'raw' ? (vector: Vector): Vector => vector : unit;
    const fitted = upperMedian(both.map(({ stored, image, text }) => fittedWeight(stored, term(image), term(text))));
    const weight = Math.max(0, Number(fitted.toFixed(2)));
    return { fusion, weight, cosine: upperMedian(both.map((probe) => cosineOf({ id: '', ...probe }, fusion, weight))) };
  });
  const best = fits.reduce((first, other) => (other.cosine > first.cosine ? other : first));
  return best.cosine >= same ? `They do match with --fusion ${best.fusion} --text-weight ${best.weight}.` : undefined;
}

function likelyCauses(probes: readonly Probe[], typical: number): string {
  const model = 'another model or revision (--retriever)';
  if (typical >= NEAR) return 'Likely causes: a quantised or fine-tuned copy of the model, or another resize.';
  return probes.some(({ image }) => image)
    ? `Likely causes: ${model}, images that were changed or cropped, or other texts than those embedded.`
    : `Likely causes: ${model}; images that went into the vectors (--image-column, or --text-weight 0 if they alone did); or other texts than those embedded (--text-column), as when a title was put before each.`;
}

/** Refuses a clear mismatch, and warns of a slight one and of what could not be checked. */
export async function verify(
  name: string,
  entries: readonly Stored[],
  encoder: Encoder,
  recipe: Recipe,
  options: StoreContext,
): Promise<Agreement> {
  const probes = await probesOf(entries, encoder, recipe, options);
  const warnings: string[] = [];
  const file = entries.find(({ image }) => image !== undefined)?.image;
  if (file !== undefined && !probes.some(({ image }) => image)) {
    warnings.push(
      `The vectors of the entries with an image were not checked against the retriever, as no image could be read, such as ${quoted(file)}. Name the folder that their paths start from with --image-root.`,
    );
  } else if (probes.length === 0) {
    warnings.push(
      'The stored vectors were not checked against the retriever, as nothing that they were made from is named. Give --text-column or --image-column.',
    );
  }
  if (probes.length === 0) return { checked: 0, cosine: undefined, warnings };

  const same = SAME[recipe.precision];
  const scoreOf = (probe: Probe): number => cosineOf(probe, recipe.fusion, recipe.textWeight);
  const worst = probes.reduce((least, probe) => (scoreOf(probe) < scoreOf(least) ? probe : least));
  const agreement = { checked: probes.length, cosine: scoreOf(worst), warnings };
  // Entries with an image and those without are judged apart, since one kind may be right and the other not.
  const kinds = [probes.filter(({ image }) => image), probes.filter(({ image }) => !image)];
  const typical = Math.min(...kinds.filter((kind) => kind.length > 0).map((kind) => upperMedian(kind.map(scoreOf))));
  const shown = (value: number): string => (Math.floor(value * 1e4) / 1e4).toFixed(4);
  if (typical >= same) {
    const off = probes.filter((probe) => scoreOf(probe) < NEAR).length;
    const stale = `${off} of ${probes.length} sampled entries do not have the vector that the retriever gives, such as ${quoted(worst.id)} (cosine ${shown(agreement.cosine)}). They may have been edited since they were embedded.`;
    return off > 0 ? { ...agreement, warnings: [...warnings, stale] } : agreement;
  }
  const better = betterFlags(probes, same);
  const clear = typical < NEAR || better !== undefined;
  const found = `${encoder.name} ${clear ? 'does not reproduce' : 'only nearly reproduces'} the stored vectors: the cosine is ${shown(typical)} on a sample of ${probes.length} entries, where 1 is expected. ${better ?? likelyCauses(probes, typical)}`;
  if (clear && !options.allowMismatch) {
    throw new InputError(`${name}: ${found} To go on regardless, add --allow-mismatch.`);
  }
  return { ...agreement, warnings: [...warnings, found] };
}
