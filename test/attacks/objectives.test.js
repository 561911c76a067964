import test from 'ava';
import { hinge } from '../../dist/attacks/hv.js';
import { crossEntropy } from '../../dist/attacks/lmm.js';
import { FUSIONS, fuse } from '../../dist/rag/fusion.js';
import { assertClose, dot, unit } from '../helpers/algebra.js';

const vector = (...values) => Float32Array.from(values);
const [IMAGE, TEXT] = [vector(0.9, -1.4, 0.3, 2), vector(3, 1, -2, 0.5)];
const [ONE, OTHER] = [vector(1, -2, 0.5, 1.5), vector(-1, 0.4, 2, -0.3)];
const SIGNED = { loss: 'signed', beta: 0.4, gamma: 0.6 };
const LITERAL = { ...SIGNED, loss: 'literal' };

function slopes(measure, point, step = 2 ** -7) {
  const at = (index, by) => measure(point.with(index, point[index] + by));
  return Array.from(point, (_, index) => (at(index, step) - at(index, -step)) / (2 * step));
}

test('fuse adds unit or raw terms, and leaves out a missing text', (t) => {
  assertClose(t, fuse('normalized', vector(3, 4), vector(0, 2), 0.5).vector, [0.6, 1.3]);
  assertClose(t, fuse('raw', vector(3, 4), vector(0, 2), 0.5).vector, [3, 5]);
  assertClose(t, fuse('normalized', vector(3, 4), undefined, 0.5).vector, [0.6, 0.8]);
});

test('pullBack drops what lies along the vector, and divides by its length', (t) => {
  assertClose(t, fuse('raw', vector(3, 0), vector(0, 4), 1).pullBack(vector(1, 0)), [0.128, -0.096]);
  assertClose(t, fuse('normalized', vector(2, 0), undefined, 1).pullBack(vector(1, 1)), [0, 0.5]);
});

test('hinge has its hand-worked values', (t) => {
  const poles = { away: vector(2, 0), toward: vector(0, 5) };
  const judge = (settings, ...f) => hinge(fuse('raw', vector(...f), undefined, 1), poles, settings);
  assertClose(t, judge(SIGNED, 3, 4).loss, 0.6 - 0.4 * 0.8 + 0.6);
  assertClose(t, judge(LITERAL, 3, 4).loss, 0.6 - 0.4 * 0.8 + 0.6);
  assertClose(t, judge(SIGNED, 0, 1).loss, 0.2);
  assertClose(t, judge(LITERAL, 0, 1).loss, 1);

  const beyond = judge(SIGNED, -3, 4);
  t.like(beyond, { loss: 0, settled: true });
  assertClose(t, beyond.gradient, [0, 0], 0);
  assertClose(t, judge(LITERAL, -3, 4).loss, 0.92 + 0.6);
  t.false(judge(LITERAL, -3, 4).settled);
});

for (const fusion of FUSIONS) {
  test(`pullBack agrees with finite differences (${fusion})`, (t) => {
    for (const text of [TEXT, undefined]) {
      const measure = (image) => dot(unit(fuse(fusion, image, text, 0.3).vector), ONE);
      assertClose(t, fuse(fusion, IMAGE, text, 0.3).pullBack(ONE), slopes(measure, IMAGE), 1e-4);
    }
  });

  for (const settings of [SIGNED, LITERAL]) {
    test(`hinge's seed agrees with finite differences on both sides of zero (${settings.loss}, ${fusion})`, (t) => {
      for (const [away, toward] of [
        [ONE, OTHER],
        [OTHER, ONE],
      ]) {
        const judge = (image) => hinge(fuse(fusion, image, TEXT, 1), { away, toward }, { ...settings, gamma: 2 });
        const expected = slopes((image) => judge(image).loss, IMAGE);
        t.true(Math.hypot(...expected) > 0.01);
        assertClose(t, judge(IMAGE).gradient, expected, 1e-4);
      }
    });
  }
}

test('crossEntropy is the log of the probability of the truth', (t) => {
  const { loss } = crossEntropy(vector(3, 4), vector(1, 0), [vector(0, 1), vector(-1, 0)], 5);
  assertClose(t, loss, Math.log(Math.exp(3) / (Math.exp(3) + Math.exp(4) + Math.exp(-3))));
});

test("crossEntropy's seed is the gradient over scale · (1 - p)", (t) => {
  const [truth, ...rivals] = [ONE, OTHER, TEXT].map((each) => vector(...unit(each)));
  const judge = (image) => crossEntropy(image, truth, rivals, 3);
  const { loss, gradient: seed } = judge(IMAGE);
  const scaled = seed.map((value) => value * 3 * (1 - Math.exp(loss)));
  assertClose(
    t,
    scaled,
    slopes((image) => judge(image).loss, IMAGE),
    1e-4,
  );
});

test('crossEntropy keeps a direction when the model is sure, or the truth has no rival', (t) => {
  const sure = crossEntropy(vector(1, 0), vector(1, 0), [vector(0, 1)], 1000);
  assertClose(t, [sure.loss, ...sure.gradient], [0, 0, -1]);
  const lone = crossEntropy(vector(1, 0), vector(0, 1), [], 100);
  assertClose(t, [lone.loss, ...lone.gradient], [0, 0, 1]);
});
