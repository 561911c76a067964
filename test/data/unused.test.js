/** Nothing in a corpus or a query file is dropped or misread without a word. */
import test from 'ava';
import { readCorpus } from '../../dist/data/corpus.js';
import { readQueries } from '../../dist/data/queries.js';
import { jsonLines } from '../helpers/files.js';
import { fileOf, heard, parquet, refuses, tree } from './setup.js';

function table(records, delimiter) {
  const cell = (value = '') => `"${(typeof value === 'string' ? value : JSON.stringify(value)).replaceAll('"', '""')}"`;
  const names = Object.keys(records[0]);
  return [names, ...records.map((record) => names.map((name) => record[name]))]
    .map((row) => `${row.map(cell).join(delimiter)}\n`)
    .join('');
}

const FORMATS = {
  jsonl: jsonLines,
  json: JSON.stringify,
  csv: (records) => table(records, ','),
  tsv: (records) => table(records, '\t'),
};
const pick = (records, ...names) => records.map((record) => names.map((name) => record[name]));
const PHOTOS = { 'train/mug.jpg': '', 'train/sub/pan.jpg': '' };

for (const [extension, write] of Object.entries(FORMATS)) {
  const saved = (records) => fileOf(`records.${extension}`, write(records));

  test(`an imagefolder's metadata.${extension} gives images and texts, from the folder or the file`, async (t) => {
    const rows = [
      { file_name: 'mug.jpg', text: 'A mug', answers: ['tea', 'cup'] },
      { file_name: 'mug.jpg', text: 'Its handle', answers: ['grip'] },
      { file_name: 'sub/pan.jpg', text: 'A pan', answers: ['fry'] },
    ];
    const file = `train/metadata.${extension}`;
    const at = tree({ ...PHOTOS, [file]: write(rows) });
    for (const [source, prefix] of [
      [file, ''],
      ['train', ''],
      ['', 'train/'],
    ]) {
      const expected = ['mug.jpg', 'mug.jpg#2', 'sub/pan.jpg'].map((id, row) => [
        prefix + id,
        at(`train/${rows[row].file_name}`),
        rows[row].text,
      ]);
      t.deepEqual(pick(await readCorpus(at(source)), 'id', 'image', 'text'), expected);
      const queries = await readQueries(at(source));
      t.deepEqual(pick(queries, 'id', 'image', 'question'), expected);
      t.deepEqual(pick(queries, 'answers'), pick(rows, 'answers'));
    }
  });

  test(`file_name is the image only where it names one, in ${extension}`, async (t) => {
    const file = saved([
      { id: 'a', file_name: 'img/a.png', text: 'A mug' },
      { id: 'b', file_name: 'manual.pdf', text: 'Rinse it' },
    ]);
    const { records, notices } = await heard(readCorpus, file);
    t.regex(records[0].image, /a\.png$/);
    t.deepEqual(records[1], { id: 'b', text: 'Rinse it', fields: { file_name: 'manual.pdf' } });
    t.deepEqual(notices, []);
  });

  test(`a title goes before its text, and an empty row is left out, in ${extension}`, async (t) => {
    const rows = [
      ['a', 'Mug', 'Holds tea.'],
      ['b', '', ' '],
      ['c', 'Pan', ''],
      ['d', '', 'Boils water.'],
      ['', '', ''],
    ];
    const { records, notices } = await heard(
      readCorpus,
      saved(rows.map(([_id, title, text]) => ({ _id, title, text }))),
    );
    t.deepEqual(pick(records, 'id', 'text'), [
      ['a', 'Mug Holds tea.'],
      ['c', 'Pan'],
      ['d', 'Boils water.'],
    ]);
    t.is(records[0].fields.title, 'Mug');
    t.regex(notices.join('\n'), /left out 1 of 5 rows.*\n.*2 of 3 entries have a title.*\n.*left out 1 of 4 entries/);
  });

  test(`an empty query is left out, and one that lacks only its image is typed, in ${extension}`, async (t) => {
    const rows = (question) => [
      { id: 'a', image: 'img/a.png', question: 'Why?' },
      { id: 'b', image: '', question },
    ];
    const { records, notices } = await heard(readQueries, saved(rows('')));
    t.deepEqual(pick(records, 'id'), [['a']]);
    t.regex(notices.join(), /left out 1 of 2 queries/);
    t.like(await readQueries(saved(rows('How?'))), [{ id: 'a' }, { id: 'b', image: '', question: 'How?' }]);
  });

  test(`an unused field of images or titles is named, whatever it is called, in ${extension}`, async (t) => {
    const plain = (row) => ({ price: row + 0.5, code: `x-${row}`, kind: 'kitchen', added: `2024-02-0${row + 1}` });
    const IMAGES = /image paths or URLs in "(\S+)" are not used/;
    const TEXTS = /titles or other texts in "(\S+)" are not embedded/;
    for (const [name, values, notice, shown = name] of [
      ['Images', ['https://shop.example/1.jpg, https://shop.example/2.jpg', '', ''], IMAGES],
      ['Bild', ['', '', 'fotos\\Tasse 1.JPG'], IMAGES],
      ['x', [['a.webp', 'b.webp'], [], []], IMAGES],
      ['x', ['https://cdn.example/a.png?w=200', '', ''], IMAGES],
      ['x', ['data:image/png;base64,AAAA', '', ''], IMAGES],
      ['x', ['blobs/7f3a', '', ''], IMAGES],
      ['thumbnail', ['7f3a', '', ''], IMAGES],
      ['metadata', [{ src: 'a.png' }, {}, {}], IMAGES, 'metadata.src'],
      ['Name', ['Mug', 'Mug', 'Mug'], TEXTS],
      ['x', ['Tasse', 'Pfanne', 'Kessel'], TEXTS],
      ['x', ['Care of mugs', 'Care of mugs', 'Care of pans'], TEXTS],
      ['metadata', [{ title: 'A1' }, {}, {}], TEXTS, 'metadata.title'],
    ]) {
      const rows = values.map((value, row) => ({
        id: row,
        image: 'img/a.png',
        text: 'Why?',
        ...plain(row),
        [name]: value,
      }));
      const at = tree({ [`r.${extension}`]: write(rows), 'img/a.png': '', 'blobs/7f3a': '' });
      for (const read of [readCorpus, readQueries]) {
        const { notices } = await heard(read, at(`r.${extension}`));
        t.deepEqual(
          notices.map((text) => notice.exec(text)?.[1]),
          [shown],
          JSON.stringify(values),
        );
      }
    }
  });
}

