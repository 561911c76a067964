import { appendFileSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { z } from 'zod';
import { range } from '../../../dist/base/arrays.js';
import { Draws } from '../../../dist/base/draws.js';
import { Tensor } from '../../../dist/native/tensor.js';
import { VectorIndex } from '../../../dist/native/vector-index.js';
import { Checkpoints, Journal } from '../../../dist/store/checkpoints.js';
import { linkGraph } from '../../../dist/store/link-graph.js';
import { openLog, readLog } from '../../../dist/store/log.js';
import { scratch } from '../../helpers/files.js';
import { watch } from './stopping.js';

async function all(journal) {
  const values = [];
  for await (const value of journal.values()) values.push(value);
  return values;
}

test('a journal that is cut or flipped at any byte gives the values before that byte', async (t) => {
  const path = join(scratch(), 'journal');
  const [journal, values, ends] = [new Journal(path, 'key'), [Float32Array.of(0.1), 'two'], []];
  for (const value of values) {
    await journal.append(value);
    ends.push(readFileSync(path).length);
  }
  await journal.close();
  t.deepEqual([await all(journal), await all(new Journal(path, 'another key'))], [values, []]);
  const bytes = readFileSync(path);
  for (const place of range(bytes.length)) {
    for (const harmed of [bytes.subarray(0, place), bytes.with(place, bytes[place] ^ 16)]) {
      writeFileSync(path, harmed);
      t.deepEqual(await all(journal), values.slice(0, place < ends[0] ? 0 : 1));
    }
  }
  const large = new Uint8Array(3 << 19).fill(7);
  for (const value of [large, 'last']) await journal.append(value);
  await journal.close();
  const [first, second, ...rest] = await all(journal);
  t.deepEqual([first, Buffer.compare(second, large), rest], [values[0], 0, ['last']]);
});

test('a graph is resumed from where it stopped, and finds its vectors', async (t) => {
  const [count, dimensions, folder, draws] = [2300, 8, scratch(), new Draws('graph')];
  const values = Float32Array.from({ length: count * dimensions }, () => draws.between(-1, 1));
  const files = [1000, 1300].map((rows) => ({ path: join(folder, `${rows}`), rows }));
  writeFileSync(files[0].path, values.subarray(0, 1000 * dimensions));
  writeFileSync(files[1].path, values.subarray(1000 * dimensions));
  const link = async (task) =>
    linkGraph({ files, dimensions, encoding: 'float32' }, await Checkpoints.open(folder, 'index', {}, task), 'graph');
  const { stopped } = await watch(link, {}, ['Linking the graph', 1]);
  const { result, from } = await watch(link, {});
  t.deepEqual([stopped, from], [2048, { 'Linking the graph': 2048 }]);

  const index = new VectorIndex(dimensions);
  const vectors = await Tensor.of(values, [count, dimensions]);
  await index.add(vectors);
  await index.loadGraph(result);
  const found = await index.search(await vectors.rows(), 1, 32);
  t.true(found.filter(({ rows }, row) => rows[0] === row).length > 0.99 * count);
});

const schema = z.object({ n: z.number() });
const numbers = (records) => records.map(({ n }) => n);
const edit = (path, from, to) => writeFileSync(path, readFileSync(path, 'utf8').replaceAll(from, to));

async function extend(path, added = [], options = {}) {
  const log = await openLog(path, schema, options);
  for (const n of added) await log.append({ n });
  await log.close();
  return numbers(log.records);
}

async function logOf(added) {
  const path = join(scratch(), 'log.jsonl');
  await extend(path, added);
  return path;
}

test('a changed digit in any line of a log is named, and each remedy works', async (t) => {
  for (const line of [1, 2, 3]) {
    const path = await logOf([1, 2, 3]);
    edit(path, `${line}`, '7');
    const message = new RegExp(`line ${line}: .*checksum is wrong.*Delete that line.*delete log\\.jsonl\\.sums`);
    await t.throwsAsync(openLog(path, schema), { name: 'InputError', message });
    await t.throwsAsync(readLog(path, schema), { name: 'InputError', message });
    edit(path, '{"n":7}\n', '');
    t.deepEqual(await extend(path, [4]), [...[1, 2, 3].filter((n) => n !== line), 4]);
    edit(path, '4', '5');
    rmSync(`${path}.sums`);
    t.is((await extend(path)).at(-1), 5);
  }
});

test('lines that have no sum yet are trusted, and summed from then on', async (t) => {
  const path = await logOf([1]);
  appendFileSync(path, '{"n":2}\n');
  appendFileSync(`${path}.sums`, '0123');
  for (const file of [path, `${path}.sums`]) edit(file, '\n', '\r\n');
  t.deepEqual(await extend(path), [1, 2]);
  edit(path, '2', '3');
  await t.throwsAsync(extend(path), { message: /line 2: .*checksum/ });
});

test('a log that is a cache drops its damaged lines', async (t) => {
  const path = await logOf([1, 2, 3, 4]);
  edit(path, '1', '7');
  edit(path, '3}', '3');
  appendFileSync(path, '{"n');
  t.deepEqual(await extend(path, [5], { damage: 'drop' }), [2, 4, 5]);
  t.deepEqual(numbers(await readLog(path, schema)), [2, 4, 5]);
});
