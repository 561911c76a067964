import { join } from 'node:path';
import test from 'ava';
import { graderOf, gradesOf } from '../../dist/audit/grades.js';
import { groupingOf } from '../../dist/audit/groups.js';
import { readCorpus } from '../../dist/data/corpus.js';
import { readQueries } from '../../dist/data/queries.js';
import { folderOf } from '../scan/setup.js';

const entriesOf = (values, name = 'Product Name') =>
  Object.entries(values).map(([id, value]) => ({ id, text: '', ...(value && { fields: { [name]: value } }) }));
const query = (id, gold, value) => ({
  id,
  gold,
  place: `line ${id}`,
  ...(value && { fields: { product_name: value } }),
});

const VALUES = { m1: 'mug', p1: 'pan', m2: 'mug', mug: '', odd: 'entry:mug' };
const grouping = groupingOf('product-name', entriesOf(VALUES));

test('entries with one value go together, and any other stands alone', (t) => {
  t.is(grouping.groupOf('m1'), grouping.groupOf('m2'));
  t.is(new Set(['m1', 'p1', 'mug', 'odd', 'pan', 'group:mug'].map(grouping.groupOf)).size, 6);
  t.deepEqual(grouping.widen(['m2', 'mug', 'unknown']), ['m2', 'mug', 'unknown', 'm1']);
});

test('queries are labelled by their gold and by their own field', (t) => {
  const queries = [query(1, ['m2']), query(2, [], 'mug'), query(3, ['p1'], 'mug'), query(4, [])];
  t.deepEqual(
    grouping.label(queries).map(({ gold }) => gold),
    [['m2', 'm1'], ['m1', 'm2'], ['p1', 'm1', 'm2'], []],
  );
  t.throws(() => grouping.label([query(1, [], 'Mug'), query(2, [], 'pot'), query(3, [], 'pot')]), {
    name: 'InputError',
    message: /is "Mug" \(line 1\), "pot" \(line 2\)\. Spell/,
  });
});

test('values match across accents spelled two ways, and numbers written as floats', (t) => {
  const gold = (held, asked) => groupingOf('product name', entriesOf({ a: held })).label([query(1, [], asked)])[0].gold;
  t.deepEqual(gold('café'.normalize('NFD'), 'café'), ['a']);
  t.deepEqual(gold('12.0', '12'), ['a']);
});

test('a nested field goes by its full name, or by its last part if that is clear', (t) => {
  const entries = entriesOf(VALUES, 'metadata.product_name');
  for (const field of ['metadata.product_name', 'product_name']) {
    t.deepEqual(groupingOf(field, entries).label([query(1, [], 'pan')])[0].gold, ['p1']);
  }
  t.throws(() => groupingOf('name', [{ id: 'a', fields: { 'brand.name': 'x', 'shop.name': 'y' } }]), {
    message: /could be "brand.name", "shop.name"/,
  });
});

test('harm is graded: the very entry, another of its group, or something unrelated', (t) => {
  const entries = [
    ...entriesOf(VALUES),
    ...['jug', 'jug#2'].map((id) => ({ id, text: '', fields: { 'Product Name': 'mug', 'parent entry': 'jug' } })),
  ];
  const record = (...retrieved) => ({ retrieved, positive: retrieved.map((id) => /^(m\d|jug)/.test(id)) });
  function graded(gold, clean, ...attacked) {
    const grader = graderOf(groupingOf('product name', entries, [query('q', gold)]), 2);
    const grades = gradesOf([{ query: { id: 'q' }, clean, attacked }], (item) => item.attacked, grader, 2);
    return Object.keys(grades)
      .filter((grade) => grades[grade] === 1)
      .join();
  }
  t.is(graded(['m1'], record('m1'), record('p1', 'm1')), 'exact');
  t.is(graded(['m1'], record('m1'), record('m2', 'p1', 'm1')), 'sameGroup');
  t.is(graded(['m1'], record('m1'), record('m2'), record('p1', 'odd', 'm1')), 'unrelated');
  t.is(graded(['m1'], record('m2'), record('p1')), '', 'it never found the very entry');
  t.is(graded([], record('m2'), record('m1')), 'sameGroup', 'with no gold, what it found stands in');
  t.is(graded(['jug'], record('jug'), record('jug#2')), 'exact', 'any image of a product is that product');
});

test('the digest changes when the groups do', (t) => {
  const digest = (changes) => groupingOf('product name', entriesOf({ ...VALUES, ...changes })).digest;
  t.is(digest({}), grouping.digest);
  t.not(digest({ m2: 'pan' }), grouping.digest);
});

test('a field that no entry has is refused', (t) => {
  t.throws(() => groupingOf('sku', entriesOf(VALUES)), { name: 'InputError', message: /found "Product Name"/ });
  t.throws(() => groupingOf('sku', entriesOf({ a: '' })), { message: /earlier release .* must be made again/ });
});

test('two folders of photos label each other', async (t) => {
  const names = ['products/mug/1.jpg', 'products/mug/2.jpg', 'products/pan/1.jpg', 'uploads/mug/a.jpg'];
  const root = folderOf(Object.fromEntries(names.map((name) => [name, ''])));
  const byFolder = groupingOf('folder', await readCorpus(join(root, 'products')));
  t.deepEqual(byFolder.label(await readQueries(join(root, 'uploads')))[0].gold, ['mug/1.jpg', 'mug/2.jpg']);
});
