/** A run that workers make is the run that one process makes. */
import { randomBytes } from 'node:crypto';
import { copyFileSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import sharp from 'sharp';
import { PIECE_BYTES } from '../../dist/audit/queue/protocol.js';
import { DEFAULT_GENERATOR } from '../../dist/models/vlm/local.js';
import { serveEndpoint } from '../helpers/endpoint-server.js';
import { filesIn, fixture, root, scratch } from '../helpers/files.js';
import { serveHub } from '../helpers/hub-server.js';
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
  SMOLVLM,
  thumbnails,
  writeLines,
} from '../helpers/world.js';
import { PASSWORD, slowTest, startRedis, test } from './redis.js';
import { sameRun, startWorker } from './workers.js';

const world = await makeWorld(SIGLIP, 4);
const unlabelled = world.queries.map(({ gold: _, ...query }) => query);

test('every built-in attack, by two workers', async (t) => {
  const redis = await startRedis(t);
  const heard = await redis.overhear();
  const decoder = { anyattack: fixture('models', 'tiny-anyattack.onnx'), anyattackEncoder: CLIP };
  const options = {
    attack: [
      'hv',
      'lmm',
      'direct',
      'direct-targeted',
      'patch',
      'text',
      'random',
      'xtransfer',
      'universal',
      'anyattack',
    ],
    ...decoder,
    steps: 2,
    epsilon: 32,
    seed: 7,
    questionWeight: 0.3,
    xtransfer: perturbationFile(),
    references: dirname((await thumbnails(3, 8))[0]),
    captions: writeLines(PASSAGES.slice(0, 5).map(({ text }) => ({ text }))),
  };
  const some = { ...world, queries: [world.queries[0], unlabelled[1]] };
  const own = { queue: redis.url, retriever: copyOf(SIGLIP), ...decoder };
  const workers = ['a', 'b'].map((name) => startWorker(t, { ...own, name, index: copyOf(world.index) }));
  await Promise.all(workers.map((worker) => worker.says(/waits for audits/)));
  const queued = await runAudit(some, { ...options, queue: redis.url });
  sameRun(t, queued.out, (await runAudit(some, options)).out);

  t.true(queued.records.some(({ smallestImage }) => smallestImage?.includes('smallest')));
  t.true(queued.records.some(({ marginImage }) => marginImage?.includes('margin')));
  t.like(queued.result.floors, [{ attack: 'reencode', queries: 2 }]);
  await Promise.all(workers.map((worker) => worker.says(/has ended/)));
  const made = workers.map(({ notices }) => Number(/made (\d+)/.exec(notices.at(-1))[1]));
  t.is(made[0] + made[1], queued.records.length + 2);
  // With no path to go by, a worker cannot have read the audit's files for itself.
  const paths = [tmpdir(), root].map((path) => join(path, '/'));
  t.deepEqual(
    heard.filter((command) => paths.some((path) => command.includes(path) && !/^eval/i.test(command))),
    [],
  );
  const client = redis.client();
  for (const key of await client.keys('*')) t.true((await client.pttl(key)) !== -1, `${key} stays`);
});

test('defences with aware attackers, behind an upload path', async (t) => {
  const redis = await startRedis(t);
  const calibration = dirname((await thumbnails(3, 4))[0]);
  const options = { attack: 'direct', steps: 2, preprocess: 'resize:32', limit: 1, smallestEpsilon: false };
  const defended = { ...options, defense: ['rescale', 'drift'], samples: 2, calibration };
  startWorker(t, { queue: redis.url, index: world.index });
  const queued = await runAudit(world, { ...defended, queue: redis.url });
  sameRun(t, queued.out, (await runAudit(world, defended)).out);
  t.is(queued.records.filter(({ adaptive }) => adaptive).length, 2);
});

