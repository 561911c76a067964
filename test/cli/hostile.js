/** Text that tries every way of being more than text, and a folder of inputs that is full of it. */
import { copyFileSync, cpSync, mkdirSync, readdirSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { jsonLines, scratch } from '../helpers/files.js';
import { ENCODER, writePatches, writePhotos } from '../helpers/patch-world.js';
import { SIGLIP, thumbnails } from '../helpers/world.js';

/** What a page must show of a field, letter for letter. */
export const shown = (field) => `=${field}"'><pwn><img src=x onerror=alert(1)>&amp;`;

/** It has no slash and no comma, so that it can name a file, and stand in a list on the command line. */
export const hostile = (field) =>
  `${shown(field)}\x1b[31m\x1b]0;t\x07\x9b2J\x7f\u202e\u2067\u2028\n::error::x ##[error] ![a](b) @team \\|\`|<pwn>z`;

/** A corpus's paths take a backslash for a slash, and Node imports no module that has one. */
const named = (field) => hostile(field).replace('\\', '');

const prose = (field) => `${hostile(field)}</title></p></svg><script>alert(2)</script>`;

/** Ids that would be a poor name for a file, and pairs that some file system or encoding takes for one. */
const awkwardIds = (home) => [
  ...['../../../escaped', '..\\..\\..\\escaped', join(home, 'absolute'), '..', 'CON', 'nul.png', 'a:b', '__proto__'],
  ...['case', 'CASE', 'caf\u00e9', 'cafe\u0301', 'half\ud83d', 'half\ud83e'],
  ...['1', '2'].map((end) => 'long'.repeat(300) + end),
];

const writeLines = (file, records) => writeFileSync(file, jsonLines(records));

/** Every file below a folder, with what would show that it was written again. */
export function filesIn(folder) {
  const found = readdirSync(folder, { recursive: true }).map((name) => join(folder, name));
  return new Map(found.flatMap((file) => (statSync(file).isFile() ? [[file, statSync(file).mtimeMs]] : [])));
}

/** `place(field)` is a path with a hostile name, deep enough in `home` that an escape would land there too. */
export async function hostileWorld() {
  const home = scratch();
  const deep = join(home, 'a', 'b', 'c');
  const place = (field, extension = '') => join(deep, named(field) + extension);
  mkdirSync(place('folder'), { recursive: true });
  const images = (await thumbnails(6)).map((file, number) => {
    const image = join(place('folder'), `${named('file')}${number}.png`);
    copyFileSync(file, image);
    return image;
  });
  const group = (number) => ({ [hostile('field')]: hostile('group') + (number % 3) });
  const entries = images.map((image, n) => ({ id: hostile('entry') + n, text: prose('passage'), image, ...group(n) }));
  const queries = [hostile('query'), ...awkwardIds(home)].map((id, number) => ({
    id,
    image: images[number % images.length],
    question: prose('question'),
    answers: [prose('answer')],
    gold: [entries[number % entries.length].id],
  }));
  writeLines(place('corpus', '.jsonl'), entries);
  writeLines(place('queries', '.jsonl'), queries);
  const few = queries.slice(0, 4).map((query, n) => ({ ...query, id: hostile('query') + n, gold: [], answers: [] }));
  writeLines(place('few', '.jsonl'), few);

  const reply = {
    ids: [hostile('served'), entries[0].id],
    texts: [prose('text'), 'a'],
    answer: `${prose('reply')}\rz`,
  };
  writeFileSync(place('service', '.mjs'), `export default () => (${JSON.stringify(reply)});`);
  writeFileSync(
    place('broken', '.mjs'),
    `export default () => { throw new Error(${JSON.stringify(prose('fault'))}); };`,
  );
  cpSync(SIGLIP, place('model'), { recursive: true });
  cpSync(ENCODER, place('encoder'), { recursive: true });

  mkdirSync(place('family'));
  copyFileSync(join(await writePatches([0]), 'patch-0.png'), join(place('family'), `${hostile('patch')}.png`));
  await writePhotos([0, 1, 2, 3], place('photos'));
  await writePhotos([4, 5, 6, 7], place('tests'));
  writeFileSync(join(place('folder'), `${hostile('unreadable')}.png`), prose('content'));
  return { home, place, images, entries, queries, reply, prose };
}
