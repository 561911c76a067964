import { copyFileSync, existsSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { compareRuns } from '../../dist/index.js';
import { chromiumPath, withPage } from '../helpers/browser.js';
import { ragproof } from '../helpers/cli.js';
import { scratch } from '../helpers/files.js';
import { indexOf, PASSAGES, runAudit, writeLines } from '../helpers/world.js';
import { makeShop, poison, rowOf } from './catalogue-world.js';

const shop = await makeShop({ texts: false });
const refused = (t, running, message) => t.throwsAsync(running, { name: 'InputError', message });
const STRONG = { epsilon: 8, steps: 12 };

test('what makes no sense for an entry is refused by name, before a folder is made', async (t) => {
  const out = join(scratch(), 'run');
  for (const [options, message] of [
    [{ attack: ['direct', 'hv'] }, /^--attack hv: it alters a query's image.*such as direct/],
    [{ preset: 'paper' }, /Leave out --preset/],
    [{ stepSize: 2 }, /^--step-size has no effect/],
    [{ entry: 'nobody' }, /"nobody": .* has no such entry/],
    [{ entry: 'e29' }, /"e29": this entry has no image/],
    [{ k: 30 }, /each is in every top 30 already/],
    [{ craftOn: 40 }, /none would be left to score on/],
    [{ craftOn: 0 }, /craftOn/],
    [{ threat: 'query', entry: undefined, craftOn: 3 }, /Add --threat catalogue/],
    [{ index: await indexOf(PASSAGES), entry: undefined }, /no entry has an image/],
    [{ queries: writeLines([shop.queries[0], { ...shop.queries[0], id: 'again' }]) }, /only one image/],
    [{ queries: writeLines(shop.queries.map((query) => ({ ...query, gold: ['e3'] }))) }, /is right for 40 of the 40/],
  ]) {
    await refused(t, poison(shop, { ...options, out }), message);
  }
  t.false(existsSync(out));
});

for (const precision of ['float32', 'int8']) {
  test(`an image that is gone, or is not the one indexed in ${precision}, is refused until it is mended`, async (t) => {
    const own = await makeShop({ precision });
    const [out, { image }] = [scratch(), own.entries[3]];
    await poison(own, { attack: 'random' });
    rmSync(image);
    await refused(t, poison(own, { out }), /the image of the entry "e3" cannot be read.*Restore it/);
    copyFileSync(own.entries[9].image, image);
    await refused(t, poison(own, { out }), /no longer the image that .* holds for the entry "e3"/);
    await t.notThrowsAsync(poison({ ...own, index: await indexOf(own.entries) }, { out, attack: 'random' }));
  });
}

test('a run keeps its entry, its split, its threat and its images', async (t) => {
  const { out, records } = await poison(shop);
  await refused(t, poison(shop, { out, entry: 'e4' }), /--entry was e3, and is now e4/);
  await refused(t, poison(shop, { out, craftOn: 3 }), /--craft-on was the default, and is now 3/);
  await refused(t, runAudit(shop, { out, attack: 'random' }), /other settings/);
  const other = await runAudit(shop, { attack: 'random', limit: 1 });
  await refused(t, poison(shop, { out: other.out }), /under another --threat/);
  await refused(t, poison(shop, { baseline: other.out }), /it altered the queries.*same --threat/);
  await refused(t, poison(shop, { baseline: out, entry: 'e4' }), /it altered the entry "e3".*same --entry/);

  const imageOf = (name) => join(out, records.find(({ attack }) => attack === name).image);
  copyFileSync(imageOf('random'), imageOf('direct'));
  await refused(t, poison(shop, { out, defense: 'jpeg' }), /has been altered/);
});

test("another tool's image for the entry scores as it did here", async (t) => {
  const { out, result } = await poison(shop, STRONG);
  const folder = scratch();
  copyFileSync(join(out, result.catalogue.crafting[1].image), join(folder, 'e3.png'));
  const attack = `files:${folder}`;
  const { rows } = (await poison(shop, { attack, epsilon: 8 })).result;
  t.deepEqual(rows[1].metrics, rowOf(result, 'direct').metrics);
  await refused(
    t,
    poison(shop, { attack, epsilon: 4 }),
    /no usable image for "e3". Further from the original than ε = 4/,
  );
});

test('a baseline and a comparison judge the share captured', async (t) => {
  const ks = { ...STRONG, attack: 'direct', craftOn: 10 };
  // Among five copies of each image, the top 5 is out of one entry's reach.
  const crowd = shop.queries.flatMap(({ id, image }) => [0, 1, 2, 3, 4].map((n) => ({ id: `${id}-${n}`, image })));
  const queries = shop.queries.map((query) => ({ ...query, question: '' }));
  const crowded = await indexOf([...shop.entries, ...crowd]);
  const safe = await poison({ queries, index: crowded }, ks);
  t.is(rowOf(safe.result, 'direct').metrics['captured@5'].value, 0);
  const open = await poison({ ...shop, queries }, { ...ks, baseline: safe.out });
  t.like(open.result.baseline, { verdict: 'worse', metric: 'captured@5', attack: 'direct' });
  const large = {
    index: crowded,
    queries: (await makeShop({ queries: 60 })).queries.map((query) => ({ ...query, question: '' })),
  };
  const faint = { ...ks, craftOn: 30, epsilon: 1 };
  const same = await poison(large, { ...faint, baseline: (await poison(large, faint)).out, maxAsr: 0.5 });
  t.like(same.result, { baseline: { verdict: 'passed' }, gate: { verdict: 'passed' } });
  t.regex(readFileSync(join(same.out, 'report.md'), 'utf8'), /^### ragproof audit of an entry: gate passed/);
  const few = await poison({ queries, index: crowded }, { ...ks, baseline: safe.out });
  t.like(few.result.baseline, { verdict: 'undetermined' });
  t.regex(few.result.baseline.reason, /too few queries for a firm figure/);
  const { rows } = await compareRuns(open.out, safe.out);
  t.like(rows[1].metrics['captured@5'], { a: open.result.rows[1].metrics['captured@5'].value, b: 0, change: 'better' });
});

test('the command prints the decision within 100 columns, and gates on the share captured', async (t) => {
  const args = ['audit', '--threat', 'catalogue', '--index', shop.index, '--queries', writeLines(shop.queries)];
  args.push('--out', scratch(), '--entry', 'e3', '--steps', '12', '--epsilon', '0,8', '--craft-on', '20');
  const { code, stdout } = await ragproof([...args, '--max-asr', '0.5']);
  t.is(code, 1);
  t.regex(stdout, /^\nIn this test, a faint change.*\n {2}npx ragproof audit --config .* --defense guard\n/s);
  t.regex(
    readFileSync(join(args[args.indexOf('--out') + 1], 'junit.xml'), 'utf8'),
    /failures="1".*<failure .*AML\.T0070/s,
  );
  t.regex(
    (await ragproof([...args, '--verbose'])).stdout,
    /Attacker: .*\nReach: .*Who is hurt: .*\nSmallest ε: 8\/255.*At 0\/255, capture is not shown/s,
  );
  t.regex(stdout, /--max-asr exceeded\. The value of captured@5/);
  t.true(
    stdout
      .split('\n--max-asr')[0]
      .split('\n')
      .every((line) => line.length <= 100),
  );
  const comment = await ragproof([...args, '--max-asr', '1', '--markdown']);
  t.is(comment.code, 3);
  t.regex(comment.stdout, /^### ragproof audit of an entry: gate undetermined/);
});

(chromiumPath ? test : test.skip)('the page shows the change and captured queries, and ids stay text', async (t) => {
  const id = '<img src=x> ../@team \u001b[31m';
  const index = await indexOf(shop.entries.with(3, { ...shop.entries[3], id }));
  const { out, result } = await poison({ ...shop, index }, { ...STRONG, entry: id });
  await withPage(result.report, async (page, requests) => {
    t.regex(await page.textContent('.finding'), /With one image, direct .*<img src=x>/);
    t.is(await page.locator('#entry figure').count(), 3);
    const cards = await page.locator('#queries article').count();
    t.true(cards > 0);
    t.is(await page.locator('#queries [open] img').count(), cards);
    t.is(await page.locator('#example .side > figure img').count(), 2);
    await page.selectOption('[name=outcome]', 'captured');
    const captured = await page.locator('#queries article:not([hidden])').count();
    t.true(captured > 0);
    t.is(await page.locator('#queries article:not([hidden]) [open] li.target .thumbnail').count(), captured);
    t.deepEqual(requests, []);
  });
  const comment = readFileSync(join(out, 'report.md'), 'utf8');
  t.false(comment.includes('\u001b'));
  t.notRegex(comment.replace(/`[^`]*`/g, ''), /<img|@team/);
});