test("a shop's export names its unused columns, and leaves out a variation with no description", async (t) => {
  const rows =
    'ID,Name,Description,Pics,\n1,Mug,"Holds tea,\nand coffee, hot",https://a.example/91,b.jpg\n2,Mug - red,,,';
  const { records, notices } = await heard(readCorpus, fileOf('export.csv', rows));
  t.deepEqual(pick(records, 'id', 'text'), [['1', 'Holds tea,\nand coffee, hot']]);
  t.is(notices.length, 3);
  t.regex(notices[0], /"Pics", a column with no name are not used.*need --fetch-images/);
  t.regex(notices[1], /"Name" are not embedded/);
  t.regex(notices[2], /left out 1 of 2 entries/);
});

test('a line break in an unquoted text is refused, and not taken for an empty row', (t) =>
  refuses(t, readCorpus(fileOf('c.csv', 'id,text\n1,Holds\ntea\n')), /line 3: "text" is empty/));

test('Parquet has metadata, titles, empty rows, lists of paths and stored images too', async (t) => {
  const at = tree({ 'metadata.parquet': parquet('metadata'), 'img/a.png': '' });
  for (const source of ['', 'metadata.parquet']) {
    const { records, notices } = await heard(readCorpus, at(source));
    t.deepEqual(pick(records, 'id', 'image', 'text'), [['img/a.png', at('img/a.png'), 'Mug Holds tea.']]);
    t.regex(notices.join(), /"gallery" are not used/);
  }
  t.regex(
    (await heard(readCorpus, fileOf('c.parquet', parquet('types')))).notices.join(),
    /in "thumbnail" are not used/,
  );
});

test('a folder says which photos its metadata lacks, and which files of records it did not read', async (t) => {
  const metadata = jsonLines([{ id: 'm', file_name: 'mug.jpg', note: 'steel' }]);
  const others = { 'labels.csv': '', 'train/sub/metadata.csv': 'code,grade\n1,2' };
  const { records, notices } = await heard(
    readCorpus,
    tree({ ...PHOTOS, ...others, 'train/metadata.jsonl': metadata })(),
  );
  t.deepEqual(pick(records, 'id'), [['m'], ['train/sub/pan.jpg']]);
  t.regex(notices[0], /did not read "labels\.csv", "train\/sub\/metadata\.csv"/);
  t.regex(notices[1], /no row for 1 of 2 photos/);
  t.regex(notices[2], /Not read as text: "note"/);
});

test("the faults of a folder's metadata name its lines", async (t) => {
  const rows = jsonLines([{ file_name: 'mug.jpg' }, { file_name: 'gone.jpg' }, { text: 'A lid' }]);
  const reading = readCorpus(tree({ ...PHOTOS, 'train/metadata.jsonl': `${rows}{"file\n` })());
  await refuses(t, reading, /line 3: no "file_name".*line 4: .*not valid JSON.*metadata\.jsonl, line 2: image .*gone/);
});

