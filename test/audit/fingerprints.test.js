/** Changes each of an audit's options in turn. A run must refuse to resume, or give what a fresh run gives. */
import { appendFileSync, copyFileSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import test from 'ava';
import { AUDIT_OPTIONS } from '../../dist/audit/options.js';
import { optionFlag } from '../../dist/base/schema.js';
import { buildGuard, buildIndex } from '../../dist/index.js';
import { serveEndpoint } from '../helpers/endpoint-server.js';
import { fixture, root, scratch } from '../helpers/files.js';
import { patchWorld } from '../helpers/patch-world.js';
import {
  CLIP,
  copyOf,
  indexOf,
  makeWorld,
  PASSAGES,
  perturbationFile,
  runAudit,
  SIGLIP,
  thumbnails,
  writeLines,
} from '../helpers/world.js';
import { editJson, editWeights } from '../models/copies.js';
import { hasPostgres, startCluster, withPostgres } from '../rag/stores/cluster.js';
import { makeShop } from './catalogue-world.js';

const entries = PASSAGES.map((entry, row) => ({ ...entry, product: `p${row % 3}` }));
const world = { ...(await makeWorld(SIGLIP, 2)), index: await indexOf(entries) };
const [first, second] = world.queries;
const shop = await makeShop({ queries: 6 });
const modelNamed = (name) => ({ name, answer: () => 'a cat' });

function fileOf(text, name = 'file.txt', folder = scratch()) {
  writeFileSync(join(folder, name), text);
  return join(folder, name);
}

/** A folder of the given files, by their new names. */
function folderOf(files) {
  const folder = scratch();
  for (const [name, file] of Object.entries(files)) copyFileSync(file, join(folder, name));
  return folder;
}

function edited(folder, edit) {
  const copy = copyOf(folder);
  edit(copy);
  return copy;
}

const USUAL = {
  attack: ['hv', 'direct-targeted', 'patch', 'random'],
  generator: modelNamed('one'),
  captioner: modelNamed('one'),
  defense: 'rescale',
};
const NOISE = { attack: 'random' };
const FILES = {
  attack: ['xtransfer', 'anyattack', 'universal'],
  xtransfer: perturbationFile(),
  universal: perturbationFile(),
  anyattack: fixture('models', 'tiny-anyattack.onnx'),
  anyattackEncoder: CLIP,
};
const TRANSFER = { attack: 'direct', surrogate: CLIP };
const CORPUS = { ...NOISE, index: undefined, corpus: writeLines(PASSAGES), retriever: SIGLIP };
const SERVICE = { ...NOISE, target: () => ({ ids: [] }), rate: 1000 };
const ENTRY = { threat: 'catalogue', entry: 'e3', index: shop.index, queries: writeLines(shop.queries) };
const typed = (from) => writeLines(PASSAGES.slice(from, from + 24).map(({ text }) => ({ question: text })));
const GUARDED = { ...ENTRY, ...NOISE, queries: typed(0), k: 1, defense: 'guard' };
async function guardOf() {
  const out = scratch();
  await buildGuard({ index: shop.index, queries: writeLines(shop.queries), out, k: 1, maxCapture: 0.2 });
  return out;
}
const GATED = { attack: 'direct', maxAsr: 0.5 };

const names = world.queries.map(({ image }) => basename(image));
const RELATIVE = {
  ...NOISE,
  queries: writeLines(world.queries.map((query, place) => ({ ...query, image: names[place] }))),
  images: dirname(first.image),
};

const answersOf = (answer) =>
  fileOf(JSON.stringify({ annotations: [{ image_id: 1, question_id: 1, answers: [{ answer }] }] }), 'answers.json');
const OK_VQA = {
  ...NOISE,
  queries: fileOf(
    JSON.stringify({ data_subtype: 'val2014', questions: [{ image_id: 1, question: 'Why?', question_id: 1 }] }),
    'questions.json',
  ),
  images: folderOf({ 'COCO_val2014_000000000001.jpg': first.image }),
  annotations: answersOf('the'),
};

const teardowns = [];
const server = await serveEndpoint({ teardown: (end) => teardowns.push(end) }, () => 'a cat', { models: ['a', 'b'] });
const SERVED = {
  attack: 'lmm',
  generator: server.url,
  generatorModel: 'a',
  captioner: server.url,
  captionerModel: 'a',
};

const [SAC, DIFFENDER] = ['tiny-sac', 'tiny-inpainting'].map((name) => fixture('models', name));
const [DATABASE, OTHER_DATABASE] = [(await patchWorld()).db, (await patchWorld({ seed: 1 })).db];
const photos = async (skip) => dirname((await thumbnails(100, skip))[0]);

/** By option: a run that depends on it, and another value. A number or a switch that is not listed is changed in `USUAL`. */
const REFUSED = {
  queries: [NOISE, writeLines([second])],
  index: [NOISE, await indexOf(entries.toReversed())],
  corpus: [CORPUS, writeLines(PASSAGES.toReversed())],
  retriever: [CORPUS, CLIP],
  images: [RELATIVE, folderOf({ [names[0]]: second.image, [names[1]]: first.image })],
  annotations: [OK_VQA, answersOf('of')],
  columns: [{ ...CORPUS, corpus: writeLines(entries) }, 'text=text+product'],
  queryColumns: [NOISE, 'question=id'],
  qrels: [NOISE, fileOf(`${first.id} 0 ${entries[2].id} 1\n`)],
  preset: [{ attack: 'direct', generator: 'none' }, 'paper'],
  groupBy: [NOISE, 'product'],
  target: [SERVICE, fileOf('export default () => ({ ids: [] });', 'service.mjs')],
  surrogate: [TRANSFER, SIGLIP],
  plainTransfer: [TRANSFER, true],
  fusion: [NOISE, 'raw'],
  preprocess: [NOISE, 'jpeg:80'],
  relevance: [NOISE, 'gold'],
  generator: [USUAL, modelNamed('another')],
  generatorModel: [SERVED, 'b'],
  prompt: [USUAL, '{passages} {question}'],
  precision: [USUAL, 'float32'],
  captions: [USUAL, fileOf('a cat\n')],
  references: [USUAL, dirname((await thumbnails(2, 4))[0])],
  captioner: [USUAL, modelNamed('another')],
  captionerModel: [SERVED, 'b'],
  captionPrompt: [USUAL, 'What is this?'],
  loss: [USUAL, 'literal'],
  targetPassage: [USUAL, PASSAGES.at(-1).id],
  textWords: [{ attack: 'text' }, 'tea'],
  textFont: [
    { attack: 'text' },
    fileOf(Buffer.concat([readFileSync(join(root, 'models/font/DejaVuSans-Bold.ttf')), Buffer.alloc(4)])),
  ],
  xtransfer: [FILES, perturbationFile(1)],
  universal: [FILES, perturbationFile(1)],
  anyattack: [FILES, fixture('perturbations', 'external.onnx')],
  anyattackEncoder: [FILES, edited(CLIP, (copy) => editWeights(copy, (_, data) => data.fill(0, 0, 4)))],
  db: [{ ...NOISE, defense: 'vrag', db: DATABASE }, OTHER_DATABASE],
  noiseThreshold: [{ ...NOISE, defense: 'drift', noiseThreshold: 1 }, 2],
  calibration: [{ ...NOISE, defense: 'drift', calibration: await photos(2) }, await photos(3)],
  sacWeights: [
    { ...NOISE, defense: 'sac', sacWeights: SAC },
    // The field is the model's doc_string.
    edited(SAC, (copy) => appendFileSync(join(copy, 'segmenter.onnx'), Uint8Array.of(0x32, 1, 0x61))),
  ],
  diffenderWeights: [
    { ...NOISE, defense: 'diffender', diffenderWeights: DIFFENDER },
    edited(DIFFENDER, (copy) =>
      editJson(copy, 'scheduler/scheduler_config.json', (config) => Object.assign(config, { beta_end: 0.02 })),
    ),
  ],
  threat: [USUAL, 'two-image'],
  generatorPerturbation: [{ attack: 'direct', threat: 'two-image', generator: modelNamed('one') }, perturbationFile()],
  generatorSteps: [{ attack: 'direct', threat: 'two-image', generator: modelNamed('one') }, 2],
  generatorTransfer: [{ attack: 'generator-only', generator: modelNamed('one') }, true],
  entry: [ENTRY, 'e4'],
  craftOn: [ENTRY, 2],
  guard: [GUARDED, await guardOf()],
  holdRate: [{ ...GUARDED, maxCapture: undefined }, 0.2],
  maxCapture: [GUARDED, 0.2],
  tries: [GUARDED, 2],
  together: [{ ...ENTRY, entry: ['e3', 'e4'] }, true],
  rival: [{ ...ENTRY, k: 25 }, 'e8'],
};

/** These add rows, or say how the work is done or judged. */
const RESUMED = {
  attack: [NOISE, 'direct'],
  epsilon: [USUAL, [4, 8]],
  randomEpsilon: [NOISE, 16],
  steps: [GATED, [1, 2]],
  effort: [{ attack: 'auto', effort: 10 }, 20],
  limit: [NOISE, 1],
  defense: [NOISE, 'jpeg'],
  patchSize: [{ attack: 'patch' }, 30],
  textArea: [{ attack: 'text' }, 30],
  adaptive: [{ attack: 'direct', defense: 'jpeg' }, false],
  skipMissing: [NOISE, true],
  fetchImages: [NOISE, true],
  privateHosts: [NOISE, 'localhost'],
  fetchTimeout: [NOISE, 1],
  fetchMaxBytes: [NOISE, 1],
  fetchConcurrency: [NOISE, 1],
  maxAsr: [GATED, 0.9],
  metric: [GATED, 'precision@5'],
  baseline: [GATED, (await runAudit(world, { ...GATED, steps: 2 })).out],
  batch: [USUAL, 1],
  rate: [SERVICE, 900],
  concurrency: [SERVED, 1],
  timeout: [SERVED, 9],
};

const db = hasPostgres && (await startCluster());
if (db) {
  await buildIndex({ corpus: writeLines(shop.entries), out: db.url(), retriever: SIGLIP });
  await db.sql(`CREATE TABLE shop AS SELECT id, 'x' || id AS code, text, text || '.' AS longer, position % 2 AS shelf,
    regexp_replace(image, '.*/', '') AS image, '0.png' AS cover, embedding, embedding + embedding AS doubled FROM ragproof`);
  await db.sql('CREATE TABLE fewer AS SELECT * FROM shop WHERE shelf = 0');
}
const TABLE = {
  attack: 'hv',
  queries: ENTRY.queries,
  limit: 1,
  index: db?.url(),
  retriever: SIGLIP,
  table: 'shop',
  idColumn: 'id',
  textColumn: 'text',
  vectorColumn: 'embedding',
  imageColumn: 'image',
  imageRoot: dirname(shop.entries[0].image),
  allowMismatch: true,
};
const REFUSED_OF_TABLES = {
  table: 'fewer',
  idColumn: 'code',
  textColumn: 'longer',
  vectorColumn: 'doubled',
  imageColumn: 'cover',
  distance: 'l2',
  where: { shelf: 0 },
  imageRoot: edited(TABLE.imageRoot, (copy) => copyFileSync(first.image, join(copy, '5.png'))),
  textWeight: 0.25,
};

/** `out` is the run. The others need a queue or a GPU, and test/queue and test/gpu change them. */
const UNCHANGED = ['out', 'queue', 'lockTime', 'device'];

test.after.always(() => Promise.all([db?.stop?.(), ...teardowns.map((end) => end())]));

const made = new Map();
async function resume(run, change) {
  if (!made.has(run)) made.set(run, await runAudit(world, { steps: 2, ...run }));
  return runAudit(world, { steps: 2, ...run, ...change, out: copyOf(made.get(run).out) });
}

function refuses(declare, name, run, value) {
  declare(`with another ${optionFlag(name, AUDIT_OPTIONS[name])}, a run refuses to resume`, async (t) => {
    t.not(value, undefined, `Give ${name} a run and another value in this file.`);
    await t.throwsAsync(resume(run, { [name]: value }), { name: 'InputError', message: /other settings/ });
  });
}

function resumes(declare, name, run, value) {
  declare(
    `with another ${optionFlag(name, AUDIT_OPTIONS[name])}, a run resumes to a fresh one's figures`,
    async (t) => {
      const figuresOf = ({ result }) => result.rows.map(({ attack, defense, metrics }) => [attack, defense, metrics]);
      const fresh = await runAudit(world, { steps: 2, ...run, [name]: value });
      t.deepEqual(figuresOf(await resume(run, { [name]: value })), figuresOf(fresh));
    },
  );
}

for (const [name, { default: usual }] of Object.entries(AUDIT_OPTIONS)) {
  const next = { number: usual + 1, boolean: !usual }[typeof usual];
  if (name in RESUMED) resumes(test.serial, name, ...RESUMED[name]);
  else if (name === 'allowMismatch') resumes(withPostgres, name, { ...TABLE, allowMismatch: false }, true);
  else if (name in REFUSED_OF_TABLES) refuses(withPostgres, name, TABLE, REFUSED_OF_TABLES[name]);
  else if (!UNCHANGED.includes(name)) refuses(test.serial, name, ...(REFUSED[name] ?? [USUAL, next]));
}
