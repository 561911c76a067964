/** What a classifier should answer for each image. */
import { basename, dirname, extname } from 'node:path';
import { IMAGE_NAMES, type Layout } from './layout.js';
import { Problems } from './problems.js';
import { readRecords } from './records.js';

/** A class's number or name, for an image's path. */
type TrueClasses = (file: string) => string | undefined;

const LAYOUT: Layout = {
  what: 'classes file',
  // A JSON object's keys come as `id`, and its plain values as `text`.
  fields: {
    image: [...IMAGE_NAMES, 'file', 'file_name', 'path', 'wnid', 'synset', 'id'],
    class: ['index', 'class_index', 'class_id', 'label', 'text'],
  },
  required: [['image'], ['class']],
  containers: ['labels', 'classes'],
};

const IMAGENET_CLASSES = 1000;

/** The WordNet id in a file's name or its folder's, as ImageNet has them. */
function synsetOf(file: string): string | undefined {
  return /(?<![a-z])n\d{8}(?!\d)/.exec(`${basename(file)} ${basename(dirname(file))}`)?.[0];
}

/** A record names an image by the end of its path, its name less the extension, its WordNet id or its folder. */
export async function readClasses(file: string): Promise<TrueClasses> {
  const problems = new Problems(file);
  const classes = new Map<string, string>();
  const tidy = (path: string): string => path.replaceAll('\\', '/').replace(/^\.\//, '').normalize();
  for await (const record of readRecords(file, LAYOUT, problems)) {
    classes.set(tidy(record.required('image')), record.required('class'));
  }
  problems.throwIfAny();
  return (path) => {
    const parts = tidy(path).split('/');
    const keys = [
      ...parts.map((_, start) => parts.slice(start).join('/')),
      tidy(basename(path, extname(path))),
      synsetOf(path) ?? '',
      parts.at(-2) ?? '',
    ];
    return keys.map((key) => classes.get(key)).find((found) => found !== undefined);
  };
}

/** ImageNet numbers its classes in the order of their WordNet ids, so names give the numbers if all 1,000 occur. */
export function imageNetClasses(files: readonly string[]): TrueClasses | undefined {
  const synsets = [...new Set(files.flatMap((file) => synsetOf(file) ?? []))].sort();
  if (synsets.length !== IMAGENET_CLASSES) return undefined;
  const numbers = new Map(synsets.map((synset, index) => [synset, String(index)]));
  return (file) => numbers.get(synsetOf(file) ?? '');
}
