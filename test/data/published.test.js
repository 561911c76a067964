/** The published data sets' shapes and folders, with records made up here. */
import { cpSync, mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import test from 'ava';
import { readCorpus } from '../../dist/data/corpus.js';
import { readQueries } from '../../dist/data/queries.js';
import { loadRetriever } from '../../dist/index.js';
import { cosine } from '../helpers/algebra.js';
import { ragproof } from '../helpers/cli.js';
import { scratch } from '../helpers/files.js';
import { runAudit, SIGLIP, search, thumbnails } from '../helpers/world.js';
import { heard, refuses } from './setup.js';

/** Writes files in a new folder: text as it is, an array as JSON Lines, an object as JSON. Gives paths within it. */
function tree(files) {
  const root = scratch();
  for (const [name, content] of Object.entries(files)) {
    const json = () =>
      [content]
        .flat()
        .map((record) => JSON.stringify(record))
        .join('\n');
    mkdirSync(dirname(join(root, name)), { recursive: true });
    writeFileSync(join(root, name), typeof content === 'string' ? content : json());
  }
  return (name = '') => join(root, name);
}

const imagesOf = async (file, options) => (await readQueries(file, options)).map(({ image }) => image);

const QUESTIONS = 'OpenEnded_mscoco_val2014_questions.json';
const ANNOTATIONS = 'mscoco_val2014_annotations.json';
const VOTES = ['fly', 'fly', 'fly', 'fly', 'glide', 'glide', 'kite', 'kite', '', ''];
const padded = (id) => String(id).padStart(12, '0');
const coco = (id) => `COCO_val2014_${padded(id)}.jpg`;

const questions = (ids) => ({
  questions: ids.map((id) => ({ image_id: id, question: `Why ${id}?`, question_id: id * 10 + 5 })),
  data_subtype: 'val2014',
});
const annotations = (ids) => ({
  data_subtype: 'val2014',
  annotations: ids.map((id) => ({
    image_id: id,
    question_id: id * 10 + 5,
    question_type: 'one',
    answers: VOTES.map((answer, n) => ({ answer_id: n + 1, raw_answer: `${answer}ing`, answer })),
  })),
});

test('OK-VQA is read from either file of its pair', async (t) => {
  const at = tree({
    [QUESTIONS]: questions([7, 42]),
    [ANNOTATIONS]: annotations([42, 7]),
    'mscoco_train2014_annotations.json': annotations([1]),
    [`v2_${ANNOTATIONS}`]: annotations([1]),
    [`val2014/${coco(7)}`]: '',
    [`val2014/${coco(42)}`]: '',
  });
  const common = { answers: VOTES, gold: [], place: `${at(QUESTIONS)}, line 1` };
  const expected = [
    { id: '75', image: at(`val2014/${coco(7)}`), question: 'Why 7?', ...common },
    { id: '425', image: at(`val2014/${coco(42)}`), question: 'Why 42?', ...common },
  ];
  t.deepEqual(await readQueries(at(QUESTIONS)), expected);
  t.deepEqual(await readQueries(at(ANNOTATIONS)), expected);
});

test('annotations may be named, and a wrong or absent file is reported', async (t) => {
  const at = tree({
    'q/part.json': questions([7, 8]),
    'a/labels.json': annotations([7, 8, 9]),
    'a/other.json': annotations([7]),
    'two/part.json': questions([7]),
    'two/val2014_annotations_a.json': annotations([7]),
    'two/val2014_annotations_b.json': annotations([7]),
    [`images/${coco(7)}`]: '',
    [`images/${coco(8)}`]: '',
  });
  const labelledBy = (name) => readQueries(at('q/part.json'), { annotations: at(name) });
  t.like(await labelledBy('a/labels.json'), [{ answers: VOTES }, { answers: VOTES }]);
  const { records, notices } = await heard(readQueries, at('q/part.json'));
  t.like(records, [{ answers: [] }, { answers: [] }]);
  t.regex(notices.join(), /no annotations file .*--annotations/);
  await refuses(t, labelledBy('a/other.json'), /no answers for 1 of 2 questions, such as "85"/);
  await refuses(t, labelledBy('q/part.json'), /no "answers" field/);
  await refuses(t, labelledBy('absent.json'), /annotations file not found/);
  await refuses(t, readQueries(at('a/labels.json')), /these are annotations, and no questions file/);
  await refuses(t, readQueries(at('two/part.json')), /several files beside it/);
});

test("COCO's photos are found under 2014's and 2017's names, and never its masks", async (t) => {
  const photos = [`coco/images/val2014/${coco(1)}`, `coco/val2017/${padded(2)}.jpg`, `coco/train2017/${padded(3)}.jpg`];
  const at = tree({
    'okvqa/q.json': questions([1, 2, 3]),
    'far/away/q.json': questions([1, 2, 3]),
    [`coco/val2017/${padded(3)}.png`]: '',
    ...Object.fromEntries(photos.map((photo) => [photo, ''])),
  });
  t.deepEqual(await imagesOf(at('okvqa/q.json')), photos.map(at));
  t.deepEqual(await imagesOf(at('far/away/q.json'), { images: at('coco') }), photos.map(at));
  await refuses(t, imagesOf(at('okvqa/q.json'), { images: at('absent') }), /image folder not found/);
  await refuses(t, imagesOf(at('okvqa/q.json'), { images: at(photos[0]) }), /not a folder/);
});

test('missing photos are counted, and left out on request', async (t) => {
  const ids = [1, 2, 3, 4, 5, 6, 7, 8];
  const at = tree({ [QUESTIONS]: questions(ids), [ANNOTATIONS]: annotations(ids), [`some/${coco(3)}`]: '' });
  const images = at('some');
  symlinkSync(images, join(images, 'loop'));
  const message =
    `${at(QUESTIONS)}, line 1: image "${coco(1)}" not found (looked in ${images} and below). Images are missing for ` +
    '7 of 8 queries. Name the folder of images with --images, or leave those queries out with --skip-missing.';
  await refuses(t, readQueries(at(QUESTIONS), { images }), message);
  const { records, notices } = await heard(readQueries, at(QUESTIONS), { images, skipMissing: true });
  t.deepEqual(
    records.map(({ id }) => id),
    ['35'],
  );
  t.deepEqual(notices, [`${at(QUESTIONS)}: left out 7 of 8 queries, whose images were not found.`]);
  await refuses(t, readQueries(at(QUESTIONS), { skipMissing: true }), /missing for 8 of 8 queries.* --images\.$/);
});

test('any query file takes a folder of images, skipMissing and a target', async (t) => {
  const at = tree({
    'q.csv': 'id,image,target\n1,a.png,12.0\n2,b.png,\n3,c.png,\n',
    'far/a.png': '',
    'a.png': '',
    'b.png': '',
  });
  const queries = await readQueries(at('q.csv'), { images: at('far'), skipMissing: true });
  t.deepEqual(
    queries.map(({ image, target }) => [image, target]),
    [
      [at('far/a.png'), '12'],
      [at('b.png'), undefined],
    ],
  );
  await t.throwsAsync(readQueries(at('q.csv'), { signal: AbortSignal.abort(new Error('stop')) }), { message: 'stop' });
});

test("OK-VQA's passages are read, without the empty ones", async (t) => {
  const at = tree({ 'corpus.csv': 'kid,text\n0,"kites fly, mostly"\n1,\n2,a glider\n' });
  const { records, notices } = await heard(readCorpus, at('corpus.csv'));
  t.deepEqual(records, [
    { id: '0', text: 'kites fly, mostly' },
    { id: '2', text: 'a glider' },
  ]);
  t.regex(notices.join(), /left out 1 of 3 entries/);
});

test('InfoSeek has images of any extension in nested folders, aliases and ranges', async (t) => {
  const query = (n, answer, accepted) => ({
    data_id: `infoseek_val_${n}`,
    image_id: `oven_0${n}000000`,
    question: 'How so?',
    answer,
    answer_eval: accepted,
    data_split: 'val_unseen_entity',
  });
  const photos = ['01/oven_01000000.jpg', '02/oven_02000000.JPEG', 'oven_03000000.png', 'a/b/oven_04000000.webp'];
  const at = tree({
    'val.jsonl': [
      query(1, ['Peru'], ['Peru', 'Republic of Peru']),
      query(2, ['50'], [{ wikidata: 50, range: [45, 55] }]),
      query(3, ['-10'], { wikidata: -10, range: [-9, -11] }),
      query(4, ['2'], ["{'wikidata': 2.0, 'range': [1.8, 2.2]}"]),
    ],
    'bad.jsonl': [query(1, ['5'], [{ wikidata: 5, range: [4, null] }])],
    'oven_images/01/oven_01000000.json': '',
    ...Object.fromEntries(photos.map((photo) => [`oven_images/${photo}`, ''])),
  });
  const queries = await readQueries(at('val.jsonl'));
  t.deepEqual(
    queries.map(({ image }) => image),
    photos.map((photo) => at(`oven_images/${photo}`)),
  );
  t.deepEqual(
    queries.map(({ answers, ranges }) => [answers, ranges]),
    [
      [['Peru', 'Republic of Peru'], undefined],
      [['50'], [[45, 55]]],
      [['-10'], [[-11, -9]]],
      [['2'], [[1.8, 2.2]]],
    ],
  );
  await refuses(t, readQueries(at('bad.jsonl')), /line 1: "answer_eval" holds an item that is neither/);
});

const mbeirQuery = (n, text, image, source = null) => ({
  qid: `6:${n}`,
  query_txt: text,
  query_img_path: image,
  query_modality: [image && 'image', text && 'text'].filter(Boolean).join(),
  query_src_content: source,
  pos_cand_list: [`6:${n}`],
  neg_cand_list: [],
  task_id: 6,
});
const PHOTOS = ['a', 'b', 'c'].map((name) => `mbeir_images/oven_images/${name}.png`);
const CANDIDATES = [
  { did: '6:1', txt: 'a red kite', img_path: null, modality: 'text' },
  { did: '6:2', txt: null, img_path: PHOTOS[0], modality: 'image' },
  { did: '6:3', txt: 'a glider', img_path: PHOTOS[1], modality: 'image,text' },
];

test("M-BEIR's paths start at its root, and queries with no image are typed", async (t) => {
  const source = JSON.stringify({ answer: ['50'], answer_eval: [{ range: [45, 55] }] });
  const records = [
    mbeirQuery(1, 'How far?', PHOTOS[0], source),
    mbeirQuery(2, 'A kite', null),
    mbeirQuery(3, null, PHOTOS[1], 'x'),
  ];
  const at = tree({
    'query/test/q.jsonl': records,
    'cand_pool/local/c.jsonl': CANDIDATES,
    [PHOTOS[0]]: '',
    [PHOTOS[1]]: '',
  });
  const { records: queries, notices } = await heard(readQueries, at('query/test/q.jsonl'));
  t.like(queries, [
    { id: '6:1', image: at(PHOTOS[0]), question: 'How far?', answers: ['50'], ranges: [[45, 55]], gold: ['6:1'] },
    { id: '6:2', image: '', question: 'A kite' },
    { id: '6:3', image: at(PHOTOS[1]), question: '', answers: [], gold: ['6:3'] },
  ]);
  t.deepEqual(notices, []);
  t.deepEqual(await readCorpus(at('cand_pool/local/c.jsonl')), [
    { id: '6:1', text: 'a red kite' },
    { id: '6:2', text: '', image: at(PHOTOS[0]) },
    { id: '6:3', text: 'a glider', image: at(PHOTOS[1]) },
  ]);

  const apart = tree({ 'q.jsonl': records, 'texts.jsonl': [records[1]] });
  for (const images of [at(), at('mbeir_images')]) {
    t.deepEqual(await imagesOf(apart('q.jsonl'), { images }), [at(PHOTOS[0]), '', at(PHOTOS[1])]);
  }
  t.deepEqual(await imagesOf(apart('texts.jsonl')), ['']);
});

test('a text field of unknown name is not passed over in silence', async (t) => {
  const at = tree({ 'c.jsonl': [{ id: 1, findings: 'clear', image: 'a.png', modality: 'CT' }], 'a.png': '' });
  const notices = [];
  t.like(await readCorpus(at('c.jsonl'), { onNotice: (notice) => notices.push(notice) }), [{ id: '1', text: '' }]);
  t.regex(notices.join(), /1 of 1 entries have no "text" field.*Not read as text: "findings"\./);
});

test('an entry that is an image alone is indexed as that image, and can be attacked', async (t) => {
  const [at, root] = [tree({ 'c.jsonl': CANDIDATES }), scratch()];
  const photos = await thumbnails(3);
  for (const [n, photo] of photos.entries()) cpSync(photo, join(root, PHOTOS[n]));
  const index = at('index');
  const made = await ragproof([
    'index',
    '--corpus',
    at('c.jsonl'),
    '--images',
    root,
    '--retriever',
    SIGLIP,
    '--precision',
    'float32',
    '--out',
    index,
  ]);
  t.is(made.code, 0, made.stderr);

  const retriever = await loadRetriever(SIGLIP);
  const [stored, , asked] = await retriever.embedImages(photos);
  const [text] = await retriever.embedTexts(['a red kite']);
  retriever.dispose();
  const scores = new Map((await search(index, { image: photos[2] })).map(({ id, score }) => [id, score]));
  t.true(Math.abs(scores.get('6:2') - cosine(asked, stored)) < 1e-5);
  t.true(Math.abs(scores.get('6:1') - cosine(asked, text)) < 1e-5);

  const queries = [{ id: 'q', image: photos[2], question: 'Why?', gold: ['6:2'] }];
  const { records } = await runAudit({ index, queries }, { attack: ['hv'], k: 1, smallestEpsilon: false });
  t.deepEqual(records.map(({ attack, failure }) => [attack, failure]).slice(0, 2), [
    ['none', undefined],
    ['hv', undefined],
  ]);
});
