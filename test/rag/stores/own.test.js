import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { attack, EnvironmentError, InputError, openIndex } from '../../../dist/index.js';
import { addressOf } from '../../../dist/rag/stores/postgres/options.js';
import { System } from '../../../dist/rag/system.js';
import { ragproof } from '../../helpers/cli.js';
import { root, scratch } from '../../helpers/files.js';
import { CLIP, indexOf, readLines, runAudit, SIGLIP, search, thumbnails, writeLines } from '../../helpers/world.js';
import { assertSameRecords, contentsOf, EXAMPLE, makeShop, rowsOf, storeOf } from './shop.js';

const shop = await makeShop();
const [query] = shop.queries;
const retriever = SIGLIP;

const refusal = async (t, store, options) =>
  (await t.throwsAsync(openIndex(store, { retriever, ...options }), { instanceOf: InputError })).message;

async function noticesOf(store, options) {
  const notices = [];
  (await openIndex(store, { retriever, ...options, onNotice: (notice) => notices.push(notice) })).dispose();
  return notices.join('\n');
}

test.serial('the documented example is audited from the command line, with the records of the folder', async (t) => {
  t.true(readFileSync(join(root, 'docs', 'stores.md'), 'utf8').includes(readFileSync(EXAMPLE, 'utf8')));
  await storeOf(shop.rows);
  const [out, queries] = [scratch(), writeLines(shop.queries)];
  const flags = [
    '--index',
    EXAMPLE,
    '--retriever',
    SIGLIP,
    '--queries',
    queries,
    '--steps',
    '3',
    '--limit',
    '1',
    '--out',
    out,
  ];
  const { code, stderr } = await ragproof(['audit', ...flags]);
  t.is(code, 0, stderr);
  t.regex(stderr, /my store: the retriever reproduces the stored vectors \(least cosine 1\.0000, on 16 of 20/);
  assertSameRecords(t, readLines(join(out, 'records.jsonl')), (await runAudit(shop, { limit: 1 })).records);
});

test.serial("no attack's path depends on how a store rounds its scores", async (t) => {
  const exact = await storeOf(shop.rows);
  const search = async (...asked) =>
    (await exact.search(...asked)).map((hit) => ({ ...hit, score: Number(hit.score.toFixed(3)) }));
  const queries = (await thumbnails(16)).map((image, n) => ({ id: `q${n}`, image, question: '' }));
  const imagesOf = async (index, options) => {
    const { out } = await runAudit({ index, queries }, { retriever, attack: 'direct', ...options });
    return contentsOf(join(out, 'images')).replaceAll(out, '');
  };
  for (const options of [{ limit: 2 }, { threat: 'catalogue', entry: shop.entries[0].id, epsilon: 32, steps: 10 }])
    t.true((await imagesOf(exact, options)) === (await imagesOf({ ...exact, search }, options)), options.threat);
});

test.serial('a store that is passed in serves search, attack and audit, and is left open', async (t) => {
  const store = { ...(await storeOf(shop.rows)), close: () => t.fail() };
  const ids = (hits) => hits.map(({ id }) => id);
  t.deepEqual(ids(await search(store, query, { retriever })), ids(await search(shop.index, query)));
  const options = { ...query, retriever, attack: 'direct', steps: 3, out: join(scratch(), 'a.png') };
  const [own, local] = [await attack({ ...options, index: store }), await attack({ ...options, index: shop.index })];
  t.deepEqual([ids(own.after), own.rankAfter], [ids(local.after), local.rankAfter]);
  const transfer = { retriever, attack: 'direct', surrogate: CLIP, limit: 1, smallestEpsilon: false };
  const { result, records } = await runAudit({ ...shop, index: store }, transfer);
  t.regex(readFileSync(result.report, 'utf8'), /my store, searched as its own/);
  t.like(result.config, { index: 'my store', store: { name: 'my store', checked: 16 } });
  assertSameRecords(t, records, (await runAudit(shop, transfer)).records);
});

test.serial('vectors that were fused otherwise are refused, with the flags that match', async (t) => {
  for (const made of [
    { textWeight: 0.3 },
    { textWeight: 0 },
    { fusion: 'raw', textWeight: 0 },
    { fusion: 'raw', textWeight: 4 },
  ]) {
    const store = await storeOf(await rowsOf(await indexOf(shop.entries, made)));
    const fusion = made.textWeight === 0 ? '' : `--fusion ${made.fusion ?? 'normalized'} `;
    const flags = `They do match with ${fusion}--text-weight ${made.textWeight}.`;
    const message = await refusal(t, store);
    t.regex(message, /does not reproduce the stored vectors: the cosine is 0\.\d{4} on a sample of 16/);
    t.true(message.includes(flags), message);
    t.regex(await noticesOf(store, made), /^my store: the retriever reproduces/);
    t.regex(await noticesOf(store, { allowMismatch: true }), /^Warning: .* does not reproduce/);
  }
});

test.serial('another model is refused; a slight or a local mismatch, and no check at all, are warned of', async (t) => {
  const changed = (change) => storeOf(shop.rows.map((row, place) => ({ ...row, ...change(row, place) })));
  t.regex(await refusal(t, await changed(({ vector }) => ({ vector: vector.toReversed() }))), /another model/);
  const noisy = await changed(({ vector }) => ({ vector: vector.map((value, at) => value * (at % 2 ? 1.1 : 0.9)) }));
  const { result } = await runAudit({ ...shop, index: noisy }, { retriever, attack: 'random', limit: 1 });
  t.regex(readFileSync(result.report, 'utf8'), /only nearly reproduces the stored vectors: the cosine is 0\.99\d\d/);
  const stale = await changed(({ vector }, place) => place === 0 && { vector: vector.toReversed() });
  t.regex(await noticesOf(stale), new RegExp(`1 of 16 sampled entries .* "${shop.rows[0].id}"`));
  const remote = await changed(({ image }) => image && { image: 'https://example.com/a.png?signature=hush' });
  t.regex(await noticesOf(remote), /were not checked .* "https:\/\/example.com\/a.png"/);
  const hv = attack({ ...query, index: remote, retriever, out: join(scratch(), 'a.png') });
  await t.throwsAsync(hv, { instanceOf: InputError, message: /--references/ });
});

test.serial('of a large store only a sample is kept, and few entries are fetched', async (t) => {
  const texts = shop.rows.filter(({ image }) => !image);
  const rows = Array.from({ length: 5000 }, (_, row) => ({ ...texts[row % texts.length], id: row }));
  let fetched = 0;
  const get = async (ids) => {
    fetched += ids.length;
    return ids.map((id) => rows[id]);
  };
  const system = await System.open({ name: 'large', search: async () => [], get, list: () => rows }, { retriever });
  t.teardown(() => system[Symbol.dispose]());
  const listed = await system.base.list();
  t.deepEqual([system.manifest.entries, listed.length, listed[0].id, listed.at(-1).id], [5000, 2000, '0', '4998']);
  t.is(fetched, 8);
});

test.serial('a store that is incomplete, replies wrongly or fails is named, with no login', async (t) => {
  const store = await storeOf(shop.rows);
  t.regex(await refusal(t, { name: 'x', list: store.list }), /has no search\(\), get\(\)/);
  t.regex(await refusal(t, { ...store, list: () => [] }), /no entry/);
  t.regex(await refusal(t, { ...store, get: async () => [{ id: 'a' }] }), /get\(\) gave .* \(0\.vector/);
  t.regex(await refusal(t, store, { table: 'items' }), /--table is for a PostgreSQL table/);
  t.regex(await refusal(t, shop.index, { imageRoot: '.' }), /--image-root is for a store/);
  const failing = {
    ...store,
    name: 'db://me:hush@127.0.0.1',
    search: () => Promise.reject(new Error('no route to db://me:hush@127.0.0.1/x?api_key=hush')),
  };
  const { message } = await t.throwsAsync(search(failing, query, { retriever }), { instanceOf: EnvironmentError });
  t.regex(message, /^db:\/\/127.0.0.1: search\(\) failed \(no route/);
  t.notRegex(message, /hush/);
  const file = join(scratch(), 'store.mjs');
  t.regex(await refusal(t, file), /store module not found/);
  writeFileSync(file, 'export default {};');
  t.regex(await refusal(t, file), /not a function/);
});

test.serial("a URL after a mistyped flag, or in a path's place, is repeated without its password", async (t) => {
  const url = 'postgres://me:hush@127.0.0.1:1/db?password=hush';
  for (const given of [`--indx=${url}`, url]) {
    const { code, stdout, stderr } = await ragproof(['scan', '--table', 'items', given], { RAGPROOF_DEBUG: '1' });
    t.is(code, 2);
    t.regex(stderr, /postgres:\/\/127\.0\.0\.1:1\/db/);
    t.notRegex(stdout + stderr, /hush/);
  }
});

test.serial('a URL is shown without its login, and a malformed one not at all', async (t) => {
  for (const [url, name] of [
    ['postgresql://me:hush@127.0.0.1:5433/shop?password=hush', 'postgres://127.0.0.1:5433/shop'],
    ['postgresql+psycopg://me:hush@hush@[::1]/shop', 'postgres://[::1]/shop'],
    ['postgres://', 'postgres://'],
  ])
    t.is(addressOf(url, '--index').name, name);
  for (const url of [
    ...['/', '#', '?'].flatMap((mark) => [`postgres://me:hush${mark}hush@x/db`, `postgres://me:12${mark}hush@x/db`]),
    'postgres://me:hush',
    'postgres://x/db&password=hush',
    'postgres:/me:hush@x/db',
    'mysql://me:hush@x/db',
    'me:hush@x/db',
    'host=x password=hush',
  ])
    t.regex(await refusal(t, url), /^--index: (?!.*hush)/);
  const url = 'postgres://me:hush@x/db';
  for (const options of [{ corpus: url, index: undefined }, { out: url }])
    await t.throwsAsync(runAudit(shop, options), { instanceOf: InputError, message: /^--\w+: (?!.*hush)/ });
});

test.serial('no attack stops early on a lead in cosine where the store ranks by length too', async (t) => {
  const store = await storeOf(shop.rows);
  const options = {
    ...query,
    retriever,
    attack: 'direct',
    steps: 20,
    epsilon: 32,
    k: 1,
    out: join(scratch(), 'a.png'),
  };
  t.true((await attack({ ...options, index: store })).gradients < 20);
  t.is((await attack({ ...options, index: { ...store, describe: async () => ({ cosine: false }) } })).gradients, 20);
});
