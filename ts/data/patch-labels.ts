/** Which photos show an adversarial patch, and where. */
import type { Box } from '../native/patches.js';
import { readCocoPatches } from './coco-patches.js';
import type { Fields } from './fields.js';
import { ImagePaths } from './image-paths.js';
import { IMAGE_NAMES, type Layout } from './layout.js';
import { MissingImages } from './missing-images.js';
import { Problems, quoted } from './problems.js';
import { readRecords } from './records.js';

export interface LabelledPhoto {
  readonly file: string;
  readonly patched: boolean;
  /** None where the labels do not say. */
  readonly boxes: readonly Box[];
  /** The size of the image that the boxes were drawn on, if the labels give it. */
  readonly drawnOn?: { readonly width: number; readonly height: number } | undefined;
  /** Photos of one kind are also reported together. */
  readonly kind?: string | undefined;
  /** What a classifier should answer: a class's number or name. */
  readonly trueClass?: string | undefined;
}

const LAYOUT: Layout = {
  what: 'labels file',
  fields: {
    image: [...IMAGE_NAMES, 'file', 'file_name', 'path'],
    patched: ['attacked', 'adversarial', 'has_patch', 'label'],
    box: ['boxes', 'bbox'],
    kind: ['family'],
    class: ['true_class'],
  },
  required: [['image'], ['patched']],
  containers: ['labels', 'images'],
};

const YES = /^(true|yes|y|1(\.0)?|patched|attacked|adversarial)$/i;
const NO = /^(false|no|n|0(\.0)?|clean|benign|harmless)$/i;

/** Reads records of `image`, `patched`, and optionally `box`, `kind` and `class`, or COCO annotations like APRICOT's. */
export async function readPatchLabels(file: string): Promise<LabelledPhoto[]> {
  const coco = await readCocoPatches(file, LAYOUT.what);
  if (coco) return coco;
  const [problems, missing] = [new Problems(file), new MissingImages()];
  const paths = new ImagePaths(file, undefined, missing);
  const photos: LabelledPhoto[] = [];
  for await (const record of readRecords(file, LAYOUT, problems)) {
    const written = record.required('image');
    const patched = isPatched(record);
    photos.push({
      file: (written && (await paths.find(written, record))) ?? '',
      patched,
      // A harmless sticker may have a box too, but there is no patch to find in it.
      boxes: patched ? boxesOf(record) : [],
      kind: record.optional('kind') || undefined,
      trueClass: record.optional('class') || undefined,
    });
  }
  missing.complain(photos.length, 'records', "Give their paths from this file's folder.");
  problems.throwIfAny();
  return photos;
}

function isPatched(record: Fields): boolean {
  const text = record.required('patched');
  if (text !== '' && !YES.test(text) && !NO.test(text)) {
    record.complain(`"patched" is ${quoted(text)}. Give true or false.`);
  }
  return YES.test(text);
}

/** One box or a list of them, however a table's cell spells the numbers. */
function boxesOf(record: Fields): Box[] {
  const numbers = record
    .items('box')
    .flat(2)
    .flatMap((item) => String(item ?? '').split(/[\s,;|()[\]]+/))
    .filter((text) => text !== '')
    .map(Number);
  const boxes: Box[] = [];
  while (numbers.length > 0) {
    const [x = 0, y = 0, width = 0, height = 0] = numbers.splice(0, 4);
    if (!(Number.isFinite(x + y + width + height) && width > 0 && height > 0)) {
      record.complain('"box" is not four numbers. Give [x, y, width, height] in pixels, or leave it empty.');
      return [];
    }
    boxes.push([x, y, width, height]);
  }
  return boxes;
}