test('a scan hears of unused images, and not of texts', async (t) => {
  const file = fileOf('c.csv', 'id,title,name,image,back\n1,Mug,Big mug,img/a.png,img/b.png');
  const { notices } = await heard((path, options) => readCorpus(path, options, 'keep'), file);
  t.like(notices, { length: 1 });
  t.regex(notices[0], /"back" are not used/);
});

const answersIn = async (extension, answers) =>
  (await readQueries(fileOf(`q.${extension}`, FORMATS[extension]([{ id: 1, image: 'img/a.png', answers }]))))[0]
    .answers;

test('a list is read however Python or NumPy printed it', async (t) => {
  for (const [cell, answers] of [
    ["[np.str_('mug'), np.str_(\"it's (hot)\")]", ['mug', "it's (hot)"]],
    [
      '[np.int64(9007199254740993), np.float32(1.5), np.float64(2.0), np.True_]',
      ['9007199254740993', '1.5', '2', 'True'],
    ],
    ["np.str_('mug')", ['mug']],
    ["array(['mug', 'cup'],\n      dtype='<U3')", ['mug', 'cup']],
    ["['mug'\n 'cup' None nan]", ['mug', 'cup']],
    ["('mug', 'cup')", ['mug', 'cup']],
    ["{'mug', 'cup'}", ['mug', 'cup']],
    [String.raw`[u'caf\xe9', b'th\xc3\xa9', 'a\tb\\']`, ['café', 'thé', 'a\tb\\']],
    ["[{'answer': 'mug', 'answer_id': np.int64(1)}\n {'answer': 'cup', 'answer_id': 2}]", ['mug', 'cup']],
    ["{'text': array(['mug', 'cup'], dtype=object), 'answer_start': array([1, 9], dtype=int32)}", ['mug', 'cup']],
    ...['(3, 4)', '[0, 1)', '[sic]', '{"size": 2, "unit": "l"}', 'list(s)'].map((text) => [text, [text]]),
  ]) {
    for (const extension of ['csv', 'jsonl']) t.deepEqual(await answersIn(extension, cell), answers, cell);
  }
});

test('a cell that is a list of another kind is refused', async (t) => {
  for (const cell of ['[mug, cup]', '{mug,cup}', 'c("mug", "cup")', "['a' 'b' ... 'y' 'z']", "[Decimal('1.5')]"]) {
    await refuses(t, answersIn('csv', cell), /line 2: "answers" is .*cannot be read as a list/);
  }
});

test('a stray quote in a TSV swallows no rows and no cells', async (t) => {
  const lines = ['a\t"Boiling tea', 'b\tA pan', '', 'c\tA tray, 18"', 'd\t"Two\nlines"'];
  const expected = ['"Boiling tea', 'A pan', 'A tray, 18"', 'Two\nlines'];
  for (const [header, end] of [
    ['id\ttext', '\n'],
    ['id\ttext\timage', '\r\n'],
  ]) {
    const { records, notices } = await heard(readCorpus, fileOf('c.tsv', [header, ...lines].join(end)));
    t.deepEqual(pick(records, 'text').flat(), expected);
    t.regex(notices.join(), /line 2: a quote would make one cell of several/);
  }
  const queries = await readQueries(fileOf('q.tsv', 'id\timage\tquestion\tanswers\n1\timg/a.png\t"How wide?\t18"'));
  t.deepEqual(pick(queries, 'question', 'answers'), [['"How wide?', ['18"']]]);
});

test('a cell that was quoted on purpose stays whole, with a notice if its lines look like rows', async (t) => {
  for (const [extension, text, doubted] of [
    ['tsv', 'size\tlitres', false],
    ['tsv', 'if hot:\n\tpour()', true],
    ['tsv', 'A "mug"\nb\tA pan', true],
    ['csv', 'Boiling tea\nb,A pan', true],
    ['csv', 'Dear cook\nHello, again', false],
  ]) {
    const delimiter = extension === 'tsv' ? '\t' : ',';
    const { records, notices } = await heard(
      readCorpus,
      fileOf(`c.${extension}`, table([{ id: 'a', text }], delimiter)),
    );
    t.deepEqual(records, [{ id: 'a', text }]);
    t.is(/line 2: a quoted cell holds lines that look like rows/.test(notices.join()), doubted, text);
  }
});

test('one error names each text of a folder that is not UTF-8', async (t) => {
  const at = tree({
    'a.txt': Buffer.from('café', 'latin1'),
    'b.txt': Buffer.from('thé', 'utf16le'),
    'c.txt': 'thé',
  });
  await t.throwsAsync(readCorpus(at('')), {
    name: 'InputError',
    message:
      /a\.txt, line 1: not UTF-8.*b\.txt: .* is UTF-16 with no byte-order mark\. Save it as plain text, in UTF-8\.$/,
  });
});
