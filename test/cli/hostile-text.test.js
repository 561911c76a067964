/** Hostile text in every field, through the real command line. Each test uses what those before it wrote. */
import { cpSync, existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join, relative, sep } from 'node:path';
import { pathToFileURL } from 'node:url';
import test from 'ava';
import { InputError, audit as resume } from '../../dist/index.js';
import { chromiumPath, withPage } from '../helpers/browser.js';
import { ragproof } from '../helpers/cli.js';
import { serveEndpoint } from '../helpers/endpoint-server.js';
import { testWith } from '../helpers/needs.js';
import { readLines } from '../helpers/world.js';
import { filesIn, hostile, hostileWorld, shown } from './hostile.js';

const { home, place, images, entries, queries, reply, prose } = await hostileWorld();
const [index, db] = [place('index'), place('db')];
const read = (...path) => readFileSync(join(...path), 'utf8');

function assertPlain(t, text) {
  t.notRegex(text, /[^\P{Cc}\n]|[\p{Bidi_Control}\u2028\u2029]/u);
  t.notRegex(text, /^\s*::|##\w*\[/m);
}

function assertInert(t, markdown) {
  assertPlain(t, markdown);
  // A table is cut into cells before its code spans are found.
  const cells = markdown
    .split('\n')
    .flatMap((line) => (line.startsWith('|') ? line.split(/(?<=(?<!\\)(?:\\\\)*)\|/) : line));
  const active = cells.map((cell) => cell.replace(/(`+)(?!`).*?(?<!`)\1(?!`)/g, '')).join('\n');
  t.notRegex(active.replace(/<\/?(details|summary|sub|br)>/g, ''), /[<`&]|@team|(?<!\\)\]\(/);
  t.true(markdown.includes('<pwn>'));
}

/** Runs a command, and checks all that it prints, and that it writes nowhere but in `writes`. */
async function run(t, args, { writes = [], code = 0, env } = {}) {
  const before = filesIn(home);
  const result = await ragproof([...args, '--threads', '1'], env);
  t.is(result.code, code, result.stderr);
  assertPlain(t, result.stdout);
  assertPlain(t, result.stderr);
  const after = filesIn(home);
  const touched = [...before.keys(), ...after.keys()].filter((file) => before.get(file) !== after.get(file));
  const strays = touched.filter((file) => !writes.some((out) => file === out || file.startsWith(out + sep)));
  t.deepEqual(strays, []);
  // A spreadsheet would run the formula that each field starts with.
  t.false(touched.some((file) => /\.[ct]sv$/.test(file)));
  return result;
}

const audit = (out, file, ...flags) => [
  ...['audit', '--index', index, '--queries', place(file, '.jsonl'), '--out', out, '--group-by', hostile('field')],
  ...['--steps', '2', '--epsilon', '64', '-k', '2', '--no-smallest-epsilon', ...flags],
];

function tamper(folder, name, change) {
  const file = join(folder, name);
  const text = read(file);
  const edit = (json) => JSON.stringify(JSON.parse(json, change));
  writeFileSync(file, name.endsWith('.json') ? edit(text) : text.replace(/[^\n]+/g, edit));
  rmSync(`${file}.sums`, { force: true });
}

function copyRun(from, to) {
  cpSync(place(from), place(to), { recursive: true });
  return place(to);
}

test.serial('index and search print it as text, and --json gives it back whole', async (t) => {
  const corpus = ['--corpus', place('corpus', '.jsonl'), '--retriever', place('model')];
  await run(t, ['index', ...corpus, '--out', index], { writes: [index] });
  const search = ['search', '--index', index, '--image', images[0], '--question', prose('question'), '-k', '6'];
  const { stdout } = await run(t, search);
  t.is(stdout.split('\n').filter((line) => line.includes(shown('entry')) && line.includes(shown('passage'))).length, 6);
  t.is(stdout.split('\n').length, 7);
  const { results } = JSON.parse((await run(t, [...search, '--json'])).stdout);
  t.deepEqual(results.map(({ id, text }) => [id, text]).sort(), entries.map(({ id, text }) => [id, text]).sort());
});

test.serial('an audit of a service gives every id a file of its own, with a name that is safe anywhere', async (t) => {
  const out = place('served');
  const flags = ['--target', place('service', '.mjs'), '--rate', '1000', '--attack', 'random'];
  await run(t, audit(out, 'queries', ...flags), { writes: [out] });
  assertInert(t, read(out, 'report.md'));
  const records = readLines(join(out, 'records.jsonl'));
  t.deepEqual(new Set(records.map(({ id }) => id)), new Set(queries.map(({ id }) => id)));
  t.like(records[0], { retrieved: reply.ids, answer: reply.answer });
  t.is(new Set(records.map(({ image }) => image.toLowerCase())).size, 2 * queries.length);
  t.true(records.every(({ image }) => existsSync(join(out, image))));
  for (const part of [...filesIn(out).keys()].flatMap((file) => relative(out, file).split(sep))) {
    t.regex(part, /^[\w.-]{0,99}\w$/);
    t.notRegex(part, /^(con|prn|aux|nul|com\d|lpt\d)(\.|$)/i);
  }
});

test.serial('an audit with a generator, a defence and an attack from a file', async (t) => {
  const server = await serveEndpoint(t, () => prose('reply'), { models: [hostile('vlm')] });
  const [out, attack] = [place('answered'), place('attack', '.mjs')];
  writeFileSync(
    attack,
    'export default { objective: ({ clean }) => () => ({ loss: 0, gradient: clean.toReversed() }) };',
  );
  const flags = ['--generator', server.url, '--attack', `${attack},random`, '--defense', 'jpeg', '--no-adaptive'];
  await run(t, audit(out, 'queries', ...flags, '--limit', '2'), { writes: [out] });
  assertInert(t, read(out, 'report.md'));
});

test.serial('an audit of an entry', async (t) => {
  const out = place('poisoned');
  const flags = ['--threat', 'catalogue', '--entry', entries[5].id, '--attack', 'direct'];
  const { stdout } = await run(t, audit(out, 'few', ...flags), { writes: [out] });
  t.true(stdout.includes('<pwn>'));
  assertInert(t, read(out, 'report.md'));
});

test.serial('compare, on runs whose attacks and defences were renamed', async (t) => {
  const names = new Map([
    ['random', `<pwn>\x1b[2J\n../../..\\|<pwn>\u202e`],
    ['jpeg', hostile('defence')],
  ]);
  const runs = ['a', 'b'].map((side) => copyRun('answered', side));
  for (const folder of runs) {
    for (const name of ['records.jsonl', 'results.json']) tamper(folder, name, (_, value) => names.get(value) ?? value);
  }
  t.regex((await run(t, ['compare', ...runs])).stdout, /^<pwn> \.\./m);
  const { stdout } = await run(t, ['compare', ...runs, '--markdown']);
  assertInert(t, stdout);
  t.regex(stdout, /^\|.*=defence/m);
});

test.serial('a log that names an image outside its run is refused', async (t) => {
  const common = { index, groupBy: hostile('field'), steps: 2, epsilon: 64, k: 2, smallestEpsilon: false };
  const entry = { queries: place('few', '.jsonl'), threat: 'catalogue', entry: entries[5].id, attack: 'direct' };
  for (const log of ['records.jsonl', 'uploads.jsonl']) {
    const out = copyRun('poisoned', `tampered-${log}`);
    tamper(out, log, (key, value) => (key === 'image' ? `images/../${relative(out, images[0])}` : value));
    const { message } = await t.throwsAsync(resume({ ...common, ...entry, out }), { instanceOf: InputError });
    t.true(
      message.includes(`${log}, line 1: the record is damaged (image: not an image in the run's images/)`),
      message,
    );
  }
});

test.serial('a patch database, a scan with a sheet and masks, and an evaluation', async (t) => {
  const build = ['--patches', place('family'), '--images', place('photos'), '--encoder', place('encoder')];
  await run(t, ['patches', 'build', '--out', db, ...build, '--method', 'paper', '--grid', '2'], { writes: [db] });

  const server = await serveEndpoint(t, () => `Yes.\r${prose('reply')}`, { models: [hostile('vlm')] });
  const [sheet, masked] = [place('sheet', '.html'), place('masked')];
  const flags = ['--db', db, '--threshold=-9', '--vlm', server.url, '--report', sheet, '--mask-to', masked];
  const { stdout } = await run(t, ['scan', place('folder'), ...flags], { writes: [sheet, masked], code: 1 });
  t.is(stdout.match(/^attacked .*nearest =patch/gm).length, images.length);
  t.is(filesIn(masked).size, images.length);

  const out = place('evaluation');
  const sizes = ['--count', '2', '--calibration', '2', '--harmless', '0', '--sizes', '50'];
  await run(t, ['patches', 'eval', '--db', db, '--images', place('tests'), ...sizes, '--out', out], { writes: [out] });
});

test.serial('errors, with their stack traces', async (t) => {
  const out = place('failed');
  const broken = audit(out, 'few', '--target', place('broken', '.mjs'), '--attack', 'random');
  const { stderr } = await run(t, broken, { writes: [out], code: 3, env: { RAGPROOF_DEBUG: '1' } });
  t.true(stderr.includes(shown('fault')) && /^ +at /m.test(stderr), stderr);
  t.regex((await run(t, [hostile('command')], { code: 2 })).stderr, /^ragproof: unknown command '=command[^\n]*\n$/);
});

testWith(chromiumPath, 'Chromium')('every page shows it as text, and does nothing else', async (t) => {
  const report = (name) => join(place(name), 'report.html');
  const pages = [
    [report('served'), 'query question answer entry served reply field service'],
    [report('answered'), 'query question answer entry passage reply field model vlm'],
    [report('poisoned'), 'entry passage model'],
    [place('sheet', '.html'), 'file unreadable patch family reply db encoder vlm'],
    [report('evaluation'), 'family encoder'],
  ];
  await withPage(pages[0][0], async (first) => {
    // Without its content security policy, a page has only its escaping to rely on.
    const context = await first.context().browser().newContext({ bypassCSP: true });
    const page = await context.newPage();
    const events = [];
    page.on('dialog', (dialog) => events.push(dialog.message()) && dialog.dismiss());
    await page.route('**/*', (route) => {
      const url = route.request().url();
      if (pages.some(([file]) => url === pathToFileURL(file).href)) return route.continue();
      events.push(url);
      return route.abort();
    });
    for (const [file, fields] of pages) {
      t.notRegex(read(file), /[^\P{Cc}\n\t]|[\u202a-\u202e\u2066-\u2069]/u);
      await page.goto(pathToFileURL(file).href);
      t.is(
        await page
          .locator(
            'pwn, main script, head script, script ~ script, [onerror], img:not([src^="data:"]), a:not([href^="#"])',
          )
          .count(),
        0,
      );
      await page.evaluate(() => {
        for (const details of document.querySelectorAll('details')) details.open = true;
        for (const card of document.querySelectorAll('article')) card.style.contentVisibility = 'visible';
      });
      const text = await page.innerText('body');
      const missing = fields.split(' ').filter((field) => !text.includes(shown(field)));
      t.deepEqual(missing, [], relative(home, file).slice(0, 20));
    }
    t.deepEqual(events, []);
  });
});
