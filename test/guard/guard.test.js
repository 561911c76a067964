/** The guard as its users meet it: the commands, the service's calls, and the audit. */
import { appendFileSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { range } from '../../dist/base/arrays.js';
import { buildGuard, buildIndex, checkGuard, loadRetriever, openGuard, openIndex } from '../../dist/index.js';
import { makeShop, poison, rowOf } from '../audit/catalogue-world.js';
import { ragproof } from '../helpers/cli.js';
import { fixture, scratch } from '../helpers/files.js';
import { CLIP, copyOf, indexOf, readLines, runAudit, SIGLIP, writeLines } from '../helpers/world.js';

const shop = await makeShop({ texts: false, queries: 80 });
const queries = writeLines(shop.queries);
const K = 2;
const guardOf = async (options) => {
  const out = scratch();
  return { out, summary: await buildGuard({ index: shop.index, queries, out, k: K, ...options }) };
};
const { out: guard, summary } = await guardOf();
const quiet = (await checkGuard({ guard, index: shop.index })).verdicts.find(({ captured }) => captured === 0).id;
const STRONG = { entry: quiet, attack: 'direct', k: K, epsilon: 128, steps: 40 };
const attacked = await poison(shop, STRONG);
const hub = join(attacked.out, attacked.result.catalogue.crafting[1].image);

/** By entry, how many of the queries have it in their top K. */
async function countsIn(entries, options) {
  const index = await openIndex(await indexOf(entries, options));
  const counts = {};
  for (const query of shop.queries)
    for (const { id } of await index.search({ ...query, k: K })) counts[id] = (counts[id] ?? 0) + 1;
  index.dispose();
  return counts;
}

test("an entry's capture is that of an index with it in, whether it is there, new or a replacement", async (t) => {
  const { verdicts } = await checkGuard({ guard, index: shop.index });
  const counts = await countsIn(shop.entries);
  t.is(summary.held, 0);
  t.deepEqual(
    verdicts.map(({ id, verdict, captured }) => [id, verdict, captured]),
    shop.entries.map(({ id }) => [id, 'admitted', (counts[id] ?? 0) / 80]),
  );
  t.true(verdicts.every(({ captured, bound }) => captured < bound && bound <= summary.bound));
  t.deepEqual((await checkGuard({ guard, corpus: writeLines(shop.entries) })).verdicts, verdicts);

  const [busiest] = Object.entries(counts).sort((a, b) => b[1] - a[1])[0];
  for (const entry of [
    { id: 'new', image: hub },
    { id: busiest, image: hub },
    { id: 'both', image: hub, text: 'a red kite' },
  ]) {
    const [verdict] = (await checkGuard({ guard, corpus: writeLines([entry]) })).verdicts;
    const rebuilt = await countsIn([...shop.entries.filter(({ id }) => id !== entry.id), entry]);
    t.is(verdict.captured, (rebuilt[entry.id] ?? 0) / 80);
  }
});

test('check writes JUnit XML, over no other file', async (t) => {
  const junit = join(scratch(), 'guard.xml');
  const args = ['guard', 'check', '--guard', guard, '--junit', junit, '--corpus'];
  t.is((await ragproof([...args, writeLines([shop.entries[0], { id: '<b>hub</b>', image: hub }])])).code, 1);
  t.regex(
    readFileSync(junit, 'utf8'),
    /tests="2" failures="1" errors="0".*name="&#60;b&#62;hub&#60;\/b&#62;"><failure .*AML\.T0070/s,
  );
  t.is((await ragproof([...args, join(scratch(), 'absent.csv')])).code, 2);
  t.regex(readFileSync(junit, 'utf8'), /tests="1" failures="0" errors="1"/, 'an earlier verdict does not stand');
  writeFileSync(junit, '<project/>');
  t.like(await ragproof([...args, writeLines([shop.entries[0]])]), { code: 2, stdout: '' });
  t.is(readFileSync(junit, 'utf8'), '<project/>');
});

test('the commands that a report gives build the guard that it measured', async (t) => {
  const config = join(attacked.out, 'ragproof.yaml');
  const out = scratch();
  const built = await ragproof(['guard', 'build', '--config', config, '--out', out, '--json']);
  t.deepEqual(JSON.parse(built.stdout), JSON.parse(JSON.stringify(summary)));
  const checked = await ragproof(['guard', 'check', '--config', config, '--guard', out]);
  t.regex(checked.stdout, /^0 of 30 entries are held/);
});

test('check prints a line an entry, exits with 1 if any is held, and draws it with its searches', async (t) => {
  const report = join(scratch(), 'held.html');
  const corpus = writeLines([shop.entries[0], { id: '<b>hub</b>', image: hub }]);
  const check = (...more) => ragproof(['guard', 'check', '--guard', guard, '--corpus', corpus, '--json', ...more]);
  const { code, stdout } = await check('--report', report);
  const lines = stdout.trim().split('\n').map(JSON.parse);
  t.is(code, 1);
  t.deepEqual(
    lines.map(Object.keys),
    range(2).map(() => ['id', 'verdict', 'captured', 'bound']),
  );
  t.deepEqual(
    lines.map(({ verdict }) => verdict),
    ['admitted', 'held'],
  );
  const page = readFileSync(report, 'utf8');
  t.regex(page, /1 of 2 entries is held.*(&lt;|&#60;)b.*Searches by photo that it captured/s);
  t.regex((await check('--for-submitters')).stdout, /^{"id":"e0","verdict":"admitted"}\n/);
  writeFileSync(report, 'my notes');
  t.like(await check('--report', report), { code: 2, stdout: '' });
});

test('a service checks an image or a vector alike, and is told what to pass on', async (t) => {
  const opened = await openGuard(guard);
  const [vector] = await (await loadRetriever(SIGLIP)).embedImages([hub]);
  const verdict = await opened.check({ id: 'new', image: readFileSync(hub) });
  t.like(verdict, { verdict: 'held', forSubmitter: { id: 'new', verdict: 'held' } });
  t.deepEqual(Object.keys(verdict.forSubmitter), ['id', 'verdict']);
  t.deepEqual(await opened.check({ id: 'new', vector: [...vector] }), verdict);
  for (const entry of [{}, { vector: [1, 2] }, { vector: vector.map(() => Number.NaN) }, null])
    await t.throwsAsync(opened.check(entry), { name: 'InputError' });
  opened.dispose();
  await t.throwsAsync(opened.check({ vector }), { message: /disposed/ });
});

test('an index that is poisoned already gets the limit of a clean one, and its entry is held', async (t) => {
  const index = await indexOf([...shop.entries, { id: 'hub', image: hub }]);
  const { out, summary: own } = await guardOf({ index });
  t.like(own, { limit: summary.limit, held: 1 });
  t.deepEqual(
    (await checkGuard({ guard: out, index })).held.map(({ entry }) => entry.id),
    ['hub'],
  );
});

test("a seller's entries share one limit, in the index and as they come", async (t) => {
  const counts = await countsIn(shop.entries);
  const [first, ...others] = shop.entries
    .filter(({ id, image }) => image && counts[id])
    .sort((a, b) => counts[b.id] - counts[a.id]);
  const { out, summary: own } = await guardOf({ by: 'product', maxCapture: (counts[first.id] + 0.5) / 80 });
  t.is(own.seller.limit, own.limit);
  const { verdicts } = await checkGuard({ guard: out, index: shop.index });
  t.true(verdicts.every(({ verdict, seller }) => verdict === 'held' || seller.captured <= own.limit));

  const opened = await openGuard((await guardOf({ maxCapture: (counts[first.id] + 0.5) / 80 })).out, { by: 'product' });
  const verdictOf = async ({ id, image }, seller) => (await opened.check({ id, image, seller })).verdict;
  t.is(await verdictOf(first, 'mallory'), 'admitted');
  t.is(await verdictOf(first, 'mallory'), 'admitted');
  const next = [];
  for (const entry of others.slice(0, 4)) next.push(await verdictOf(entry, 'mallory'));
  t.true(next.includes('held'));
  t.is(await verdictOf(others[next.indexOf('held')], 'alice'), 'admitted');
  await t.throwsAsync(verdictOf(first), { message: /seller/ });
  await t.throwsAsync(guardOf({ by: 'vendor' }), { message: /--by: no entry has a field "vendor"/ });
});

test('a low limit holds the entries above it, and not those that would take their places', async (t) => {
  const counts = Object.values(await countsIn(shop.entries));
  t.is((await guardOf({ maxCapture: 0.08 })).summary.held, counts.filter((count) => count > 6).length);
});

test('it says when its bank is small or repetitive, and refuses one that bounds nothing', async (t) => {
  t.regex(summary.warnings[0], /The bank is (small|repetitive)/);
  const typed = join(scratch(), 'searches.txt');
  writeFileSync(
    typed,
    range(300)
      .map((n) => `search number ${n % 12}`)
      .join('\n'),
  );
  const { summary: own } = await guardOf({ queries: typed, maxCapture: 0.1 });
  t.true(own.effective <= 12 && own.bound > 0.5);
  t.regex(own.warnings[0], /repetitive: its 300 searches are worth/);
  await t.throwsAsync(guardOf({ queries: writeLines(shop.queries.slice(0, 1)) }), { message: /too few, or too alike/ });
  await t.throwsAsync(guardOf({ k: 15 }), { message: /smaller -k/ });
});

test('it notices that entries have left its index, and refuses another model', async (t) => {
  const index = await indexOf(shop.entries);
  const { out } = await guardOf({ index });
  const fewer = shop.entries.slice(12);
  await buildIndex({ corpus: writeLines(fewer), out: index, retriever: SIGLIP });
  const notices = [];
  const entry = { ...shop.entries[0], id: 'new' };
  const { verdicts, held } = await checkGuard({
    guard: out,
    corpus: writeLines([entry]),
    onNotice: (notice) => notices.push(notice),
  });
  t.regex(notices.join(), /is stale\. Entries have gone/);
  t.true(verdicts[0].captured >= (await countsIn([...fewer, entry])).new / 80, String(held.length));
  const other = await indexOf(shop.entries, { retriever: CLIP });
  await t.throwsAsync(checkGuard({ guard, index: other }), { message: /stale\. It was made with/ });
  await t.throwsAsync(checkGuard({ guard, corpus: writeLines([entry]), retriever: CLIP }), { message: /stale/ });
});

test('a damaged guard is named, and a folder of other files is left alone', async (t) => {
  const copy = copyOf(guard);
  appendFileSync(
    join(
      copy,
      readdirSync(copy).find((name) => name.startsWith('bank')),
    ),
    'x',
  );
  await t.throwsAsync(openGuard(copy), { message: /bank-.*the guard is damaged/ });
  await t.throwsAsync(openGuard(scratch()), { message: /no guard found/ });
  await t.throwsAsync(guardOf({ out: shop.index }), { message: /not a ragproof guard/ });
});

test('a stored guard of format 1 gives the verdicts that it gave', async (t) => {
  const stored = (name) => fixture('guard-1', name);
  const opened = await openGuard(stored('guard'), { retriever: SIGLIP });
  const expected = readLines(stored('verdicts.jsonl'));
  t.deepEqual(new Set(expected.map(({ verdict }) => verdict)), new Set(['admitted', 'held']));
  for (const { id, text, seller, ...then } of expected) t.like(await opened.check({ id, text, seller }), then);
});

test('an audit measures it against an attacker who knows the limit and not the bank', async (t) => {
  const { result, out, records } = await runAudit(shop, {
    ...STRONG,
    defense: 'guard',
    // Well below what the attack captures with no guard, since 20 held-out queries cannot show a small fall.
    maxCapture: 0.1,
    effort: 100,
  });
  const shareOf = (row) => row.metrics[`captured@${K}`].value;
  const { guard: own, queries: split } = result.catalogue;
  t.deepEqual([split.crafting, own.searches, split.heldOut], [40, 20, 20]);
  t.deepEqual(readFileSync(join(out, result.catalogue.crafting[1].image)), readFileSync(hub));
  t.is(rowOf(result, 'direct', { defense: 'guard' }).metrics.rejected.value, 1);
  const aware = rowOf(result, 'direct', { defense: 'guard', adaptive: true });
  t.is(aware.metrics.rejected.value, 0);
  t.true(shareOf(aware) <= own.bound && shareOf(aware) < shareOf(rowOf(result, 'direct')));
  t.is(records.find(({ adaptive }) => adaptive).defenseScore, own.limit);
  t.like(result.catalogue.costs[0], { entries: 30, lost: own.held });
  t.regex(result.decision.first, /capture was .* with no defence, and .* under a bound of/);

  await t.throwsAsync(poison(shop, { defense: 'guard', guard, k: K }), { message: /its bank holds 80 of the 80/ });
  await t.throwsAsync(runAudit(shop, { threat: 'query', defense: 'guard' }), { message: /judges entries/ });
});

test('it is never advised against an entry that aims at one rival', async (t) => {
  const { verdicts } = await checkGuard({ guard, index: shop.index });
  const rival = verdicts.toSorted((a, b) => b.captured - a.captured)[0].id;
  const { result } = await runAudit(shop, { ...STRONG, rival, defense: 'guard', maxCapture: 0.1, effort: 100 });
  t.true(rowOf(result, 'direct', { defense: 'guard', adaptive: true }).queries > 0);
  t.not(result.decision.defenses[0].gains[0]?.standing, 'helps');
  t.notRegex(result.decision.first, /Deploy the guard/);
});
