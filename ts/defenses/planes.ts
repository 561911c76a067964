/** Masks and maps at a network's own size, which is small whatever the upload's. */
import { at } from '../base/arrays.js';
import { pacer } from '../base/pace.js';
import { type Box, paste } from '../native/patches.js';
import { Tensor } from '../native/tensor.js';

export interface Size {
  readonly height: number;
  readonly width: number;
}

/** One value a pixel, row by row. */
export interface Plane<Values = Float32Array> extends Size {
  readonly values: Values;
}

/** 1 where something is marked, and 0 elsewhere. */
export type Mask = Plane<Uint8Array>;

export const sizeOf = ({ shape }: Tensor): Size => ({ height: at(shape, 0), width: at(shape, 1) });

export function above({ height, width, values }: Plane, level: number): Mask {
  const marks = new Uint8Array(values.length);
  for (let i = 0; i < marks.length; i++) marks[i] = Number((values[i] ?? 0) > level);
  return { height, width, values: marks };
}

/** As PyTorch's bilinear `interpolate`. */
export async function resized(plane: Plane, { height, width }: Size): Promise<Plane> {
  if (plane.height === height && plane.width === width) return plane;
  const taps = (place: number, from: number, to: number): [number, number, number] => {
    const centre = Math.max(((place + 0.5) * from) / to - 0.5, 0);
    return [Math.floor(centre), Math.min(Math.floor(centre) + 1, from - 1), centre % 1];
  };
  const columns = Array.from({ length: width }, (_, x) => taps(x, plane.width, width));
  const along = (row: number, [left, right, share]: [number, number, number]): number =>
    at(plane.values, row * plane.width + left) * (1 - share) + at(plane.values, row * plane.width + right) * share;
  const [values, pace] = [new Float32Array(height * width), pacer()];
  for (let y = 0; y < height; y++) {
    const [top, bottom, share] = taps(y, plane.height, height);
    values.set(
      columns.map((column) => along(top, column) * (1 - share) + along(bottom, column) * share),
      y * width,
    );
    await pace();
  }
  return { height, width, values };
}

/** The box around each connected part of a mask, once that is stretched over an image. */
export async function boxesOf({ height, width, values }: Mask, image: Size): Promise<Box[]> {
  const [unseen, boxes, pace] = [values.slice(), [] as Box[], pacer()];
  for (let first = unseen.indexOf(1); first >= 0; first = unseen.indexOf(1, first)) {
    let [left, top, right, bottom] = [width, height, 0, 0];
    const open = [first];
    // A whole run of a row at a time.
    for (let place = open.pop(); place !== undefined; place = open.pop()) {
      if (!unseen[place]) continue;
      const y = Math.floor(place / width);
      let [start, end] = [place, place];
      while (start > y * width && unseen[start - 1]) start--;
      while (end < (y + 1) * width && unseen[end]) end++;
      unseen.fill(0, start, end);
      for (const step of [-width, width]) {
        for (let i = start; i < end; i++)
          if (unseen[i + step] && (i === start || !unseen[i + step - 1])) open.push(i + step);
      }
      [left, right] = [Math.min(left, start - y * width), Math.max(right, end - y * width)];
      [top, bottom] = [Math.min(top, y), Math.max(bottom, y + 1)];
      await pace();
    }
    const [x, y] = [Math.floor((left * image.width) / width), Math.floor((top * image.height) / height)];
    boxes.push([x, y, Math.ceil((right * image.width) / width) - x, Math.ceil((bottom * image.height) / height) - y]);
  }
  return boxes;
}

/** A copy of an image, with `levels` of the mask's size showing where the mask is set. Both are stretched over it. */
export async function covered(image: Tensor, mask: Mask, levels: Float32Array): Promise<Tensor> {
  const { height, width } = sizeOf(image);
  using colours = await Tensor.of(levels, [mask.height, mask.width, 3]);
  using opacity = await Tensor.of(
    mask.values.map((mark) => 255 * mark),
    [mask.height, mask.width],
  );
  const placement = { x: width / 2, y: height / 2, width, height, angle: 0 };
  return at(await paste([{ photo: image, sticker: { levels: colours, mask: opacity }, placement }]), 0);
}
