/** Tables that `index` fills. */

import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { InputError } from '../../../dist/index.js';
import { buildIndex } from '../../../dist/rag/api.js';
import { indexInputs } from '../../../dist/scan/inputs.js';
import { ragproof } from '../../helpers/cli.js';
import { scratch } from '../../helpers/files.js';
import { CLIP, runAudit, SIGLIP, search, writeLines } from '../../helpers/world.js';
import { hasPostgres, PASSWORD, startCluster, withPostgres } from './cluster.js';
import { assertSameRecords, contentsOf, keyOf, makeShop } from './shop.js';

process.env.XDG_CACHE_HOME = scratch();
const db = hasPostgres && (await startCluster());
const shop = hasPostgres && (await makeShop({ textWeight: 0.5, precision: 'int16' }));
test.after.always(() => db?.stop?.());

const fill = (options) =>
  buildIndex({ corpus: writeLines(shop.entries), out: db.url(), retriever: SIGLIP, textWeight: 0.5, ...options });
const tables = async () =>
  (await db.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")).map(({ tablename }) => tablename);
const stored = () => ({ index: db.url('reader'), queries: shop.queries });

withPostgres(
  'a table is filled and audited with no more flags, and no output or file holds the password',
  async (t) => {
    await db.sql(`CREATE ROLE reader LOGIN PASSWORD '${PASSWORD}'`);
    const [out, debug] = [scratch(), { RAGPROOF_DEBUG: '1' }];
    const corpus = ['--corpus', writeLines(shop.entries), '--retriever', SIGLIP, '--text-weight', '0.5'];
    const made = await ragproof(['index', ...corpus, '--out', db.url()], debug);
    t.regex(
      made.stdout,
      /Indexed 20 entries, 12 with an image, in postgres:\/\/127.0.0.1:\d+\/postgres, table ragproof/,
    );
    await db.sql('GRANT SELECT ON ragproof TO reader');
    const url = `${db.url('reader').replace('postgres:', 'postgresql:')}?password=${encodeURIComponent(PASSWORD)}`;
    const flags = ['--queries', writeLines(shop.queries), '--steps', '2', '--limit', '1', '--out', out];
    const audited = await ragproof(['audit', '--index', url, ...flags, '--json'], debug);
    t.is(audited.code, 0, audited.stderr);
    t.like(JSON.parse(audited.stdout).config, {
      index: `postgres://127.0.0.1:${db.port}/postgres`,
      entryFusion: { textWeight: 0.5 },
      store: { search: 'public.ragproof.embedding by cosine, exact' },
    });
    const image = ['--image', shop.queries[0].image];
    const refused = await ragproof(['search', '--index', db.url('reader', 'postgres', 'hush-wrong'), ...image], debug);
    t.is(refused.code, 2);
    t.regex(refused.stderr, /the login failed .* PGPASSWORD/);
    const variables = { PGHOST: '127.0.0.1', PGPORT: db.port, PGUSER: 'reader', PGDATABASE: 'postgres' };
    const found = await ragproof(['search', '--index', 'postgres://', ...image], {
      ...variables,
      PGPASSWORD: PASSWORD,
    });
    t.true(found.stdout.includes((await search(shop.index, { image: image[1] }))[0].id), found.stderr);

    const comment = await db.sql("SELECT obj_description('ragproof'::regclass)");
    const written = [out, process.env.XDG_CACHE_HOME].map(contentsOf);
    t.regex(written[0], /results\.json/);
    t.notRegex(JSON.stringify([made, audited, refused, found, comment, written]), /hush/);
  },
);

withPostgres("a filled table keeps the corpus's fields and its model", async (t) => {
  const options = { attack: 'lmm', limit: 1, groupBy: 'product' };
  assertSameRecords(t, (await runAudit(stored(), options)).records, (await runAudit(shop, options)).records);
  const { ids, retriever } = await indexInputs(db.url('reader'), {});
  t.deepEqual([ids, retriever], [(await indexInputs(shop.index, {})).ids, SIGLIP]);
});

withPostgres('a crash of the server in mid-audit loses no query, and counts none twice', async (t) => {
  const options = { attack: 'direct', batch: 1, out: scratch() };
  const notices = [];
  let crashed;
  let restarted;
  const { records, result } = await runAudit(stored(), {
    ...options,
    onProgress() {
      const log = readdirSync(options.out).includes('records.jsonl') && join(options.out, 'records.jsonl');
      if (log && readFileSync(log, 'utf8').includes('"q1"')) crashed ??= db.stop();
    },
    onNotice(notice) {
      if (/connection was lost/.test(notice)) restarted ??= crashed.then(db.start);
      notices.push(notice);
    },
  });
  t.truthy(restarted, notices.join('\n'));
  t.is(result.errors, undefined);
  t.is(new Set(records.map(keyOf)).size, 2 * shop.queries.length);
  assertSameRecords(t, records, (await runAudit(shop, { attack: 'direct' })).records);
});

withPostgres('a run resumes under another login, but not on changed rows or another model', async (t) => {
  const { out } = await runAudit(stored(), { attack: 'random', limit: 1 });
  const again = (options) => runAudit({ ...stored(), index: db.url() }, { attack: 'random', out, ...options });
  t.true((await again()).notices.includes('Resuming: 1 of 4 queries are done already.'));
  await t.throwsAsync(again({ retriever: CLIP }), { message: /it was filled with .*tiny-siglip.*not .*tiny-clip/ });
  await t.throwsAsync(again({ distance: 'l2' }), { message: /the index was .* by cosine, exact, and is now .* by l2/ });
  await db.sql("UPDATE ragproof SET text = text || '.' WHERE position = 3");
  await t.throwsAsync(again(), { instanceOf: InputError, message: /the corpus was/ });
});

withPostgres('a table that exists is never written to, and a fill that fails leaves none', async (t) => {
  const refuses = (options, message) =>
    t.throwsAsync(fill({ onProgress: () => t.fail(), ...options }), { instanceOf: InputError, message });
  await refuses({}, /this table exists/);
  await refuses({ table: 'other', out: db.url('reader') }, /this role may not/);
  await refuses({ table: 'nowhere.other' }, /no such schema/);
  await refuses({ table: 'x'.repeat(64) }, /at most 63 bytes/);
  await refuses({ table: 'other', corpus: writeLines([{ id: 'a', text: 'b\ud800' }]) }, /"a" holds a NUL/);

  const options = { table: `"a.b'; --"`, corpus: writeLines(shop.entries), search: 'hnsw' };
  const stop = new AbortController();
  const onProgress = ({ label }) => label === 'Writing rows' && stop.abort();
  await t.throwsAsync(fill({ ...options, signal: stop.signal, onProgress }), { any: true, name: 'AbortError' });
  t.deepEqual(await tables(), ['ragproof']);
  const labels = new Set();
  t.like(await fill({ ...options, onProgress: ({ label }) => labels.add(label) }), { entries: 20, search: 'hnsw' });
  t.deepEqual([...labels], ['Writing rows']);
  t.deepEqual(readdirSync(join(process.env.XDG_CACHE_HOME, 'ragproof', 'tables')), []);
  const [best] = await search(db.url(), shop.queries[0], { table: options.table });
  t.is(best.id, shop.queries[0].gold[0]);
});
