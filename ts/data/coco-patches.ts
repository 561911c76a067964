/** Patch labels in COCO's format, as APRICOT publishes them. */

import { stat } from 'node:fs/promises';
import { basename, dirname, resolve } from 'node:path';
import { z } from 'zod';
import { at } from '../base/arrays.js';
import { InputError } from '../base/errors.js';
import { nestsTooDeep } from '../base/nesting.js';
import { parseStored } from '../store/json.js';
import { readText } from './encoding.js';
import type { LabelledPhoto } from './patch-labels.js';
import { quoted } from './problems.js';
import { isParquet, openSource } from './source.js';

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
export async function readCocoPatches(file: string, what: string): Promise<LabelledPhoto[] | undefined> {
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
  const boxes = new Map(images.map(({ id }) => [id, [] as LabelledPhoto['boxes'][number][]]));
  for (const { image_id, bbox } of patches) boxes.get(image_id)?.push(bbox);
  const names = images.map(({ file_name }) => file_name.replaceAll('\\', '/'));
  const folder = await folderOf(file, names);
  return images.map(({ id, width, height }, index) => {
    const own = boxes.get(id) ?? [];
    const drawnOn = width && height ? { width, height } : undefined;
    return { file: resolve(folder, at(names, index)), patched: own.length > 0, boxes: own, drawnOn };
  });
}

/** APRICOT keeps the photos of `Annotations/apricot_test_*.json` in `Images/test`. */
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
