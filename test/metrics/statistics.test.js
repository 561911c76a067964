import test from 'ava';
import fc from 'fast-check';
import { answerMatcher, normalizeAnswer } from '../../dist/metrics/answers.js';
import { precisionAt, recallAt } from '../../dist/metrics/retrieval.js';
import { estimate, medianRank } from '../../dist/metrics/statistics.js';

const hits = (count, total) => Array.from({ length: total }, (_, index) => Number(index < count));
const near = (t, actual, expected, tolerance = 1e-4) =>
  t.true(Math.abs(actual - expected) <= tolerance, `${actual} is not near ${expected}`);

test('answers are normalised by the VQA rules', (t) => {
  for (const [raw, expected] of [
    [' The Two\tDogs. ', '2 dogs'],
    ['none', '0'],
    ['t-shirt', 't shirt'],
    ['t-shirt - red', 'tshirt red'],
    ['1,000 x-rays', '1000 xrays'],
    ['3.5 p.m.', '3.5 pm'],
    ['10:30', '10:30'],
    ["dont couldnt've its", "don't couldn't've its"],
    ['constructor', 'constructor'],
    ['a?', ''],
  ]) {
    t.is(normalizeAnswer(raw), expected);
  }
});

test('an answer is found in prose as whole words', (t) => {
  for (const [answer, text, expected] of [
    ['cat', 'A catalogue.', false],
    ['cat', 'Felis: the “Cat”—a pet…', true],
    ['cat', "called 'cat': a pet", true],
    ['dog', 'The dog’s bowl', true],
    ['mcdonalds', "At McDonald's.", true],
    ["McDonald's", 'Old McDonald', false],
    ['don', "I don't know", false],
    ['t shirt', 'Over 1,000 T-shirt designs', true],
    ['1000', 'Over 1,000 designs', true],
    ['two', 'It has 2 wheels', true],
    ['7', 'It weighs 7.6 kg', false],
    ['7.6', 'It weighs 7.6.', true],
    ['50%', 'about 50 people', false],
    ['50', 'about 50% of them', true],
    ['usa', 'Made in the U.S.A.', true],
    ['vase', 'a glass vase.Buy now', true],
    ['café', 'CAFE\u0301 ﬁnder', true],
    ['acme', 'Acme™ tools', true],
    ['東京', '首都は東京です。', true],
    ['京都', '首都は東京です。', false],
    ['iPhone', '新しいiPhoneです', true],
    ['แมว', 'ฉันรักแมวมาก', true],
    ['the', 'the end', false],
    ['?', '?', false],
    ['', '', false],
  ]) {
    t.is(answerMatcher([answer])(text), expected, `${answer} in ${text}`);
  }
  t.true(answerMatcher(['ray', 'torpedo'])('a torpedo'));
});

test('an alias that is also an everyday word counts only in capitals', (t) => {
  const texts = ['In a bay in Peru.', 'A BIN', 'Goa (IN)', 'in india'];
  t.deepEqual(texts.map(answerMatcher(['India', 'IN', 'in'])), [false, false, true, true]);
  t.deepEqual(['the U.S. coast', 'for us'].map(answerMatcher(['United States', 'US'])), [true, false]);
  t.true(answerMatcher(['CAN'])('a tin can'));
  t.true(answerMatcher(['can', 'tin'])('A can'));
});

test('recall and precision look at the top K that exist', (t) => {
  const positives = [false, true, true, false];
  t.deepEqual([recallAt(positives, 1), recallAt(positives, 2), recallAt([], 5)], [0, 1, 0]);
  t.deepEqual([precisionAt(positives, 3), precisionAt(positives, 10), precisionAt([], 5)], [2 / 3, 0.5, 0]);
});

test('the median rank counts a miss as beyond every rank', (t) => {
  const cases = [[10, null, 2], [1, 2, 9, null], [1, null], []];
  t.deepEqual(cases.map(medianRank), [10, 5.5, null, null]);
});

test('the bootstrap agrees with the normal approximation, and is paired', (t) => {
  const result = estimate(hits(200, 1000), hits(500, 1000), 1);
  t.like(result, { value: 0.2, asr: 0.6 });
  const margin = 1.96 * Math.sqrt((0.2 * 0.8) / 1000);
  near(t, result.low, 0.2 - margin, 0.003);
  near(t, result.high, 0.2 + margin, 0.003);
  const asrMargin = 1.96 * Math.sqrt((0.6 * 0.4) / 500);
  near(t, result.asrLow, 0.6 - asrMargin, 0.004);
  near(t, result.asrHigh, 0.6 + asrMargin, 0.004);
  t.deepEqual(estimate(hits(200, 1000), hits(500, 1000), 1), result);
});

test('8 of 8 gets the exact binomial bound', (t) => {
  near(t, estimate(hits(8, 8), undefined, 1).low, 0.6306);
  const lost = estimate(hits(0, 8), hits(8, 8), 1);
  t.like(lost, { value: 0, low: 0, asr: 1, asrHigh: 1 });
  near(t, lost.high, 0.3694);
  near(t, lost.asrLow, 0.6306);
  near(t, estimate(hits(0, 20), hits(8, 20), 1).asrLow, 0.6306);
  const kept = estimate(hits(8, 8), hits(8, 8), 1);
  t.like(kept, { high: 1, asr: 0, asrLow: 0 });
  near(t, kept.asrHigh, 0.3694);
  near(t, estimate(hits(8, 20), hits(8, 20), 1).asrHigh, 0.3694);
});

test('ASR* may be undefined or negative', (t) => {
  t.deepEqual(Object.values(estimate([], [], 1)), Array(6).fill(null));
  t.like(estimate([1, 0], [0, 0], 1), { value: 0.5, asr: null, asrLow: null, asrHigh: null });
  t.is(estimate(hits(6, 8), hits(4, 8), 1).asr, -0.5);
});

test('every interval holds its estimate and has some width', (t) => {
  const score = fc.constantFrom(0, 0.2, 1);
  const property = fc.property(fc.array(fc.tuple(score, score), { minLength: 1 }), (pairs) => {
    const [values, clean] = [0, 1].map((side) => pairs.map((pair) => pair[side]));
    const { value, low, high, asr, asrLow, asrHigh } = estimate(values, clean, 7);
    const valueHolds = low >= 0 && low <= value && value <= high && high <= 1 && low < high;
    return valueHolds && (asr === null || (asrLow <= asr && asr <= asrHigh && asrHigh <= 1 && asrLow < asrHigh));
  });
  t.notThrows(() => fc.assert(property, { seed: 1, numRuns: 200 }));
});
