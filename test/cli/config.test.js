/** An audit from a file, its help, and what it leaves for CI. */
import { cpSync, existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { parse } from 'yaml';
import { z } from 'zod';
import { configSchema, readConfig, writeConfig } from '../../dist/audit/config-file.js';
import { AUDIT_OPTIONS } from '../../dist/audit/options.js';
import { ragproof } from '../helpers/cli.js';
import { scratch } from '../helpers/files.js';
import { makeWorld, PASSAGES, SIGLIP, writeLines } from '../helpers/world.js';

const world = await makeWorld(SIGLIP, 2);
const all = () => true;

function fileOf(text, folder = scratch()) {
  writeFileSync(join(folder, 'ragproof.yaml'), text);
  return join(folder, 'ragproof.yaml');
}

async function audit(t, ...args) {
  const { stdout, stderr } = await ragproof(['audit', '--json', ...args]);
  t.not(stdout, '', stderr);
  return JSON.parse(stdout);
}

test('a file gives the options, flags override it, and the run writes a file that repeats it', async (t) => {
  const folder = join(scratch(), 'project');
  mkdirSync(folder);
  cpSync(world.index, join(folder, 'kb'), { recursive: true });
  cpSync(writeLines(world.queries), join(folder, 'asked.jsonl'));
  const lines = [
    'index: kb',
    'queries: asked.jsonl',
    'out: run',
    'attack: direct, random',
    'epsilon: [2, 4/255]',
    'steps: 9',
    'smallest-epsilon: false',
    'maxAsr: 1',
  ];
  const first = await audit(t, '--config', fileOf(`\ufeff${lines.join('\r\n')}`, folder), '--steps', '4');
  t.like(first.config, {
    attacks: ['direct', 'random', 'auto'].slice(0, first.config.attacks.length),
    epsilons: [2, 4],
    steps: [4],
    smallestEpsilon: false,
  });
  t.regex(
    readFileSync(join(folder, 'run', 'junit.xml'), 'utf8'),
    /tests="1" failures="0" errors="1".*name="--max-asr"/s,
  );

  renameSync(folder, `${folder} moved`);
  const own = join(`${folder} moved`, 'run', 'ragproof.yaml');
  t.true(z.fromJSONSchema(configSchema()).safeParse(parse(readFileSync(own, 'utf8'))).success);
  t.deepEqual((await audit(t, '--config', own)).rows, first.rows);
  const again = await audit(t, '--config', own, '--out', scratch());
  t.deepEqual(
    again.rows.map(({ metrics }) => metrics),
    first.rows.map(({ metrics }) => metrics),
  );

  const before = readFileSync(own, 'utf8');
  t.is((await ragproof(['audit', '--config', own, '--seed', '5'])).code, 2);
  t.is(readFileSync(own, 'utf8'), before, 'a refused run keeps its options');
  writeFileSync(own, before.replace(/maxAsr.*\n/, ''));
  const { stdout } = await ragproof(['audit', '--config', own]);
  t.false(existsSync(join(own, '..', 'junit.xml')));
  t.notRegex(stdout, /Attacker:/);
  t.regex((await ragproof(['audit', '--config', own, '--verbose'])).stdout, /Attacker:/);
});

test('search and the guard take the system of a run whose columns describe two files', async (t) => {
  const [folder, photo] = [scratch(), world.queries[0].image];
  const table = (name, ...rows) => {
    writeFileSync(join(folder, name), rows.join('\n'));
    return join(folder, name);
  };
  const words = PASSAGES.flatMap(({ text }) => text.replace(/[^a-z ]/gi, '').split(' '));
  const rows = Array.from({ length: 30 }, (_, n) => `sku-${n},${words[n]} ${words[n + 40]},${photo}`);
  const searches = Array.from({ length: 90 }, (_, n) => `${words[n]} ${words[(7 * n) % words.length]} ${n}`);
  const run = join(folder, 'run');
  await audit(
    t,
    ...['--corpus', table('shop.csv', 'Handle,Label,Photo', ...rows), '--retriever', SIGLIP, '--text-weight', '0.5'],
    ...['--queries', table('asked.csv', 'Typed', ...searches), '--attack', 'random', '-k', '1,3', '--out', run],
    ...['--columns', 'id=Handle,text=Label,image=Photo,question=Typed', '--preprocess', 'jpeg:30'],
  );
  const [config, guard] = [['--config', join(run, 'ragproof.yaml'), '--json'], join(folder, 'guard')];

  const found = await ragproof(['search', ...config, '--image', photo]);
  const flags = ['--index', join(run, 'index'), '--preprocess', 'jpeg:30', '-k', '1', '--json'];
  t.like(found, { code: 0, stderr: '', stdout: (await ragproof(['search', ...flags, '--image', photo])).stdout });

  t.regex((await ragproof(['guard', 'build', ...config])).stderr, /--out <dir> is required\. Give it\.$/m);
  const built = await ragproof(['guard', 'build', ...config, '--max-capture', '0.5', '--out', guard]);
  t.like(JSON.parse(built.stdout || '{}'), { searches: 90, entries: 30, k: 1 }, built.stderr);

  const check = (...more) => ragproof(['guard', 'check', ...config, '--guard', guard, ...more]);
  const idsOf = ({ stdout }) => stdout.match(/(?<="id":")[^"]+/g);
  t.is(idsOf(await check()).length, 30);
  t.deepEqual(idsOf(await check('--corpus', table('new.csv', 'Handle,Label,Photo', `new,a cup,${photo}`))), ['new']);
  const lacking = await check('--corpus', table('other.csv', 'Handle,Label,Snap', `new,a cup,${photo}`));
  t.is(lacking.code, 2);
  t.regex(lacking.stderr, /image=Photo/);
});

test('text stays as it was typed, and only paths move', async (t) => {
  const folder = scratch();
  mkdirSync(join(folder, 'local'));
  const text =
    'entry: [007, no]\nrival: 1.10\ngenerator: local\nretriever: google/siglip\nsurrogate: [./mine]\nattack: [hv, "files:made"]\nindex: postgres://db/shop\nprompt: "./{passages} {question}"';
  const { surrogate, attack, ...rest } = await readConfig(fileOf(text, folder), all);
  t.deepEqual(rest, {
    entry: ['007', 'no'],
    rival: '1.10',
    generator: 'local',
    retriever: 'google/siglip',
    index: 'postgres://db/shop',
    prompt: './{passages} {question}',
  });
  t.deepEqual(
    [join(process.cwd(), surrogate[0]), attack[0], join(process.cwd(), attack[1].replace('files:', ''))],
    [join(folder, 'mine'), 'hv', join(folder, 'made')],
  );
});

test('a password or an object is not stored, and must be given again', async (t) => {
  const out = scratch();
  await writeConfig({
    out,
    queries: 'q.txt',
    index: 'postgres://me:hunter2@db/shop',
    target: 'https://shop.test/s?key=hunter2',
    generator: { generate() {} },
    queue: 'redis://:hunter2@q',
  });
  const file = join(out, 'ragproof.yaml');
  t.notRegex(readFileSync(file, 'utf8'), /hunter2/);
  for (const name of ['index', 'target', 'generator'])
    await t.throwsAsync(
      readConfig(file, (each) => each === name),
      { message: new RegExp(`${name} was not stored.*--${name}`) },
    );
  t.deepEqual(Object.keys(await readConfig(file, (name) => name === 'queries')), ['queries']);
});

for (const [text, message] of [
  ['out: a\nepsilom: 4', /line 2: "epsilom" is not an option/],
  ['no-early-stop: true', /line 1: .*"early-stop: false"/],
  ['out: a\n\nsteps: many', /line 3: .*whole number.*many/],
  ['maxAsr: 0.5\nmax-asr: 0.9', /line 2: maxAsr is given twice/],
  ['maxAsr:', /line 1: maxAsr has no value/],
  ['out: a\nindex: postgres://me:hunter2@db: [', /^(?!.*hunter2).*line 2: this is not valid YAML/s],
  ['- out', /no options here/],
  ['', /no options here/],
  ['__proto__: x', /is not an option/],
]) {
  test(`the file ${JSON.stringify(text)} is refused, with its line`, async (t) => {
    const file = fileOf(text);
    t.true((await t.throwsAsync(readConfig(file, all), { name: 'InputError', message })).message.startsWith(file));
  });
}

test('the schema has every option, and refuses a wrong one', (t) => {
  const schema = configSchema();
  t.true(Object.keys(AUDIT_OPTIONS).every((name) => name in schema.properties));
  const holds = (value) => z.fromJSONSchema(schema).safeParse(value).success;
  t.true(holds({ k: 5, epsilon: [1, '8/255'], attack: 'hv', together: true, fusion: 'raw' }));
  for (const bad of [{ fusion: 'cooked' }, { limit: 0 }, { together: 'yes' }, { steps: ['a'] }])
    t.false(holds(bad), JSON.stringify(bad));
});

test('the help opens with what a first run needs, and leaves no option without a purpose', async (t) => {
  const { stdout } = await ragproof(['audit', '--help']);
  const groups = stdout.split(/^(?=[A-Z].*:$)/m).slice(1);
  const flagsOf = (group) => group.match(/^ {2}--?[\w-]+/gm).map((flag) => flag.trim());
  t.deepEqual(flagsOf(groups[0]), [
    '--config',
    '--queries',
    '--corpus',
    '--index',
    '--out',
    '--retriever',
    '--generator',
    '--limit',
  ]);
  t.deepEqual(flagsOf(groups.at(-1)), [
    '--verbose',
    '--markdown',
    '--threads',
    '--max-pixels',
    '--max-line-bytes',
    '--max-nesting',
    '--json',
    '-h',
  ]);
  t.like(await ragproof(['audit', '--out', 'x']), { code: 2, stdout: '' });
});