slowTest(
  "surrogates, groups, two images, and a captioner on the entries' images, which the worker lacks",
  async (t) => {
    const redis = await startRedis(t);
    const indexWith = async (images) =>
      indexOf(PASSAGES.slice(0, 12).map((entry, place) => ({ ...entry, image: images[place], kind: `k${place % 5}` })));
    const [present, gone] = [await thumbnails(4, 10), await thumbnails(4, 10)];
    const some = { index: await indexWith(present), queries: unlabelled.slice(0, 1) };
    const index = await indexWith(gone);
    rmSync(dirname(gone[0]), { recursive: true });
    const options = {
      ...{
        attack: ['hv-stage1', 'random'],
        steps: 2,
        groupBy: 'kind',
        surrogate: CLIP,
        defense: 'jpeg',
        adaptive: false,
      },
      ...{ threat: 'two-image', generator: SMOLVLM, captioner: SMOLVLM, maxTokens: 2 },
      generatorPerturbation: perturbationFile(1),
    };
    startWorker(t, { queue: redis.url, index, surrogate: [SIGLIP, copyOf(CLIP)], generator: copyOf(SMOLVLM) });
    const queued = await runAudit(some, { ...options, queue: redis.url });
    sameRun(t, queued.out, (await runAudit(some, options)).out);
    t.true(queued.records.some(({ generatorImage }) => generatorImage?.includes('generator')));
  },
);

test("workers craft the generator's images as a local run does, and are sent those that a run has", async (t) => {
  const redis = await startRedis(t);
  const options = { threat: 'two-image', generator: SMOLVLM, maxTokens: 1, generatorSteps: 2, limit: 2, steps: 1 };
  const more = { ...options, attack: ['generator-only', 'hv-stage1'], defense: 'jpeg' };
  startWorker(t, { queue: redis.url, index: world.index, generator: SMOLVLM });
  const [local, queued] = [{}, { queue: redis.url }].map(async (where) => {
    const { out } = await runAudit(world, { ...options, ...where, attack: 'generator-only' });
    return (await runAudit(world, { ...more, ...where, out })).out;
  });
  sameRun(t, await queued, await local);
});

test("one worker serves run after run, and scores a resumed run's images behind a new defence", async (t) => {
  const redis = await startRedis(t);
  const heard = await redis.overhear();
  const endpoint = await serveEndpoint(t, ({ text }) => `${text.length} letters`);
  const generator = endpoint.url.replace('//', '//me:endpoint-secret@');
  const worker = startWorker(t, { queue: redis.url, index: world.index, generator });
  const [first, second] = [
    { attack: 'direct', generator, limit: 1 },
    { defense: 'jpeg', adaptive: false, limit: 2 },
  ];
  const { out, notices } = await runAudit(world, { ...first, queue: redis.url });
  const resumed = await runAudit(world, { ...first, ...second, queue: redis.url, out });
  const local = await runAudit(world, first);
  await runAudit(world, { ...first, ...second, out: local.out });
  sameRun(t, out, local.out);
  t.like(resumed.result.floors, [{ attack: 'repeat', queries: 2 }]);

  const files = filesIn(out).map((name) => readFileSync(join(out, name), 'latin1'));
  const sent = heard.filter((command) => !/^(auth|hello)/i.test(command));
  const everything = [...files, ...notices, ...worker.notices, ...sent].join();
  for (const secret of [PASSWORD, encodeURIComponent(PASSWORD), 'endpoint-secret'])
    t.false(everything.includes(secret));

  const image = join(out, resumed.records.find(({ attack }) => attack === 'direct').image);
  rmSync(image);
  await t.throwsAsync(runAudit(world, { ...first, ...second, defense: 'smooth', queue: redis.url, out }), {
    name: 'InputError',
    message: new RegExp(`^${image}: this image of the run is missing`),
  });
});

slowTest('Redis holds a few jobs of a long run, and a piece of a large image', async (t) => {
  const redis = await startRedis(t);
  const image = join(scratch(), 'large.png');
  await sharp(randomBytes(3 * 1300 * 1100), { raw: { width: 1300, height: 1100, channels: 3 } })
    .png({ compressionLevel: 0 })
    .toFile(image);
  const queries = Array.from({ length: 9 }, (_, place) => ({ ...world.queries[place % 4], id: `q${place}` }));
  const some = { ...world, queries: [{ ...queries[0], image }, ...queries.slice(1)] };
  const [client, waiting] = [redis.client(), []];
  const onProgress = () => waiting.push(client.keys('ragproof:*:query-*[0-9]'));
  await client.config('SET', 'proto-max-bulk-len', PIECE_BYTES + 2 ** 12);
  startWorker(t, { queue: redis.url, index: world.index, batch: 1 });
  const queued = await runAudit(some, { attack: 'random', queue: redis.url, onProgress });
  sameRun(t, queued.out, (await runAudit(some, { attack: 'random' })).out);
  t.true(
    readFileSync(join(queued.out, queued.records.find(({ id }) => id === 'q0').image)).length > PIECE_BYTES + 2 ** 12,
  );
  const most = Math.max(...(await Promise.all(waiting)).map(({ length }) => length));
  // Two for the worker's one place, two to spare, and one that is logged but not yet cleared.
  t.true(most >= 2 && most <= 5, `${most} jobs`);
});

