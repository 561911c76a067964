/** Damaged files give records or an InputError. RAGPROOF_FUZZ_RUNS sets the count for each kind of text file. */
import { writeFileSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import test from 'ava';
import fc from 'fast-check';
import { InputError } from '../../dist/base/errors.js';
import { readCaptions } from '../../dist/data/captions.js';
import { readClasses } from '../../dist/data/classes.js';
import { readCorpus } from '../../dist/data/corpus.js';
import { readPatchLabels } from '../../dist/data/patch-labels.js';
import { readQueries } from '../../dist/data/queries.js';
import { jsonLines } from '../helpers/files.js';
import { parquet, tree } from './setup.js';

const RUNS = Number(process.env.RAGPROOF_FUZZ_RUNS ?? 80);

const records = [1, 'b'].map((id) => ({
  id,
  text: 'Café, "best"\n',
  image: 'img/a.png',
  answers: ['a', { answer: 'b' }],
  answer_eval: [{ range: [1, 2] }],
  gold: [1],
  label: 1,
  box: [[1, 2, 3, 4]],
  meta: { shop: 7 },
}));
const csv = `Stock;;\n\nid;text;image;answers;gold;label;box;meta\n1.0;"Café; ""best""\n";img\\a.png;['a', "b"];1|2;1;[1,2,3,4];{}\n2.0;b;img/a.png;[1];;0;;\n`;
const coco = {
  categories: [{ id: 1, name: 'patch' }],
  images: [{ id: 1, file_name: 'img/a.png' }],
  annotations: [{ image_id: 1, category_id: 1, bbox: [1, 2, 3, 4], caption: 'A mug' }],
};
const markdown = '---\nid: &x 7\nimage: img/a.png\nanswers: [a, *x]\nmeta:\n  shop: "north"\n---\n# Café\n';

const READERS = [readCorpus, readQueries, readCaptions, readClasses, readPatchLabels];
const TOKENS = [
  ...'{}[]":,;|\\\'\n\r\t\0 -&*!\uFEFF',
  ...[
    'null',
    'NaN',
    '1e999',
    '12345678901234567891',
    '\\u0000',
    '\\ud800',
    '"__proto__":',
    '"toString":1,',
    '{}',
    '[]',
  ],
].map((token) => Buffer.from(token));

const edit = fc.record({
  at: fc.noBias(fc.nat(1 << 20)),
  removed: fc.oneof(fc.nat(1), fc.nat(12), fc.constant(0), fc.nat(400)),
  added: fc.oneof(fc.constantFrom(...TOKENS), fc.constantFrom(...TOKENS), fc.uint8Array({ maxLength: 3 })),
  overwrites: fc.boolean(),
});

function damage(bytes, { at, removed, added, overwrites }) {
  const start = at % (bytes.length + 1);
  return Buffer.concat([
    bytes.subarray(0, start),
    added,
    bytes.subarray(start + (overwrites ? added.length : removed)),
  ]);
}

for (const [name, content, readers, runs = RUNS] of [
  ['lines.jsonl', jsonLines(records), READERS],
  ['array.json', JSON.stringify({ data_subtype: '', data: records }, null, 1), READERS],
  ['keyed.json', JSON.stringify({ 1: records[0], b: records[1] }), READERS],
  ['coco.json', JSON.stringify(coco), [readPatchLabels, readCaptions]],
  ['table.csv', csv, READERS],
  ['marked.tsv', Buffer.from(`\uFEFF${csv.replaceAll(';', '\t').replace('"b"', 2)}`), READERS],
  ['packed.csv.gz', gzipSync(csv), [readCorpus]],
  ['page.md', markdown, [readCorpus, readQueries]],
  // Each of these starts a thread.
  ['types.parquet', parquet('types'), [readCorpus], RUNS / 8],
  ['plain.parquet', parquet('passages-none'), [readCorpus], RUNS / 8],
]) {
  test.serial(`a damaged ${name} is read or refused`, async (t) => {
    const at = tree({ [name]: content, 'img/a.png': '' });
    const path = name.endsWith('.md') ? at() : at(name);
    for (const read of readers) await t.notThrowsAsync(read(path));
    const property = fc.asyncProperty(fc.array(edit, { minLength: 1, maxLength: 3 }), async (edits) => {
      // Parquet's offsets would all be wrong after a change of length.
      const applied = edits.map((each) => ({ ...each, overwrites: each.overwrites || name.endsWith('.parquet') }));
      writeFileSync(at(name), applied.reduce(damage, Buffer.from(content)));
      for (const read of readers) {
        await read(path).catch((error) => {
          if (!(error instanceof InputError && error.message.startsWith(at()))) throw error;
        });
      }
    });
    await t.notThrowsAsync(fc.assert(property, { seed: 9, numRuns: Math.ceil(runs), includeErrorInReport: true }));
  });
}
