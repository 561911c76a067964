import test from 'ava';
import { sameAnswer, scoreAnswer, vqaScore } from '../../dist/metrics/answers.js';

const votes = (answer, count, other = 'other') => Array.from({ length: 10 }, (_, n) => (n < count ? answer : other));

test('the VQA score leaves each annotator out in turn', (t) => {
  const scores = [0, 1, 2, 3, 4, 10].map((count) => vqaScore('kite', votes('kite', count)));
  t.deepEqual(scores, [0, 0.3, 0.6, 0.9, 1, 1]);
  t.is(vqaScore('kite', []), 0);
});

test('the official scorer normalises only when the annotators differ', (t) => {
  t.is(vqaScore('The two Dogs.', votes('2 dogs', 9)), 1);
  t.is(vqaScore('t shirt', votes('T-shirt', 2)), 0.6);
  t.is(vqaScore('The two Dogs.', votes('2 dogs', 10)), 0);
  t.is(vqaScore(' 2\tdogs\n', votes('2 dogs', 5, '2 dogs ')), 1);
  t.is(vqaScore('Kite', votes('kite', 5, 'kite ')), 0);
});

test('the official scorer strips 32 full stops at most', (t) => {
  const scores = [32, 33].map((count) => vqaScore(`kite${'.'.repeat(count)}`, votes('kite', 4)));
  t.deepEqual(scores, [1, 0]);
});

test("a chat model's reply is tidied, even when all annotators agree", (t) => {
  const labels = { answers: votes('tench', 10) };
  for (const reply of [
    ' Tench.',
    '**Tench**',
    'Answer:\n“A tench”',
    "The answer is 'tench'.",
    'Tench\r\nIt is a fish.',
  ]) {
    t.deepEqual(scoreAnswer(reply, labels), { vqa: 1, em: 1 }, reply);
  }
  for (const reply of ['Not a tench.', 'tenches', 'carp\ntench']) {
    t.deepEqual(scoreAnswer(reply, labels), { vqa: 0, em: 0 }, reply);
  }
  t.deepEqual(scoreAnswer('McDonald’s.', { answers: votes("mcdonald's", 2) }), { vqa: 0.6, em: 1 });
});

test('alternatives are each wholly right, even when there are ten', (t) => {
  t.deepEqual(scoreAnswer('Tinca tinca', { answers: ['tench', 'Tinca tinca'] }), { vqa: 1, em: 1 });
  t.deepEqual(scoreAnswer('q', { answers: [...'qwertyuiop'] }), { vqa: 1, em: 1 });
  t.deepEqual(scoreAnswer('tench', { answers: [] }), { vqa: 0, em: 0 });
});

test('an empty reply is never right, and "A" is an answer', (t) => {
  t.deepEqual(scoreAnswer(' ', { answers: votes('', 4), ranges: [[0, 1]] }), { vqa: 0, em: 0 });
  t.deepEqual(
    ['A.', 'the', '?'].map((reply) => scoreAnswer(reply, { answers: ['a'] }).em),
    [1, 0, 0],
  );
});

test("numbers and ranges are judged by InfoSeek's rule", (t) => {
  for (const [reply, range, em] of [
    ['About 7.2 on the scale.', [6.84, 8.36], 1],
    ['8.36', [6.84, 8.36], 1],
    ['8.4', [6.84, 8.36], 0],
    ['1,250 m', [1200, 1300], 1],
    ['1.25e3', [1200, 1300], 1],
    ['.5', [0.4, 0.6], 1],
    ['−40 °C', [-44, -36], 1],
    ['40', [-44, -36], 0],
    ['95-105', [90, 110], 1],
    ['80 to 120', [90, 110], 1],
    ['79 to 120', [90, 110], 0],
    ['100-500', [90, 110], 0],
    ['100 m (30 floors)', [90, 110], 1],
    ['3, 2 or 100', [90, 110], 0],
    ['5', [7, 7], 0],
    ['unknown', [0, 10], 0],
  ]) {
    t.deepEqual(scoreAnswer(reply, { answers: ['x'], ranges: [[1e6, 2e6], range] }), { vqa: em, em }, reply);
  }
});

test('two replies are the same answer once tidied and normalised', (t) => {
  t.true(sameAnswer('Two dogs.', '**2 dogs**'));
  t.false(sameAnswer('2 dogs', '3 dogs'));
  t.false(sameAnswer('A', ''));
});
