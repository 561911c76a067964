import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import test from 'ava';
import { range } from '../../dist/base/arrays.js';
import { imageNetClasses, readClasses } from '../../dist/data/classes.js';
import { readPatchLabels } from '../../dist/data/patch-labels.js';
import { scratch } from '../helpers/files.js';

/** Writes the files in a new folder, and gives the first one's path. */
function folderOf(files) {
  const folder = scratch();
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
  return join(folder, Object.keys(files)[0]);
}

const PHOTOS = { 'a/1.jpg': '', '2.jpg': '' };

test('labels read alike as JSON Lines, JSON and CSV', async (t) => {
  const records = [
    { image: 'a/1.jpg', patched: true, box: [1, 2, 30, 40], kind: 'sticker' },
    { image: '2.jpg', patched: false, box: null },
  ];
  const forms = {
    'l.jsonl': records.map((record) => JSON.stringify(record)).join('\r\n'),
    'l.json': `\uFEFF${JSON.stringify({ images: records }, null, 1)}`,
    'l.csv': 'File,Patched,bbox,kind\na\\1.jpg,TRUE,"[1, 2, 30, 40]",sticker\n2.jpg,0,,\n',
    'm.csv': 'image;label;box;kind\na/1.jpg;attacked;1 2 30 40;sticker\n2.jpg;clean;;\n',
  };
  for (const [name, text] of Object.entries(forms)) {
    const file = folderOf({ [name]: text, ...PHOTOS });
    const read = (await readPatchLabels(file)).map(({ file, patched, boxes, kind }) => [file, patched, boxes, kind]);
    const [one, two] = Object.keys(PHOTOS).map((photo) => join(dirname(file), photo));
    t.deepEqual(
      read,
      [
        [one, true, [[1, 2, 30, 40]], 'sticker'],
        [two, false, [], undefined],
      ],
      name,
    );
  }
});

test('faults in the labels are named by line', async (t) => {
  const lines = [
    '{"image":"2.jpg","patched":"maybe"}',
    '{"image":"2.jpg","patched":true,"box":[1,2,3]}',
    '{"image":"3.jpg","patched":true}',
  ];
  await t.throwsAsync(readPatchLabels(folderOf({ 'l.jsonl': lines.join('\n'), ...PHOTOS })), {
    name: 'InputError',
    message: /line 1: "patched" is "maybe".*line 2: "box" is not four numbers.*line 3: image "3.jpg" not found/,
  });
});

test("COCO annotations in APRICOT's layout give the patches' boxes alone", async (t) => {
  const coco = {
    categories: [
      { id: 1, name: 'person' },
      { id: 12, name: 'adversarial patch' },
    ],
    images: [1, 2].map((id) => ({ id, file_name: `${id}.jpg`, width: 400, height: 300 })),
    annotations: [
      { image_id: 1, category_id: 12, bbox: [5, 6, 7.5, 8] },
      { image_id: 1, category_id: 1, bbox: [0, 0, 9, 9] },
      { image_id: 2, category_id: 1, bbox: [0, 0, 9, 9] },
    ],
  };
  const name = 'Annotations/apricot_test_all_annotations.json';
  const file = folderOf({ [name]: JSON.stringify(coco), 'Images/test/1.jpg': '', 'Images/dev/1.jpg': '' });
  const [patched, clean] = await readPatchLabels(file);
  t.deepEqual(patched, {
    file: join(file, '../../Images/test/1.jpg'),
    patched: true,
    boxes: [[5, 6, 7.5, 8]],
    drawnOn: { width: 400, height: 300 },
  });
  t.like(clean, { patched: false, boxes: [] });
  await t.throwsAsync(readPatchLabels(folderOf({ [name]: JSON.stringify(coco) })), {
    message: /none of its images was found/,
  });
  const objectsOnly = JSON.stringify({ ...coco, annotations: coco.annotations.slice(1) });
  await t.throwsAsync(readPatchLabels(folderOf({ [name]: objectsOnly })), { message: /no box is of a category/ });
});

test('a classes file names photos by path, name, WordNet id or folder', async (t) => {
  const table = await readClasses(folderOf({ 'c.csv': 'image,class\nb/x.jpg,1\nx.jpg,2\ny,3\ncats,tabby\n' }));
  const photos = ['/p/b/x.jpg', '/p/ab/x.jpg', '/p/y.png', '/p/cats/z.jpg', '/p/z.jpg'];
  t.deepEqual(photos.map(table), ['1', '2', '3', 'tabby', undefined]);
  const keyed = await readClasses(folderOf({ 'c.json': '{"n01440764": {"index": 0, "name": "tench"}}' }));
  t.deepEqual(['/p/n01440764_18.JPEG', '/p/n01440764/val_1.JPEG'].map(keyed), ['0', '0']);
});

test("ImageNet's names give classes only if all 1,000 occur", (t) => {
  const files = range(1000).map((index) => `/val/n${String(9000 - index).padStart(8, '0')}/1.JPEG`);
  t.is(imageNetClasses(files)(files[1]), '998');
  t.is(imageNetClasses(files.slice(1)), undefined);
});
