/** Which images show an adversarial patch, and where. */

import { stat } from 'node:fs/promises';
import { basename, dirname, resolve } from 'node:path';
import { z } from 'zod';
import { at } from '../base/arrays.js';
import { InputError } from '../base/errors.js';
import { nestsTooDeep } from '../base/nesting.js';
import type { Box } from '../native/patches.js';
import { parseStored } from '../store/text.js';
import type { Fields } from './fields.js';
import { ImagePaths, MissingImages } from './image-paths.js';
import { IMAGE_NAMES, type Layout } from './layout.js';
import { Problems, quoted } from './problems.js';
import { readRecords } from './records.js';
import { isParquet, openSource, readText } from './source.js';

export interface LabelledImage {
  readonly file: string;
  readonly patched: boolean;
  /** None where the labels do not say. */
  readonly boxes: readonly Box[];
  /** The size of the image that the boxes were drawn on, if the labels give it. */
  readonly drawnOn?: { readonly width: number; readonly height: number } | undefined;
  /** Images of one kind are also reported together. */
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
export async function readPatchLabels(file: string): Promise<LabelledImage[]> {
  const coco = await readCocoPatches(file, LAYOUT.what);
  if (coco) return coco;
  const [problems, missing] = [new Problems(file), new MissingImages()];
  const paths = new ImagePaths(file, undefined, missing);
  const labelled: LabelledImage[] = [];
  for await (const record of readRecords(file, LAYOUT, problems)) {
    const written = record.required('image');
    const patched = isPatched(record);
    labelled.push({
      file: (written && (await paths.find(written, record))) ?? '',
      patched,
      // A harmless sticker may have a box too, but there is no patch to find in it.
      boxes: patched ? boxesOf(record) : [],
      kind: record.optional('kind') || undefined,
      trueClass: record.optional('class') || undefined,
    });
  }
  missing.complain(labelled.length, 'records', "Give their paths from this file's folder.");
  problems.throwIfAny();
  return labelled;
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

// Patch labels in COCO's format, as APRICOT publishes them.

const ID = z.union([z.number(), z.string()]).transform(String);
const SIDE = z.number().positive().optional();
const COCO = z.object({
  categories: z.array(z.object({ id: ID, name: z.string() })),
  images: z.array(z.object({ id: ID, file_name: z.string(), width: SIDE, height: SIDE })).min(1),
  annotations: z.array(
    z.object({ image_id: ID, category_id: ID, bbox: z.tuple([z.number(), z.number(), z.number(), z.number()]) }),
  ),
});

const PATCH_CATEGORY = /adversarial|patch/i;

/** Undefined if the file is in some other format. An image with no box of a patch is clean. */
async function readCocoPatches(file: string, what: string): Promise<LabelledImage[] | undefined> {
  using source = await openSource(file, what);
  if (isParquet(source.head)) return undefined;
  const text = (await readText(source, file, what, 'record')).toString();
  // The reader of records names the line.
  if (nestsTooDeep(text)) return undefined;
  if (!(/^\s*\{/.test(text) && /"annotations"\s*:\s*\[/.test(text) && /"images"\s*:\s*\[/.test(text))) return undefined;
  const { categories, images, annotations } = parseStored(
    text,
    COCO,
    (fault) => new InputError(`${file}: not COCO annotations as expected (${fault}). Export them again.`),
  );
  const wanted = new Set(categories.filter(({ name }) => PATCH_CATEGORY.test(name)).map(({ id }) => id));
  const patches = annotations.filter(({ category_id }) => wanted.has(category_id));
  if (patches.length === 0) {
    throw new InputError(
      `${file}: no box is of a category named "patch" or "adversarial". Name the annotations that hold the patches.`,
    );
  }
  const boxes = new Map(images.map(({ id }) => [id, [] as LabelledImage['boxes'][number][]]));
  for (const { image_id, bbox } of patches) boxes.get(image_id)?.push(bbox);
  const names = images.map(({ file_name }) => file_name.replaceAll('\\', '/'));
  const folder = await folderOf(file, names);
  return images.map(({ id, width, height }, index) => {
    const own = boxes.get(id) ?? [];
    const drawnOn = width && height ? { width, height } : undefined;
    return { file: resolve(folder, at(names, index)), patched: own.length > 0, boxes: own, drawnOn };
  });
}

/** APRICOT keeps the images of `Annotations/apricot_test_*.json` in `Images/test`. */
async function folderOf(file: string, names: readonly string[]): Promise<string> {
  const split = /dev|test|train|val/.exec(basename(file))?.[0] ?? '';
  const near = ['.', 'images', 'Images', '../Images', '../images', '..'];
  const folders = near.flatMap((folder) => [resolve(dirname(file), folder, split), resolve(dirname(file), folder)]);
  for (const name of names) {
    for (const folder of folders) {
      if (await stat(resolve(folder, name)).catch(() => undefined)) return folder;
    }
  }
  const usual = resolve(dirname(file), '../Images', split);
  throw new InputError(
    `${file}: none of its images was found, such as ${quoted(at(names, 0))}. Put them in ${usual}, or beside this file.`,
  );
}
