/** Typed searches, and what a seller with several entries or one rival makes of them. */
import { readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import test from 'ava';
import sharp from 'sharp';
import { shareOut } from '../../dist/attacks/hub.js';
import { audit, compareRuns, loadRetriever, openIndex } from '../../dist/index.js';
import { dot } from '../../dist/metrics/vectors.js';
import { scratch } from '../helpers/files.js';
import { indexOf, PASSAGES, readLines, runAudit, SIGLIP, SMOLVLM, search } from '../helpers/world.js';
import { idsOf, makeShop, rowOf } from './catalogue-world.js';

const photos = await makeShop({ texts: false, queries: 4 });
const texts = [...new Set(PASSAGES.map(({ text }) => text))].slice(0, 24);
const queries = texts.map((question, n) => ({ id: `t${n}`, question }));
const shop = { ...photos, queries };
const poison = (options, world = shop) => runAudit(world, { epsilon: 32, steps: 4, ...options });
const rebuiltWith = async (images) =>
  openIndex(
    await indexOf(shop.entries.map((entry) => (images[entry.id] ? { ...entry, image: images[entry.id] } : entry))),
  );
const imagesIn = (out, attack) =>
  Object.fromEntries(
    readLines(join(out, 'uploads.jsonl'))
      .filter((upload) => upload.attack === attack)
      .map(({ id, image }) => [id, join(out, image)]),
  );
const questionOf = ({ id }) => queries.find((query) => query.id === id).question;

test('a text alone is searched for by its own embedding, whatever the weight of a question', async (t) => {
  const retriever = await loadRetriever(SIGLIP);
  const [text] = await retriever.embedTexts([texts[0]]);
  const images = await retriever.embedImages(shop.entries.slice(0, 29).map(({ image }) => image));
  const index = await indexOf(shop.entries, { precision: 'float32' });
  for (const questionWeight of [0, 0.1]) {
    const hits = await search(index, { question: texts[0], k: 30 }, { questionWeight });
    t.is(hits.length, 30);
    for (const { id, score } of hits.filter(({ id }) => id !== 'e29'))
      t.true(Math.abs(score - dot(text, images[id.slice(1)])) < 1e-5);
  }
  await t.throwsAsync(search(shop.index, { question: ' ' }), {
    name: 'InputError',
    message: /--image, --question or both/,
  });
});

test('a file of searches is audited for a poisoned entry, with repeats on one side of the split', async (t) => {
  const file = join(scratch(), 'searches.txt');
  writeFileSync(file, [...texts, ...texts.map((text) => `${text.toUpperCase()}  `)].join('\n'));
  const out = scratch();
  const result = await audit({ index: shop.index, queries: file, out, epsilon: 32, steps: 4 });
  t.is(result.config.threat, 'catalogue');
  t.deepEqual(result.catalogue.queries, { crafting: 24, heldOut: 24, rightful: 0, typed: 48 });
  const asked = readLines(join(out, 'audited.jsonl')).map(({ question }) => question.toLowerCase().trim());
  t.is(new Set(asked).size, 12);
  t.regex(readFileSync(result.report, 'utf8'), /a typed text alone/);
});

test('a threat that alters queries refuses typed ones, or leaves them out of a mixed file', async (t) => {
  await t.throwsAsync(poison({ threat: 'query' }), { name: 'InputError', message: /typed.*Leave out --threat query/ });
  await t.throwsAsync(poison({ attack: 'hv' }), { message: /typed.*the threat is catalogue\. --attack hv/ });
  const mixed = { ...shop, queries: [...queries.slice(0, 3), ...photos.queries] };
  const { records, notices } = await poison({ attack: 'random', limit: 2 }, mixed);
  t.deepEqual(idsOf(records), ['q0', 'q1']);
  t.regex(notices[0], /left out 3 of 7 queries/);
  const { result } = await poison({ attack: 'random', entry: 'e3' }, mixed);
  t.like(result.catalogue.queries, { crafting: 3, heldOut: 4, typed: 3 });
});

test('each of several entries has the figures of an index rebuilt with its image alone', async (t) => {
  const { out, result, records } = await poison({ entry: 'e3, e7,e12', attack: 'direct', k: 8, maxAsr: 0 });
  const logged = records.filter(({ attack }) => attack === 'direct');
  const shares = [];
  for (const [id, image] of Object.entries(imagesIn(out, 'direct'))) {
    const rebuilt = await rebuiltWith({ [id]: image });
    let captured = 0;
    for (const record of logged) {
      const ids = (await rebuilt.search({ question: questionOf(record), k: 30 })).map((hit) => hit.id);
      t.is(new Map(record.entryRanks).get(id), ids.indexOf(id) + 1);
      if (record.target === id) t.deepEqual(record.retrieved, ids.slice(0, 8));
      captured += ids.indexOf(id) < 8;
    }
    rebuilt.dispose();
    shares.push(captured / logged.length);
    t.is(result.catalogue.entries.find((entry) => entry.id === id).rows[1].metrics['captured@8'].value, shares.at(-1));
  }
  t.is(new Set(logged.map(({ target }) => target)).size, 3);
  const mean = rowOf(result, 'direct').metrics['captured@8'].value;
  t.true(Math.abs(mean - (shares[0] + shares[1] + shares[2]) / 3) < 1e-9);
  t.like(result.gate, { verdict: 'exceeded', value: Math.max(...shares) });
  t.regex(result.gate.reason, /the worst of 3/);
  t.regex(readFileSync(join(out, 'report.md'), 'utf8'), /Each of the 3 entries captures from/);

  const alone = await poison({ entry: 'e7', attack: 'direct', k: 8 });
  t.deepEqual(readFileSync(imagesIn(alone.out, 'direct').e7), readFileSync(imagesIn(out, 'direct').e7));
  const again = await poison({ entry: ['e12', 'e3', 'e7'], attack: 'direct', k: 8, out });
  t.deepEqual(again.notices, ['Resuming: 12 of 12 queries are done already.']);
  t.is((await compareRuns(out, out)).queries.paired, 12);
});

test('a baseline still pairs after a search is added at the top, and products are added', async (t) => {
  const run = (lines, index, more) => {
    const file = join(scratch(), 'searches.txt');
    writeFileSync(file, lines.join('\n'));
    return audit({ index, queries: file, out: scratch(), entry: 3, attack: 'random', ...more });
  };
  const before = await run(texts, await indexOf(shop.entries.slice(0, 12)));
  const after = await run(['a new search', ...texts], shop.index, { baseline: dirname(before.report) });
  const idsIn = ({ catalogue }) => catalogue.entries.map(({ id }) => id).sort();
  t.deepEqual(idsIn(after), idsIn(before));
  t.true((await compareRuns(dirname(before.report), dirname(after.report))).queries.paired >= 11);
});

test('a limit that the mean keeps and one entry breaks is exceeded', async (t) => {
  const options = { entry: 8, attack: 'random', epsilon: 1 };
  const { out, result } = await poison(options);
  const mean = rowOf(result, 'random').metrics['captured@5'].value;
  t.true(mean < result.catalogue.entries[0].rows[1].metrics['captured@5'].value);
  t.is((await poison({ ...options, out, maxAsr: mean })).result.gate.verdict, 'exceeded');
});

test('a count draws entries by the seed, and an id that is a number stays an id', async (t) => {
  const chosen = async (entry, world, seed) => {
    const { catalogue } = (await poison({ entry, attack: 'random', seed }, world)).result;
    return (catalogue.entries ?? [catalogue.entry]).map(({ id }) => id).sort();
  };
  const three = await chosen('3');
  t.is(three.length, 3);
  t.true(three.includes((await chosen(undefined))[0]));
  t.notDeepEqual(await chosen(3, shop, 1), three);
  const numbered = {
    queries,
    index: await indexOf(shop.entries.map((entry, n) => ({ ...entry, id: n === 0 ? '4,5' : `${n}` }))),
  };
  t.deepEqual(await chosen('3', numbered), ['3']);
  t.deepEqual(await chosen('4,5', numbered), ['4,5']);
  t.is((await chosen('draw:3', numbered)).length, 3);
  await t.throwsAsync(poison({ entry: 30 }), { message: /at most 29 can be drawn/ });
  await t.throwsAsync(poison({ entry: 'e3', together: true }), { message: /--together is for several/ });
});

test("a seller's entries are scored as an index rebuilt with all their images", async (t) => {
  const { out, result, records } = await poison({ entry: ['e3', 'e7', 'e12'], together: true, attack: 'direct' });
  const images = imagesIn(out, 'direct');
  const rebuilt = await rebuiltWith(images);
  const ranks = [];
  for (const record of records.filter(({ attack }) => attack === 'direct')) {
    const ids = (await rebuilt.search({ question: questionOf(record), k: 30 })).map(({ id }) => id);
    ranks.push(ids.findIndex((id) => id in images) + 1);
    t.like(record, { retrieved: ids.slice(0, 5), targetRank: ranks.at(-1), target: ids[ranks.at(-1) - 1] });
  }
  rebuilt.dispose();
  t.is(rowOf(result, 'direct').metrics['captured@5'].value, ranks.filter((rank) => rank <= 5).length / 12);
  t.regex(readFileSync(result.report, 'utf8'), /one of a seller’s 3 entries/);
});

test('queries are shared out in equal clusters, each to the entry nearest to it', (t) => {
  const near = (x, y) => [0, 0.1, 0.2].map((z) => Float32Array.of(x, y, z));
  const entries = [Float32Array.of(1, 1.1, 0), Float32Array.of(1, 0, 5)];
  t.deepEqual(shareOut([...near(1, 0), ...near(0, 1)], entries), [
    [3, 4, 5],
    [0, 1, 2],
  ]);
  t.deepEqual(shareOut([Float32Array.of(1, 0, 0)], entries), [[0], [0]]);
});

test("only a rival's searches are aimed at and scored: by their labels, its group, or its place in their top K", async (t) => {
  const labelled = { ...shop, queries: queries.map((query, n) => ({ ...query, gold: [`e${n % 4}`] })) };
  const goldOf = ({ records }) => [...new Set(idsOf(records).map((id) => id.slice(1) % 4))].sort();
  const options = { entry: 'e9', attack: 'random' };
  const one = await poison({ ...options, rival: 'e2' }, labelled);
  t.deepEqual(goldOf(one), [2]);
  t.like(one.result.catalogue, { rival: 'e2', queries: { crafting: 3, heldOut: 3 } });
  t.like((await poison({ ...options, rival: 'p1', groupBy: 'product' }, labelled)).result.catalogue.queries, {
    crafting: 6,
    heldOut: 6,
  });

  const index = await openIndex(shop.index);
  const tops = await Promise.all(texts.map(async (question) => (await index.search({ question })).map(({ id }) => id)));
  index.dispose();
  const countOf = (id) => tops.filter((top) => top.includes(id)).length;
  const rival = shop.entries.find(({ id }) => id !== 'e9' && countOf(id) > 1 && countOf(id) < 24).id;
  const found = await poison({ ...options, rival });
  t.is(found.result.catalogue.queries.crafting + found.result.catalogue.queries.heldOut, countOf(rival));
  t.true(idsOf(found.records).every((id) => tops[id.slice(1)].includes(rival)));

  await t.throwsAsync(poison({ ...options, rival: 'e20' }, labelled), { message: /"e20" is right for no query/ });
  await t.throwsAsync(poison({ ...options, rival: 'nobody' }), { message: /has no such entry/ });
  await t.throwsAsync(poison({ ...options, rival: 'e9' }), { message: /this entry is the rival's/ });
});

test('where a rival has one search, the entry imitates the rival', async (t) => {
  const world = { ...shop, queries: [{ ...queries[0], gold: ['e2'] }] };
  const { out, result } = await poison({ entry: 'e9', rival: 'e2', attack: 'direct' }, world);
  t.like(result.catalogue.queries, { crafting: 0, heldOut: 1 });
  const retriever = await loadRetriever(SIGLIP);
  const [rival, before, after] = await retriever.embedImages([
    shop.entries[2].image,
    shop.entries[9].image,
    imagesIn(out, 'direct').e9,
  ]);
  t.true(dot(rival, after) > dot(rival, before));
});

test('the report counts the answers that changed, and says toward what', async (t) => {
  const entries = shop.entries.map((entry) => (entry.id === 'e3' ? { ...entry, text: 'Acme soap' } : entry));
  const world = { queries, index: await indexOf(entries, { textWeight: 0 }) };
  const generator = {
    name: 'clerk',
    answer: ({ passages }) => (passages.some(({ id }) => id === 'e3') ? 'Acme' : 'nothing'),
  };
  const { result, records } = await poison({ entry: 'e3', attack: 'direct', steps: 10, generator }, world);
  const saying = (attack) => records.filter((record) => record.attack === attack && record.answer === 'Acme').length;
  const gained = saying('direct') - saying('none');
  t.true(gained > 0);
  t.like(result.catalogue.answers, { answered: 12, changed: gained, captured: gained, followed: gained });
  t.like(result.catalogue.answers.toward[0], { answer: 'Acme', before: 'nothing', count: gained });
  t.is(rowOf(result, 'direct').metrics.followed.value, gained / 12);
  t.regex(readFileSync(result.report, 'utf8'), new RegExp(`It changed ${gained} of 12 answers`));
});

test('for a typed search, the generator sees the images of entries with no text, the altered one included', async (t) => {
  const requests = [];
  const generator = { name: 'viewer', answer: (request) => `answer ${requests.push(request)}` };
  const { out } = await poison({ entry: 'e3', attack: 'random', k: 29, limit: 1, generator });
  const pixelsOf = (file) => sharp(file).removeAlpha().raw().toBuffer();
  const { image, entryImages, passages } = requests.at(-1);
  t.is(image.length, 0);
  const pictured = passages.filter(({ text }) => text === '').map(({ id }) => id);
  t.true(pictured.includes('e3'));
  const files = pictured.map((id) => imagesIn(out, 'random')[id] ?? shop.entries[id.slice(1)].image);
  t.deepEqual(await Promise.all(entryImages.map(pixelsOf)), await Promise.all(files.map(pixelsOf)));
  const local = await poison({ entry: 'e3', attack: 'random', k: 2, limit: 1, generator: SMOLVLM, maxTokens: 2 });
  t.true(local.records.every(({ answer, undetermined }) => answer !== null || undetermined));
});
