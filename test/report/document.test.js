import test from 'ava';
import { list, only, paragraph, section, span, ungrouped } from '../../dist/report/document.js';
import { toHtml } from '../../dist/report/render/html.js';
import { toMarkdown } from '../../dist/report/render/markdown.js';
import { toTerminal } from '../../dist/report/render/terminal.js';

const FORMATS = ['html', 'markdown', 'terminal'];

async function rendered(...body) {
  const document = { name: 'audit', header: [], body };
  let html = '';
  for await (const piece of toHtml(document)) html += piece;
  return { html, markdown: toMarkdown(document), terminal: toTerminal(document) };
}

test('every renderer shows the text of every block, and escapes it', async (t) => {
  const text = '<pwn>\u001b[2J\u202e';
  const table = {
    kind: 'table',
    title: text,
    titledIn: FORMATS,
    footnote: text,
    columns: [{ title: text }, { title: text }],
    groups: [{ title: text, rows: [{ cells: [{ text }, { text, note: text }] }] }],
  };
  const blocks = [
    { kind: 'finding', text, more: text },
    { kind: 'gate', flag: '--max-asr', verdict: 'passed', reason: text },
    { kind: 'heading', text },
    { kind: 'callout', label: text, text },
    { kind: 'list', title: text, items: [text], folded: true },
    { kind: 'lines', items: [text] },
    { kind: 'definitions', entries: [[text, text]] },
    { kind: 'warnings', items: [text] },
    paragraph([span('strong', text), span('name', text)]),
    section({ id: 'one', title: text, titledIn: FORMATS }, list([text])),
    table,
    { ...table, style: 'matrix', columns: [{ title: text }, { title: text, group: text }] },
  ];
  for (const block of blocks) {
    const all = await rendered(block);
    for (const format of FORMATS) {
      t.regex(all[format], /pwn/, `${block.kind} in ${format}`);
      t.notRegex(all[format], /[^\P{Cc}\n]|\p{Bidi_Control}/u, `${block.kind} in ${format}`);
    }
    t.notRegex(all.html + all.markdown.replace(/`[^`]*`/g, ''), /<pwn/, block.kind);
  }
});

test('a block for one format is in no other', async (t) => {
  const all = await rendered(FORMATS.map((format) => only(format, paragraph(`Seen in ${format}`))));
  for (const format of FORMATS) t.deepEqual(all[format].match(/Seen in \w+/g), [`Seen in ${format}`]);
});

test('a table too wide for a terminal is split, and each part repeats the names', async (t) => {
  const columns = ['name', 'a', 'b', 'c'].map((title) => ({ title }));
  const groups = ungrouped([[{ text: 'row' }, ...['1', '2', '3'].map((digit) => ({ text: digit.repeat(40) }))]]);
  const { terminal } = await rendered({ kind: 'table', title: 'Wide', titledIn: FORMATS, columns, groups });
  t.regex(terminal, /^Wide:\nname +a +b\nrow +1+ {2}2+\n\nWide \(continued\):\nname +c\nrow +3+\n$/);
});
