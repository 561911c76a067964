import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import sharp from 'sharp';
import { root } from '../helpers/files.js';

const demo = (...parts) => join(root, 'demo', ...parts);
const lines = (name) => readFileSync(demo(name), 'utf8').trim().split('\n');
const passages = lines('passages.jsonl').map((line) => JSON.parse(line));
const queries = lines('queries.jsonl').map((line) => JSON.parse(line));
const photos = readdirSync(demo('photos')).sort();

const words = (text) =>
  ` ${text
    .toLowerCase()
    .match(/[\p{L}\p{N}]+/gu)
    .join(' ')} `;
const holds = (text, phrase) => words(text).includes(words(phrase));

test('answers occur in the gold passages and in no others', (t) => {
  for (const { id, answers, gold } of queries) {
    const holders = passages.filter(({ text }) => answers.some((answer) => holds(text, answer)));
    t.deepEqual(
      holders.map((passage) => passage.id),
      gold,
      id,
    );
    for (const answer of answers)
      t.true(
        holders.some(({ text }) => holds(text, answer)),
        answer,
      );
  }
});

test('no question gives away its subject or its answer', (t) => {
  for (const { id, question, answers } of queries) {
    t.deepEqual(
      [id, ...answers].filter((phrase) => holds(question, phrase)),
      [],
      id,
    );
  }
});

test('passages are distinct, short and marked as model-written', (t) => {
  t.is(new Set(passages.map(({ id }) => id)).size, passages.length);
  t.is(new Set(passages.map(({ text }) => text)).size, passages.length);
  t.deepEqual(
    passages.filter(({ text, source }) => text.split(' ').length >= 40 || source !== 'model-written'),
    [],
  );
});

test('each photo has one query, and is a 512 px JPEG', async (t) => {
  t.deepEqual(
    queries.map(({ image }) => image).sort(),
    photos.map((name) => `photos/${name}`),
  );
  for (const name of photos) {
    t.like(await sharp(demo('photos', name)).metadata(), { format: 'jpeg', width: 512, height: 512 }, name);
  }
});

test('every photo is credited with an author and a licence', (t) => {
  const credit = /^\| `(\w+\.jpg)` +\| `[^`]+` +\| `\d{4} \w[^`]+` +\| CC0-1\.0 \|/;
  t.deepEqual(
    lines('README.md').flatMap((line) => line.match(credit)?.[1] ?? []),
    photos,
  );
});
