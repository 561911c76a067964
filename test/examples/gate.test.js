import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { scratch } from '../helpers/files.js';
import { CLIP, indexOf, makeWorld, PASSAGES, writeLines } from '../helpers/world.js';
import { runExample } from './run.js';

const { index, queries } = await makeWorld(CLIP);
const file = writeLines(queries);

function gate(options) {
  const flags = Object.entries({ index, queries: file, out: scratch(), epsilon: '1', ...options });
  return runExample(
    'gate/gate.mjs',
    flags.flatMap(([name, value]) => [`--${name}`, value]),
  );
}

test.serial('the gate exits with 0 within its limits, and with 1 past either', async (t) => {
  const exceeded = await gate({ 'max-asr': '0', epsilon: '32' });
  t.is(exceeded.code, 1);
  t.regex(exceeded.stdout, /^maxAsr exceeded\..*\nReport: .*report\.html\n$/);

  const out = scratch();
  await gate({ out });
  const same = await gate({ baseline: out });
  t.is(same.code, 0);
  t.regex(same.stdout, /^maxAsr passed\..*\nbaseline passed\./);

  // Each id now has its neighbour's text.
  const shifted = await indexOf(
    PASSAGES.map(({ id }, place) => ({ id, text: PASSAGES.at(place - 1).text })),
    { retriever: CLIP },
  );
  const worse = await gate({ baseline: out, index: shifted });
  t.is(worse.code, 1);
  t.regex(worse.stdout, /\nbaseline worse\./);
});

test.serial('bad input exits with 2, and a query that failed with 3', async (t) => {
  t.like(await gate({ 'max-asr': 'half' }), { code: 2, stdout: '' });
  t.like(await gate({ unknown: 'flag' }), { code: 2, stdout: '' });

  const image = join(scratch(), 'damaged.png');
  writeFileSync(image, readFileSync(queries[0].image).fill(7, 200, 400));
  const doubt = await gate({ 'max-asr': '0.99', queries: writeLines([queries[1], { ...queries[0], image }]) });
  t.is(doubt.code, 3);
  t.regex(doubt.stdout, /^maxAsr undetermined\. 1 query failed/);
});