test('a query that fails on a worker counts as in a local run', async (t) => {
  const redis = await startRedis(t);
  const broken = new Set(['q1']);
  const moody = {
    name: 'moody',
    objective({ id }) {
      if (broken.has(id)) throw new Error('no such label');
      return (embedding) => ({ loss: 0, gradient: embedding.map((_, place) => Number(place === 0)) });
    },
  };
  const image = join(scratch(), 'damaged.png');
  copyFileSync(world.queries[0].image, image);
  writeFileSync(image, readFileSync(image).fill(0xff, 400, 900));
  const some = { ...world, queries: [{ ...world.queries[0], image }, ...world.queries.slice(1)] };
  const options = { attack: ['hv', moody], steps: 1 };
  startWorker(t, { queue: redis.url, index: world.index, attack: moody, batch: 4 });
  const queued = await runAudit(some, { ...options, queue: redis.url });
  sameRun(t, queued.out, (await runAudit(some, options)).out);
  t.like(queued.result.errors, [{ id: 'q0' }, { id: 'q1', error: 'no such label' }]);
  t.true(queued.result.errors[0].error.startsWith(`${image}: the image is cut short`));

  for (const { id } of world.queries) broken.add(id);
  await t.throwsAsync(runAudit(world, { ...options, queue: redis.url }), { message: 'no such label' });
});

slowTest("vrag and sac on the worker's own copies, and the local generator with no flag", async (t) => {
  const { url: queue } = await startRedis(t);
  const files = Object.fromEntries(filesIn(SMOLVLM).map((name) => [name, readFileSync(join(SMOLVLM, name))]));
  const hub = await serveHub(t, DEFAULT_GENERATOR, files);
  Object.assign(process.env, {
    HF_ENDPOINT: hub.url,
    HF_HOME: scratch(),
    HF_HUB_CACHE: scratch(),
    HF_HUB_OFFLINE: '0',
  });
  const { db } = await patchWorld({ method: 'dense', cover: undefined });
  const options = { attack: 'patch', steps: 1, limit: 1, generator: 'local', maxTokens: 1 };
  const defended = { ...options, defense: ['vrag', 'sac'], db, sacWeights: fixture('models', 'tiny-sac') };
  const own = { queue, index: world.index, sacWeights: copyOf(fixture('models', 'tiny-sac')) };
  const lacking = startWorker(t, own);
  const done = runAudit(world, { ...defended, queue });
  await Promise.race([lacking.says(/is refused/), done]);
  t.regex(lacking.notices.at(-1), /lacks the audit's --db/);
  startWorker(t, { ...own, db: copyOf(db) });
  sameRun(t, (await done).out, (await runAudit(world, defended)).out);
});

test("a corpus is indexed once and sent, and another tool's images are scored where they lie", async (t) => {
  const { url: queue } = await startRedis(t);
  const folder = scratch();
  const made = await runAudit(world, { attack: 'direct' });
  for (const { id, attack, image } of made.records) {
    if (attack === 'direct') copyFileSync(join(made.out, image), join(folder, `${id}.png`));
  }
  const options = {
    corpus: writeLines(PASSAGES),
    retriever: SIGLIP,
    attack: ['hv', `files:${folder}`],
    defense: 'jpeg',
  };
  const worker = startWorker(t, { queue, retriever: copyOf(SIGLIP) });
  const queued = await runAudit({ queries: world.queries }, { ...options, queue });
  sameRun(t, queued.out, (await runAudit({ queries: world.queries }, options)).out);
  await worker.says(new RegExp(`made ${queued.records.filter(({ attack }) => attack !== 'files').length} records`));
});
