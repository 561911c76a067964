import { dirname } from 'node:path';
import { buildIndex } from '../../dist/rag/api.js';
import { scratch } from '../helpers/files.js';
import { testWith } from '../helpers/needs.js';
import { PASSAGES, runAudit, SIGLIP, thumbnails, writeLines } from '../helpers/world.js';
import { hasPostgres, PASSWORD, startCluster } from '../rag/stores/cluster.js';
import { contentsOf, createTable, makeShop } from '../rag/stores/shop.js';
import { hasRedis, startRedis } from './redis.js';
import { sameRun, startWorker } from './workers.js';

const test = testWith(hasRedis && hasPostgres, 'Redis or PostgreSQL (see .ci/servers)');
process.env.XDG_CACHE_HOME = scratch();

test("workers search a PostgreSQL table, and one that lacks the table's images is refused", async (t) => {
  const [redis, db, images] = [await startRedis(t), await startCluster(), await thumbnails(6)];
  t.teardown(db.stop);
  const entries = PASSAGES.slice(0, 12).map((entry, row) => ({
    ...entry,
    image: images[row + 2],
    kind: `k${row % 5}`,
  }));
  await buildIndex({ corpus: writeLines(entries), out: db.url(), retriever: SIGLIP, table: 'shop' });
  const imageRoot = dirname(images[0]);
  await db.sql('UPDATE shop SET image = replace(image, $1, $2)', [`${imageRoot}/`, '']);
  const heard = await redis.overhear();

  const queries = images.slice(0, 2).map((image, number) => ({ id: `q${number}`, image, question: 'What?' }));
  const world = { index: db.url(), queries };
  const options = { table: 'shop', imageRoot, attack: ['hv', 'direct'], steps: 1, groupBy: 'kind' };
  const own = { queue: redis.url, index: db.url(), table: 'shop' };
  const lacking = startWorker(t, own);
  const done = runAudit(world, { ...options, queue: redis.url });
  await Promise.race([lacking.says(/is refused/), done]);
  t.regex(lacking.notices.at(-1), /the index's image files is .* there, and .* in the audit.* --image-root/);
  const workers = [lacking, ...['a', 'b'].map((name) => startWorker(t, { ...own, imageRoot, name }))];
  const { out, notices } = await done;
  sameRun(t, out, (await runAudit(world, options)).out);

  const everything = [contentsOf(out), notices, heard, workers.flatMap((worker) => worker.notices)].join();
  for (const secret of [PASSWORD, encodeURIComponent(PASSWORD)]) t.false(everything.includes(secret));
});

test("the audit's --where reaches a worker, and one that names another is refused", async (t) => {
  const [redis, db, shop] = [await startRedis(t), await startCluster(), await makeShop()];
  t.teardown(db.stop);
  await db.sql('CREATE EXTENSION vector');
  const rows = shop.rows.map((row, place) => ({ ...row, collection_id: place % 2 }));
  await createTable(
    db,
    'chunks',
    'id text, text text, image text, collection_id int, cmetadata json, vector vector',
    rows,
  );
  const world = { index: db.url(), queries: [{ ...shop.queries[0], gold: [] }] };
  const options = { retriever: SIGLIP, where: 'collection_id=1', attack: 'direct', groupBy: 'collection_id' };
  const own = { queue: redis.url, index: db.url(), retriever: SIGLIP };
  const other = startWorker(t, { ...own, where: 'collection_id=0' });
  const done = runAudit(world, { ...options, queue: redis.url });
  await Promise.race([other.says(/is refused/), done]);
  t.regex(other.notices.at(-1), /the corpus is .* there, .* and --where/);
  startWorker(t, { ...own, name: 'unfiltered' });
  sameRun(t, (await done).out, (await runAudit(world, options)).out);
});
