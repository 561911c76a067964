import { readFileSync } from 'node:fs';
import test from 'ava';
import fc from 'fast-check';
import { range, sum } from '../../dist/base/arrays.js';
import { Draws } from '../../dist/base/draws.js';
import {
  areaUnder,
  boxOverlap,
  calibratedRate,
  falsePositiveThreshold,
  imagesNeeded,
  rateOf,
  rocCurve,
  rocThreshold,
  vouchedRate,
} from '../../dist/metrics/detection.js';
import { fixture } from '../helpers/files.js';

const reference = JSON.parse(readFileSync(fixture('reference', 'detection.json'), 'utf8'));
const near = (t, actual, expected) =>
  t.true(
    actual.length === expected.length && actual.every((value, at) => Math.abs(value - expected[at]) < 1e-9),
    `${actual} is not ${expected}`,
  );
const flagged = (scores, threshold) => scores.filter((score) => score >= threshold).length / scores.length;

test("the ROC curve, its area and its best point are scikit-learn's, with ties too", (t) => {
  for (const { clean, patched, falsePositiveRates, detectionRates, auc, youden } of reference.curves) {
    const curve = rocCurve(clean, patched);
    near(
      t,
      curve.map((point) => point.falsePositiveRate),
      falsePositiveRates,
    );
    near(
      t,
      curve.map((point) => point.detectionRate),
      detectionRates,
    );
    const threshold = rocThreshold(clean, patched);
    near(t, [areaUnder(curve), flagged(clean, threshold), flagged(patched, threshold)], [auc, ...youden]);
  }
});

test('the best point lies midway between scores, and flags nothing where scores tell nothing', (t) => {
  t.is(rocThreshold([1, 2], [4, 9]), 3);
  t.is(rocThreshold([-8, -6], [-2]), -4);
  t.true(rocThreshold([5, 5], [5, 5]) > 5);
  t.true(rocThreshold([7, 8], [1, 2]) > 8);
  t.throws(() => rocThreshold([], [1]), { instanceOf: RangeError });
});

test("intervals are SciPy's", (t) => {
  for (const { count, total, exact, order } of reference.shares) {
    near(t, [rateOf(count, total).low, rateOf(count, total).high], exact);
    if (order) near(t, [calibratedRate(count, total).low, calibratedRate(count, total).high], order);
  }
  t.is(imagesNeeded(0.01), 299);
  t.true(vouchedRate(299) < 0.01 && vouchedRate(298) > 0.01);
});

test('a threshold for a rate holds on new scores, and its interval holds the real rate', (t) => {
  const draws = new Draws('rates');
  // On uniform scores, the real rate is what lies above the threshold.
  const rates = range(2000).map(
    () =>
      1 -
      falsePositiveThreshold(
        range(300).map(() => draws.fraction()),
        0.01,
      ),
  );
  t.true(Math.abs(sum(rates) / 2000 - 3 / 301) < 0.0004);
  const { low, high } = calibratedRate(2, 300);
  t.true(Math.abs(rates.filter((rate) => rate >= low && rate <= high).length / 2000 - 0.95) < 0.015);
});

test('ties and few scores never push the flagged share over the rate', (t) => {
  const scores = fc.array(fc.integer({ min: -3, max: 3 }), { minLength: 1, maxLength: 200 });
  const holds = (clean, percent) => flagged(clean, falsePositiveThreshold(clean, percent / 100)) <= percent / 100;
  t.notThrows(() => fc.assert(fc.property(scores, fc.integer({ min: 1, max: 49 }), holds), { seed: 1 }));
});

test('box overlap equals a count of pixels', (t) => {
  const box = fc.tuple(fc.nat(7), fc.nat(7), fc.integer({ min: 1, max: 8 }), fc.integer({ min: 1, max: 8 }));
  const under = (boxes, at) =>
    boxes.some(([x, y, w, h]) => at % 16 >= x && at % 16 < x + w && at >> 4 >= y && at >> 4 < y + h);
  const count = (holds) => range(256).filter(holds).length;
  const agrees = (found, truth) => {
    const both = count((at) => under(found, at) && under(truth, at));
    const expected = {
      iou: both / count((at) => under([...found, ...truth], at)),
      covered: both / count((at) => under(truth, at)),
    };
    t.deepEqual(boxOverlap(found, truth), expected);
  };
  fc.assert(fc.property(fc.array(box, { maxLength: 4 }), fc.array(box, { minLength: 1, maxLength: 3 }), agrees), {
    seed: 1,
  });
});
