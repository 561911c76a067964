/** Folders that hold texts. image-folder.test.js has those of photos alone. */
import { symlinkSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import test from 'ava';
import { readCorpus } from '../../dist/data/corpus.js';
import { readQueries } from '../../dist/data/queries.js';
import { refuses, tree } from './setup.js';

async function heard(read, path) {
  const notices = [];
  return { records: await read(path, { onNotice: (notice) => notices.push(notice) }), notices: notices.join('\n') };
}

test('each text is an entry, however it was saved', async (t) => {
  const text = 'Café’s mug\n\nis tall.';
  const at = tree({
    'README.md': text,
    'a/bom.TXT': `\uFEFF${text.replaceAll('\n', '\r\n')}\r\n`,
    'a/packed.md.gz': gzipSync(text),
    'blank.md': '\n',
    '.hidden.md': 'no',
    '__MACOSX/x.md': 'no',
    'table.csv': 'no',
  });
  symlinkSync(at(), at('a/loop'));
  const { records, notices } = await heard(readCorpus, at());
  const inner = ['a/bom.TXT', 'a/packed.md.gz'].map((id) => ({ id, text, fields: { folder: 'a' } }));
  t.deepEqual(records, [{ id: 'README.md', text }, ...inner]);
  t.regex(notices, /left out 1 of 4 text files, such as "blank.md", for having no text/);
  t.deepEqual(await readCorpus(`${at()}/`), records);
});

test('a photo and the text of its name are one entry', async (t) => {
  const at = tree({
    'mug.jpg': '',
    'mug.md': 'A mug',
    'pan.png': '',
    'pan.png.txt': 'A pan',
    'pot.png': '',
    'README.md': 'About these photos',
    'LICENSE.txt': 'CC0',
  });
  const { records, notices } = await heard(readCorpus, at());
  t.deepEqual(records, [
    { id: 'mug.jpg', text: 'A mug', image: at('mug.jpg') },
    { id: 'pan.png', text: 'A pan', image: at('pan.png') },
    { id: 'pot.png', text: '', image: at('pot.png') },
  ]);
  t.regex(notices, /2 of 3 photos take their text from a file of the same name/);
});

test('front matter gives the id, the image and other fields, as typed', async (t) => {
  const at = tree({
    'docs/a.md': '---\nID: 007\nimage: ..\\img\\a.png\nversion: 1.10\ngap: null\nmeta:\n  shop: north\n---\n# Mug\n',
    'docs/b.md': '---\r\nphoto: /img/b.png\r\ndescription: A pan\r\n---\r\n',
    'rule.md': '---\nNot fields\n---\nMore',
    'img/a.png': '',
    'img/b.png': '',
  });
  t.deepEqual(await readCorpus(at()), [
    {
      id: '007',
      text: '# Mug',
      image: at('img/a.png'),
      fields: { version: '1.10', folder: 'docs', 'meta.shop': 'north' },
    },
    { id: 'docs/b.md', text: 'A pan', image: at('img/b.png'), fields: { folder: 'docs' } },
    { id: 'rule.md', text: '---\nNot fields\n---\nMore' },
  ]);
});

test("in a folder of queries, a photo's text is its question", async (t) => {
  const at = tree({
    'a.jpg': '',
    'a.md': '---\nanswers: [mug, 2]\ngold: m1\n---\nWhat is this?',
    'b.jpg': '',
    'notes.txt': 'Taken in May',
  });
  const { records, notices } = await heard(readQueries, at());
  t.deepEqual(records, [
    {
      id: 'a.jpg',
      image: at('a.jpg'),
      question: 'What is this?',
      answers: ['mug', '2'],
      gold: ['m1'],
      place: at('a.md'),
    },
    { id: 'b.jpg', image: at('b.jpg'), question: '', answers: [], gold: [], place: at('b.jpg') },
  ]);
  t.regex(notices, /such as "notes.txt", for having no photo of the same name/);
  await refuses(t, readQueries(tree({ 'a.md': 'Why?' })()), /no photos in or below/);
});

test("all of a folder's faults are listed, each with its file", async (t) => {
  const at = tree({
    'a.md': '---\nid: x\n---\nOne',
    'b.md': '---\nid: x\nimage: gone.png\n---\nTwo',
    'c.md': '---\nid: c\ntitle: Mugs: a history\n---\nThree',
    'd.txt': '\0\0\0\0',
    'e.jpg': '',
    'e.md': 'Four',
    'e.txt': 'Five',
    'f.md': '---\na: &a [*a]\n---\nSix',
  });
  symlinkSync(at('absent'), at('g.md'));
  const { message } = await refuses(t, readCorpus(at()), /c\.md, line 3: the front matter is not valid YAML/);
  for (const fault of [
    `${at('b.md')}: id "x" is already used by ${at('a.md')}, with another text.`,
    `${at('b.md')}: image "${at('gone.png')}" not found`,
    `${at('d.txt')}: the document is not a text file`,
    `${at('e.jpg')}: "e.md" and "e.txt" could each be its text`,
    `${at('f.md')}, line 2: the data is nested over the limit`,
    `${at('g.md')}: document not found`,
  ]) {
    t.true(message.includes(fault), fault);
  }
});
