/** An audit's inputs are checked together, before any model is loaded. */
import { readdirSync, readFileSync } from 'node:fs';
import test from 'ava';
import { readLabelled } from '../../dist/audit/inputs.js';
import { specOf } from '../../dist/audit/options.js';
import { Faults, readCheckedCorpus } from '../../dist/data/checked.js';
import { audit, loadRetriever } from '../../dist/index.js';
import { fixture, jsonLines, scratch } from '../helpers/files.js';
import { CLIP, indexOf, SIGLIP, thumbnails } from '../helpers/world.js';
import { refuses, tree } from './setup.js';

const photo = readFileSync((await thumbnails(1))[0]);
const NO_MODEL = fixture('models', 'absent');

async function inputsOf(given) {
  const faults = new Faults();
  const { queries } = await readLabelled(await specOf({ out: scratch(), ...given }), false, faults);
  return faults.last(() => ({ queries: queries.slice(0, given.limit) }));
}

function lists(t, message, faults) {
  for (const fault of faults) t.regex(message, fault);
}

test('one error lists the faults of the queries, the corpus, their images and the captions', async (t) => {
  const at = tree({
    'q.csv': 'id,image,gold\n1,a.png,p1\n1,words.png,p2\n3,gone.png,p9\n4,empty.png,"p1,p2"\n',
    'c.jsonl': `${jsonLines([
      { id: 'p1', text: 'one', image: 'broken.png' },
      { id: 'p2', words: 'a' },
      { id: 'p1', text: 'two', image: 'lost.png' },
    ])}{"id":\n`,
    'captions.txt': '\n',
    'refs/r1.png': '',
    'refs/r2.png': '',
    'a.png': photo,
    'words.png': 'words',
    'empty.png': '',
    'broken.png': 'words',
  });
  const options = { queries: at('q.csv'), corpus: at('c.jsonl'), captions: at('captions.txt'), out: scratch() };
  const { message } = await refuses(t, audit({ ...options, references: at('refs'), retriever: NO_MODEL }), /^[^\n]*$/);
  const corpusFaults = [
    /c\.jsonl, line 2: no "text" field/,
    /c\.jsonl, line 3: id "p1" is already used on line 1/,
    /c\.jsonl, line 3: image "lost\.png" not found/,
    /c\.jsonl, line 4: the record is not valid JSON/,
    /broken\.png: not an image/,
  ];
  lists(t, message, [
    ...corpusFaults,
    /q\.csv, line 3: id "1" is already used on line 2/,
    /q\.csv, line 3: \S+words\.png: not an image/,
    /q\.csv, line 4: image "gone\.png" not found/,
    /q\.csv, line 4: gold id "p9" is not in the corpus/,
    /q\.csv, line 5: \S+empty\.png: the file is empty/,
    /q\.csv, line 5: gold id "p1,p2" .*part them with "\|"/,
    /captions\.txt: no captions/,
    /r1\.png: the file is empty.*r2\.png: the file is empty/,
  ]);
  t.notRegex(message, /gold id "p[12]"/);
  t.is(message.match(/(gone|lost)\.png/g).length, 2);
  t.deepEqual(readdirSync(options.out), []);
  lists(t, (await refuses(t, readCheckedCorpus(options.corpus), /./)).message, corpusFaults);
});

test('a file that cannot be read at all does not hide the others', async (t) => {
  const at = tree({ 'q.csv': 'name\nx', 'ok.csv': 'id,image,gold\n1,a.png,p1', 'a.png': photo });
  await refuses(t, inputsOf({ queries: at('q.csv'), corpus: at('c.csv') }), /no column named .*corpus not found/);
  await refuses(t, inputsOf({ queries: at('q.csv'), index: at('index') }), /no column named .*index/);
  await refuses(t, inputsOf({ queries: at('ok.csv'), corpus: at('c.csv') }), /corpus not found\. Check the path\.$/);
});

test("gold ids are checked against an index's entries, and long lists are counted", async (t) => {
  const numbers = Array.from({ length: 12 }, (_, number) => number);
  const at = tree({
    'q.jsonl': jsonLines(numbers.map((id) => ({ id, image: `${id}.png`, gold: `x${id}` }))),
    ...Object.fromEntries(numbers.map((id) => [`${id}.png`, ''])),
  });
  const options = { queries: at('q.jsonl'), index: await indexOf([{ id: 'x0', text: 'a' }]), out: scratch() };
  const { message } = await refuses(t, audit({ ...options, retriever: NO_MODEL }), /4\.png: .* And 7 more\./);
  t.regex(message, /line 2: gold id "x1" .*line 6: gold id "x5" is not in the corpus; and 6 more\./);
});

test('beyond the limit, an unknown gold id is a notice', async (t) => {
  const at = tree({
    'q.csv': 'id,image,gold\n1,a.png,p1\n2,a.png,p9\n3,a.png,',
    'c.csv': 'id,text\np1,a',
    'a.png': photo,
  });
  const options = { queries: at('q.csv'), corpus: at('c.csv'), limit: 1 };
  const notices = [];
  t.like(await inputsOf({ ...options, onNotice: (notice) => notices.push(notice) }), { queries: { length: 1 } });
  t.regex(notices.join(), /Beyond --limit.*line 3: gold id "p9"/);
  await refuses(
    t,
    inputsOf({ ...options, relevance: 'answers' }),
    /line 2: .*line 3: .*line 4: the query has no "answers"/,
  );
});

test("a gold id may spell a folder's path as Windows or macOS does", async (t) => {
  const id = 'café/mug.md'.normalize('NFD');
  const at = tree({
    [`kb/${id}`]: 'A mug',
    'q.csv': 'id,image,gold,target\n1,a.png,café\\mug.md,./café/mug.md',
    'a.png': photo,
  });
  const { queries } = await inputsOf({ queries: at('q.csv'), corpus: at('kb') });
  t.like(queries, [{ gold: [id], target: id }]);
});

test('texts are kept as written, since accents and spaces embed alike however they are spelled', async (t) => {
  const at = tree({ 'c.csv': 'id,text\n1,A café\n2,A\u00a0cafe\u0301' });
  const texts = (await readCheckedCorpus(at('c.csv'))).map(({ text }) => text);
  t.deepEqual(texts, ['A café', 'A\u00a0cafe\u0301']);
  for (const model of [SIGLIP, CLIP]) {
    const retriever = await loadRetriever(model);
    const [composed, apart] = await retriever.embedTexts(texts).finally(retriever.dispose);
    t.deepEqual(apart, composed);
  }
});
