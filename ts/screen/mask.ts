/** Blanks boxes in an image. */
import { badArgument, InputError } from '../base/errors.js';
import { wholeNumber } from '../base/options.js';
import { pacer } from '../base/pace.js';
import type { RawImage } from '../image/image.js';
import { toPixels, toRawImage } from '../image/pixels.js';
import type { Box } from '../native/patches.js';
import type { Tensor } from '../native/tensor.js';
import type { AttackKind, Noise, ViewName } from './verdict.js';

/** Boxes, or a verdict that holds them. */
export type Masking =
  | readonly Box[]
  | {
      readonly boxes: readonly Box[];
      readonly found?: readonly AttackKind[] | undefined;
      readonly noise?: Noise | undefined;
      readonly frame?: ViewName['frame'] | undefined;
      readonly colours?: ViewName['colours'] | undefined;
      readonly width?: number | undefined;
      readonly height?: number | undefined;
    };

function isBox(box: unknown): box is Box {
  return Array.isArray(box) && box.length === 4 && box.every(Number.isFinite) && box[2] >= 0 && box[3] >= 0;
}

/** The view that a caller's boxes are for. */
export function viewFor(masking: Masking): ViewName {
  if (typeof masking !== 'object' || masking === null || !('boxes' in masking)) return {};
  const { frame, colours } = masking;
  return { ...(frame !== undefined && { frame: wholeNumber('frame', frame, 1) }), ...(colours && { colours }) };
}

/** A caller's boxes, checked against the image that they are for. */
export function boxesFor(image: RawImage, masking: Masking): readonly Box[] {
  const verdict = typeof masking === 'object' && masking !== null && 'boxes' in masking ? masking : undefined;
  const boxes: unknown = verdict ? verdict.boxes : masking;
  if (!Array.isArray(boxes) || !boxes.every(isBox)) {
    throw badArgument('the boxes', 'a verdict, or a list of [x, y, width, height]', boxes);
  }
  if (Array.isArray(verdict?.found) && verdict.found.includes('noise')) {
    throw new InputError('This image holds faint noise, which no mask removes. Reject it, or pass the boxes alone.');
  }
  if (verdict?.noise?.undetermined !== undefined) {
    throw new InputError('This image may hold faint noise, which no mask removes. Hold it, or pass the boxes alone.');
  }
  const { width = image.width, height = image.height } = verdict ?? {};
  if (width === image.width && height === image.height) return boxes;
  throw new InputError(
    `The verdict is for a ${width}×${height} image, but this one is ${image.width}×${image.height}. Pass the image that was scanned.`,
  );
}

/** Makes every pixel that a box touches black, in place. A box may reach outside the image. */
export async function blank({ data, width, height }: RawImage, boxes: readonly Box[]): Promise<void> {
  const span = (start: number, length: number, side: number): [number, number] => [
    Math.min(Math.max(Math.floor(start), 0), side),
    Math.min(Math.max(Math.ceil(start + length), 0), side),
  ];
  const pace = pacer();
  for (const [x, y, wide, high] of boxes) {
    const [[left, right], [top, bottom]] = [span(x, wide, width), span(y, high, height)];
    for (let row = top; row < bottom; row++) {
      data.fill(0, 3 * (row * width + left), 3 * (row * width + right));
      const pause = pace();
      if (pause) await pause;
    }
  }
}

/** A copy with the boxes in black. */
export async function blanked(pixels: Tensor, boxes: readonly Box[]): Promise<Tensor> {
  const image = await toRawImage(pixels);
  await blank(image, boxes);
  return toPixels(image);
}
