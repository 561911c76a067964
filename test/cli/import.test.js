/** `index --embeddings` and `--image-embeddings`. test/rag/import.test.js has the formats and their faults. */
import test from 'ava';
import { readIndexManifest } from '../../dist/rag/folder/format.js';
import { assertClose, unit } from '../helpers/algebra.js';
import { ragproof } from '../helpers/cli.js';
import { filesIn, scratch } from '../helpers/files.js';
import { indexOf, SIGLIP, search, writeLines } from '../helpers/world.js';
import { MIXED, PICTURES, stored, TEXTS } from '../rag/embedded.js';
import { hasPostgres, startCluster, withPostgres } from '../rag/stores/cluster.js';
import { rowsOf } from '../rag/stores/shop.js';

const db = hasPostgres && (await startCluster());
test.after.always(() => db?.stop?.());

const cache = { XDG_CACHE_HOME: scratch() };
const BOTH = ['--embeddings', stored('both.parquet'), '--image-embeddings', stored('both.parquet')];
const BOTH_CHECKED = /reproduces 4 of 4 sampled texts.*\n.*reproduces 2 of 2 sampled images/;

const index = (entries, ...flags) =>
  ragproof(['index', '--corpus', writeLines(entries), '--retriever', SIGLIP, ...flags], cache);

async function assertRanksAsEmbedded(t, ...flags) {
  const { code, stdout, stderr } = await ragproof(['search', ...flags, '--image', PICTURES[1], '--json'], cache);
  t.is(code, 0, stderr);
  const ids = (hits) => hits.map(({ id }) => id);
  t.deepEqual(ids(JSON.parse(stdout).results), ids(await search(await indexOf(MIXED), { image: PICTURES[1] })));
}

test.serial('a folder takes both kinds, and ranks as an embedded one does', async (t) => {
  const out = scratch();
  const { code, stdout, stderr } = await index(MIXED, '--out', out, ...BOTH, '--json');
  t.is(code, 0, stderr);
  t.regex(stderr, BOTH_CHECKED);
  t.like(JSON.parse(stdout), { entries: 4, images: 2 });
  t.deepEqual((await readIndexManifest(out)).imported, ['text', 'image']);
  await assertRanksAsEmbedded(t, '--index', out);
});

test.serial("the texts' file in the images' place is refused, and nothing is stored", async (t) => {
  const out = scratch();
  const { code, stderr } = await index(MIXED, '--out', out, '--image-embeddings', stored('float32.npy'));
  t.is(code, 2);
  t.regex(stderr, /float32\.npy: .* gives other embeddings for 2 of 2 sampled images/);
  t.deepEqual(filesIn(out), []);
});

withPostgres('a table takes both kinds, and ranks as an embedded folder does', async (t) => {
  const { code, stderr } = await index(MIXED, '--out', db.url(), '--table', 'mixed', ...BOTH);
  t.is(code, 0, stderr);
  t.regex(stderr, BOTH_CHECKED);
  await assertRanksAsEmbedded(t, '--index', db.url(), '--table', 'mixed');
});

withPostgres("a refused file leaves no table, and a sound one's own vectors are stored", async (t) => {
  const fill = (file) => index(TEXTS, '--out', db.url(), '--table', 'texts', '--embeddings', stored(file));
  const refused = await fill('faulty.parquet');
  t.is(refused.code, 2);
  t.regex(refused.stderr, /row 2: "1"'s embedding holds NaN/);
  t.deepEqual(await db.sql("SELECT to_regclass('texts') AS found"), [{ found: null }]);

  // Rounding to float16 sets these apart from what the model would give.
  t.is((await fill('float16.npy')).code, 0);
  const rows = await db.sql('SELECT embedding::text FROM texts ORDER BY position');
  const imported = await rowsOf(await indexOf(TEXTS, { embeddings: stored('float16.npy') }));
  assertClose(
    t,
    rows.flatMap(({ embedding }) => unit(JSON.parse(embedding))),
    imported.flatMap(({ vector }) => unit(vector)),
    1e-7,
  );
  t.deepEqual(filesIn(cache.XDG_CACHE_HOME), []);
});
