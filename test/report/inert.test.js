import test from 'ava';
import fc from 'fast-check';
import { imagePath } from '../../dist/audit/records.js';
import { hitLines } from '../../dist/cli/retrieval.js';
import { inertJson, plainLines } from '../../dist/report/plain.js';
import { html } from '../../dist/report/render/markup.js';

const PIECES = [
  '\x1b',
  '[',
  ']',
  '\x9b',
  '\x7f',
  '\x07',
  '\u202e',
  '\u2066',
  '\u2028',
  '\r',
  '\n',
  '\ud83d',
  '\\',
  '"',
];
const text = fc
  .array(
    fc.oneof(fc.constantFrom(...PIECES, '#', '##', 'vso', ':', '::', ' ', '/', '..'), fc.string({ maxLength: 2 })),
    { maxLength: 30, size: 'max' },
  )
  .map((parts) => parts.join(''));
const ACTIVE = /[^\P{Cc}\n]|[\p{Bidi_Control}\u2028\u2029]|^ *::|##\w*\[/mu;

const holds = (t, ...property) => t.notThrows(() => fc.assert(fc.property(...property), { seed: 1, numRuns: 500 }));

test('printed text keeps its lines, and holds nothing that a terminal or a CI runner obeys', (t) => {
  holds(t, text, (given) => !ACTIVE.test(plainLines(given)));
  holds(t, text, (given) => plainLines(given).split('\n').length === given.split('\n').length);
  const ordinary = '### ragproof\n\n| :-- | ε = 8/255 [1, 2] std::sort 猫 👩‍🚀\n';
  t.is(plainLines(ordinary), ordinary);
});

test('printed JSON is as inert, and loses nothing', (t) => {
  holds(t, text, (given) => {
    const value = { [given]: [given, [given]] };
    return !ACTIVE.test(inertJson(value)) && JSON.stringify(JSON.parse(inertJson(value))) === JSON.stringify(value);
  });
});

test('a page drops controls and overrides, and keeps what right-to-left text needs', (t) => {
  t.is(String(html`${'a\u202eb\u2067\x1b\x00c\r\nd\te'}`), 'abc\nd\te');
  t.is(String(html`${'שלום!\u200f'}`), 'שלום!\u200f');
});

test("no id, attack or defence takes an image's path out of its folder", (t) => {
  holds(t, text, text, text, (id, attack, defense) =>
    /^images\/[\w-]+\/[\w-]{11,71}\.png$/.test(
      imagePath(id, { attack, defense, adaptive: true, epsilon: 8, steps: 1 }),
    ),
  );
});

test('one very long id does not widen the other lines', (t) => {
  const [long, short] = hitLines(['x'.repeat(5000), 'y'].map((id) => ({ id, score: 1, text: 'a cat' }))).split('\n');
  t.true(long.length > 5000 && short.length < 100);
});
