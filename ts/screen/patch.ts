/** A patch: its pixels and its outline. */
import sharp, { type Region, type Sharp } from 'sharp';
import { at } from '../base/arrays.js';
import { InputError } from '../base/errors.js';
import type { Scope } from '../base/scope.js';
import { decodeImage } from '../image/decode.js';
import type { RawImage } from '../image/image.js';
import { type PatchTensors, paste } from '../native/patches.js';
import { sidesOf } from '../native/pixels.js';
import { Tensor } from '../native/tensor.js';
import { sha256 } from '../store/checksum.js';

export interface Patch extends RawImage {
  /** [height, width]. 255 is opaque. */
  readonly mask: Uint8Array;
}

export const SHAPES = ['square', 'round', 'triangle'] as const;
export type Shape = (typeof SHAPES)[number];

/** `alpha` is the file's own outline: its transparency, or the whole rectangle if it has none. */
export const MASKS = ['alpha', ...SHAPES] as const;
type MaskName = (typeof MASKS)[number];

/** Each takes a point in fractions of the sides. */
const INSIDE: Record<Shape, (x: number, y: number) => boolean> = {
  square: () => true,
  round: (x, y) => (x - 0.5) ** 2 + (y - 0.5) ** 2 <= 0.25,
  triangle: (x, y) => 2 * Math.abs(x - 0.5) <= y,
};

export function shapeMask(shape: Shape, width: number, height: number): Uint8Array {
  const inside = INSIDE[shape];
  return new Uint8Array(width * height).map((_, index) =>
    inside(((index % width) + 0.5) / width, (Math.floor(index / width) + 0.5) / height) ? 255 : 0,
  );
}

/** A shape is cut out of what the patch's own outline leaves. */
export function withMask(patch: Patch, name: MaskName): Patch {
  if (name === 'alpha') return patch;
  const shape = shapeMask(name, patch.width, patch.height);
  return { ...patch, mask: patch.mask.map((opacity, index) => (shape[index] ? opacity : 0)) };
}

/** No patch is pasted larger than this with any gain, and a photo of one may have millions of pixels. */
const LONGEST = 512;

/** The smallest rectangle that holds all that shows. */
function outline(mask: Uint8Array, width: number): Region | undefined {
  let [left, right, top, bottom] = [width, -1, -1, -1];
  for (let y = 0; y * width < mask.length; y++) {
    const row = mask.subarray(y * width, (y + 1) * width);
    const first = row.findIndex(Boolean);
    if (first < 0) continue;
    [left, right] = [Math.min(left, first), Math.max(right, row.findLastIndex(Boolean))];
    [top, bottom] = [top < 0 ? y : top, y];
  }
  return top < 0 ? undefined : { left, top, width: right - left + 1, height: bottom - top + 1 };
}

function rgba({ data, mask, width, height }: Patch): Promise<Buffer> {
  return sharp(data, { raw: { width, height, channels: 3 } })
    .joinChannel(Buffer.from(mask), { raw: { width, height, channels: 1 } })
    .raw()
    .toBuffer();
}

async function open(patch: Patch): Promise<Sharp> {
  return sharp(await rgba(patch), { raw: { width: patch.width, height: patch.height, channels: 4 } });
}

async function split(image: Sharp): Promise<Patch> {
  const { data, info } = await image.raw().toBuffer({ resolveWithObject: true });
  const { width, height } = info;
  const channels = (): Sharp => sharp(data, { raw: { width, height, channels: 4 } });
  const [rgb, mask] = await Promise.all([
    channels().removeAlpha().raw().toBuffer(),
    channels().extractChannel(3).raw().toBuffer(),
  ]);
  return { width, height, data: new Uint8Array(rgb), mask: new Uint8Array(mask) };
}

/** Just as the file holds it, margins and all. */
export async function decodePatch(input: string | Uint8Array): Promise<Patch> {
  const image = await decodeImage(input);
  return { ...image, mask: image.alpha ?? new Uint8Array(image.width * image.height).fill(255) };
}

/** Transparent margins are cut off, so that a patch saved on a larger canvas has the same size as one that is not. */
export async function readPatch(input: string | Uint8Array, mask: MaskName = 'alpha'): Promise<Patch> {
  const whole = await decodePatch(input);
  const region = outline(whole.mask, whole.width);
  const shrunk = Math.max(region?.width ?? 0, region?.height ?? 0) > LONGEST;
  const cut = region && (await open(whole)).extract(region);
  const patch = cut && withMask(await split(shrunk ? cut.resize(LONGEST, LONGEST, { fit: 'inside' }) : cut), mask);
  if (patch?.mask.some(Boolean)) return patch;
  const name = typeof input === 'string' ? input : 'image data';
  throw new InputError(`${name}: the patch is wholly transparent. Save it with the patch itself opaque.`);
}

/** As a PNG whose alpha is the mask. */
export async function encodePatch(patch: Patch): Promise<Uint8Array> {
  const image = await open(patch);
  const opaque = patch.mask.every((opacity) => opacity === 255);
  return (opaque ? image.removeAlpha() : image).png({ compressionLevel: 9, adaptiveFiltering: true }).toBuffer();
}

/** Equal for two files of one patch, however each was saved. What is transparent does not count. */
export function patchDigest({ width, data, mask }: Patch): string {
  const shown = data.map((level, index) => (mask[Math.floor(index / 3)] ? level : 0));
  return sha256(Buffer.concat([Buffer.from(`${width} `), shown, mask]));
}

export async function toSticker({ width, height, data, mask }: Patch, scope: Scope): Promise<PatchTensors> {
  return {
    levels: scope.own(await Tensor.of(Float32Array.from(data), [height, width, 3])),
    mask: scope.own(await Tensor.of(mask, [height, width])),
  };
}

/** The patch at its own size, on white where it is transparent. */
export async function onWhite(sticker: PatchTensors): Promise<Tensor> {
  const { width, height } = sidesOf(sticker.mask.shape);
  using photo = await Tensor.of(new Uint8Array(3 * width * height).fill(255), [height, width, 3]);
  return at(await paste([{ photo, sticker, placement: { x: width / 2, y: height / 2, width, height, angle: 0 } }]), 0);
}
