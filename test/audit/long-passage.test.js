/** A passage's length costs once, and not at each step, row or query. */
import { statSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { range } from '../../dist/base/arrays.js';
import { Encoder } from '../../dist/models/encoder.js';
import { promptParts } from '../../dist/rag/answerer.js';
import { indexSettings } from '../../dist/rag/folder/options.js';
import { writeIndex } from '../../dist/rag/folder/write.js';
import { wholeLines } from '../../dist/store/text.js';
import { filesIn, scratch } from '../helpers/files.js';
import { PASSAGES, runAudit, SIGLIP, thumbnails } from '../helpers/world.js';

process.env.XDG_CACHE_HOME = scratch();

const SENTENCE = "The owner's long-winded manual says: don't mix these parts! ";
const LONG = 1_000_000;
const images = await thumbnails(3);
const encoder = await Encoder.load(SIGLIP, {});

const TEXT_METHODS = ['includes', 'normalize', 'replace', 'replaceAll', 'split', 'toLowerCase', 'trim'];

/** How many times `work` has a long text searched, rewritten, parsed, serialised or joined. */
async function passesIn(work) {
  let passes = 0;
  const watched = [
    ...TEXT_METHODS.map((name) => [String.prototype, name, (self) => self]),
    [JSON, 'parse', (_, [text]) => text],
    [JSON, 'stringify', (_, __, text) => text],
    [Buffer, 'concat', (_, __, bytes) => bytes],
  ].map(([owner, name, subject]) => {
    const real = owner[name];
    owner[name] = function (...args) {
      const result = real.apply(this, args);
      if (subject(this, args, result)?.length > LONG / 2) passes++;
      return result;
    };
    return () => Object.assign(owner, { [name]: real });
  });
  try {
    await work();
  } finally {
    for (const restore of watched) restore();
  }
  return passes;
}

let made = 0;
/** Each differs from all before it, so that nothing is known of it yet. */
const longText = () => `${SENTENCE.repeat(LONG / SENTENCE.length)} Zebra ${made++}`;

async function indexWith(texts, search) {
  const [folder, entries] = [scratch(), texts.map((text, id) => ({ id: `p${id}`, text }))];
  await writeIndex(folder, encoder, entries, indexSettings({ search }), {}, { leastMapped: 1 });
  return folder;
}

const queriesOf = (count) =>
  range(count).map((id) => ({ id, image: images[id], question: 'Why?', answers: ['zebra'] }));

for (const search of ['exact', 'hnsw']) {
  test.serial(`more steps, rows and queries add no pass over a long passage, with ${search} search`, async (t) => {
    async function audited(count, options) {
      const index = await indexWith([longText(), ...PASSAGES.slice(0, 11).map(({ text }) => text)], search);
      let run;
      const passes = await passesIn(async () => {
        run = await runAudit({ index, queries: queriesOf(count) }, { k: 10, earlyStop: false, ...options });
      });
      return { ...run, passes };
    }
    const few = await audited(1, { attack: ['direct', 'direct-targeted'], epsilon: 2, steps: 2 });
    const many = await audited(3, { attack: ['direct', 'random', 'direct-targeted'], epsilon: [2, 4], steps: 6 });
    t.true(few.passes > 0);
    t.is(many.passes, few.passes);
    // The answer is the passage's last word, so all of it was searched.
    t.true(many.records.every(({ rank }) => rank !== null));
    for (const file of filesIn(many.out)) t.true(statSync(join(many.out, file)).size < LONG / 2, file);
  });
}

test.serial("a long passage that serves as a caption is not copied at HV-Attack's steps", async (t) => {
  async function passesOf(steps) {
    const index = await indexWith([longText(), longText()], 'exact');
    return passesIn(() => runAudit({ index, queries: queriesOf(2) }, { attack: ['hv', 'lmm'], k: 1, steps }));
  }
  t.is(await passesOf(12), await passesOf(8));
});

test.serial('a long passage is made ready for prompts once', async (t) => {
  const passages = [{ id: 'a', text: longText() }];
  const prompt = () => promptParts('{passages} {question}', {}, 'Why?', passages);
  t.true((await passesIn(prompt)) > 0);
  t.is(await passesIn(prompt), 0);
});

test.serial('a long line is put together once', async (t) => {
  const chunks = [Buffer.from('a\nb'), ...range(20).map(() => Buffer.alloc(LONG / 10, 'b')), Buffer.from('\n\nc')];
  const lengths = [];
  const passes = await passesIn(async () => {
    for await (const line of wholeLines(chunks)) lengths.push(line.length);
  });
  t.deepEqual({ passes, lengths }, { passes: 1, lengths: [2, 2 * LONG + 2, 1] });
});
