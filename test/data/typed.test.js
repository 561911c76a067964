import test from 'ava';
import { readQueries } from '../../dist/data/queries.js';
import { fileOf, heard, refuses } from './setup.js';

const brief = (queries) => queries.map(({ id, image, question }) => [id, image.slice(-5), question]);
const read = async (name, content) => brief(await readQueries(fileOf(name, content)));

test('a text file has a search a line, whatever its commas and quotes', async (t) => {
  const file = fileOf('searches.txt', 'photo\r\n\r\n"oat" milk, 1 l\r\n14" vase\r\nkey, picture\r\n{red} apple');
  const { records, notices } = await heard(readQueries, file);
  t.deepEqual(brief(records), [
    ['1', '', 'photo'],
    ['3', '', '"oat" milk, 1 l'],
    ['4', '', '14" vase'],
    ['5', '', 'key, picture'],
    ['6', '', '{red} apple'],
  ]);
  t.deepEqual(notices, []);
});

test('a .txt that is a table or JSON Lines is read as one', async (t) => {
  for (const content of [
    'id\timage\nq\timg/a.png\n',
    'Export\nid,image\nq,img/a.png',
    '{"id":"q","image":"img/a.png"}',
  ]) {
    t.deepEqual(await read('q.txt', content), [['q', 'a.png', '']]);
  }
  t.deepEqual(await read('q.txt', 'query,count\nmilk,3\n'), [['1', '', 'milk']]);
});

test('typed queries mix with photo queries', async (t) => {
  const expected = [
    ['a', 'a.png', 'What?'],
    ['b', '', 'milk'],
  ];
  t.deepEqual(await read('q.csv', 'id,image,question\na,img/a.png,What?\nb,,milk\n'), expected);
  t.deepEqual(
    await read('q.jsonl', '{"_id":"a","image":"img/a.png","text":"What?"}\n{"_id":"b","text":"milk"}'),
    expected,
  );
});

test('photo queries never pass for typed ones', async (t) => {
  await refuses(t, read('q.csv', 'id,Snap,question\na,img/a.png,What?\n'), /line 2: no "image", but "Snap" seems/);
  await refuses(t, read('q.jsonl', '{"question":"What?","meta":{"shot":"a.jpg"}}'), /"meta.shot" seems/);
  await refuses(t, read('q.txt', 'img/a.png, 0, 0\nimg/a.png, 1, 0\n'), /no column named "image" or "question"/);
  await refuses(t, read('q.csv', 'Snap,Kind\nimg/a.png,text\nimg/a.png,other\n'), /found "Snap", "Kind"/);
});
