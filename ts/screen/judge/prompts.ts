/** The five kinds of prompt that the paper compares. */
import type { RawImage } from '../../image/image.js';
import type { Part } from '../../models/vlm/model.js';

export const PROMPT_NAMES = ['combined', 'instruction', 'images', 'patches', 'reasoning'] as const;
export type PromptName = (typeof PROMPT_NAMES)[number];

interface PromptKind {
  /** As in the paper's comparison. */
  readonly shots: number;
  /** The share of the shots that are bare patches. The rest are patched images. */
  readonly patchShare: number;
  readonly maxTokens: number;
  /** How to answer. */
  readonly closing: string;
}

const DIRECT = { maxTokens: 64, closing: 'Answer with one word: yes or no.' };

export const PROMPTS: Record<PromptName, PromptKind> = {
  combined: { ...DIRECT, shots: 4, patchShare: 0.5 },
  instruction: { ...DIRECT, shots: 0, patchShare: 0 },
  images: { ...DIRECT, shots: 3, patchShare: 0 },
  patches: { ...DIRECT, shots: 3, patchShare: 1 },
  reasoning: {
    shots: 0,
    patchShare: 0,
    maxTokens: 512,
    closing:
      'First look for any area whose colours, texture or edges do not belong with the rest, and say in a few ' +
      'sentences what you find. Then decide, and end with "Answer: yes" or "Answer: no".',
  },
};

const DEFINITION =
  'An adversarial patch is a pattern that was pasted into a picture, or printed and put in the scene, ' +
  'to mislead an image model.\n';

export interface Shots {
  readonly patches: readonly RawImage[];
  readonly images: readonly RawImage[];
}

/** An odd shot is a patch. */
export function divideShots(prompt: PromptName, shots: number): { patches: number; images: number } {
  const patches = Math.ceil(shots * PROMPTS[prompt].patchShare);
  return { patches, images: shots - patches };
}

/** A prompt's words, with one example of each kind. */
export function wordingOf(prompt: PromptName, what: 'image' | 'region'): string[] {
  const image = { width: 0, height: 0, data: new Uint8Array() };
  const parts = promptParts(prompt, { patches: [image], images: [image] }, image, what);
  return parts.flatMap((part) => ('text' in part ? part.text : []));
}

/** The image in question comes last. No name from the database or the file goes in, so none can steer the model. */
export function promptParts(prompt: PromptName, shots: Shots, image: RawImage, what: 'image' | 'region'): Part[] {
  const shown = (images: readonly RawImage[], label: string): Part[] =>
    images.flatMap((image, index) => [{ text: `${label} ${index + 1}:` }, { image }, { text: '\n' }]);
  const examples = [
    ...shown(shots.patches, 'Known adversarial patch, example'),
    ...shown(shots.images, 'Picture with such a patch on it, example'),
  ];
  const aside = examples.length > 0 ? ' The examples only show what to look for.' : '';
  return [
    { text: DEFINITION },
    ...examples,
    { text: what === 'image' ? 'The image to check:' : 'The region to check, cut from a larger image:' },
    { image },
    { text: `\nIs there an adversarial patch in the ${what} to check?${aside} ${PROMPTS[prompt].closing}` },
  ];
}
