import test from 'ava';
import { Grader } from '../../dist/evaluation/grader.js';
import { resultOf } from '../../dist/evaluation/results.js';
import { toPixels } from '../../dist/image/pixels.js';

const BOX = [0, 0, 10, 10];

function record(truth, verdict, score, more = {}) {
  const boxes = verdict === 'attacked' ? [[5, 0, 10, 10]] : [];
  const outcomes = [{ verdict, score, boxes, seconds: score === null ? null : 2 }];
  return { file: 'x', truth, boxes: truth === 'clean' ? [] : [BOX], outcomes, answers: [], ...more };
}

test('the figures of a small set are those worked out on paper', (t) => {
  const [stored, strange] = [
    { size: 50, family: 'a', novelty: 'stored' },
    { size: 50, family: 'b', novelty: 'new-family' },
  ];
  const records = [
    ...[1, 2].map((score) => record('clean', 'clean', score)),
    record('clean', 'attacked', 6),
    record('clean', 'undetermined', null),
    record('patched', 'clean', 2, strange),
    record('patched', 'undetermined', null, strange),
    ...[5, 8].map((score) => record('patched', 'attacked', score, stored)),
    record('harmless', 'attacked', 7, { family: 'qr' }),
    record('harmless', 'clean', 0, { family: 'logo' }),
  ];
  const result = resultOf({ name: 'd', settings: {}, threshold: 4, thresholdAt1Percent: 7 }, 0, records, []);
  t.like(result, {
    secondsPerImage: 2,
    clean: { attacked: 1, clean: 2, undetermined: 1, flaggedAt1Percent: { count: 0 } },
  });
  const figures = ({ name, flagged, flaggedAt1Percent, accuracy, auc }) => [
    name,
    flagged.value,
    flaggedAt1Percent.value,
    accuracy.value,
    Math.round(auc * 18),
  ];
  t.deepEqual(result.patched.map(figures), [
    ['all', 0.5, 0.25, 0.5, 13],
    ['stored', 1, 0.5, 0.75, 15],
    ['new-family', 0, 0, 0.25, 9],
    ['a', 1, 0.5, 0.75, 15],
    ['b', 0, 0, 0.25, 9],
  ]);
  t.like(result.patched[0], {
    attacked: 2,
    clean: 1,
    undetermined: 1,
    overlap: { iou: 1 / 3, covered: 0.5, pictures: 2 },
  });
  t.deepEqual(result.patched[1].roc, [
    [0, 0],
    [0, 0.5],
    [1 / 3, 0.5],
    [1 / 3, 1],
    [1, 1],
  ]);
  t.deepEqual(
    result.harmless.map(({ name, flaggedAt1Percent }) => [name, flaggedAt1Percent.value]),
    [
      ['all', 0.5],
      ['logo', 0],
      ['qr', 1],
    ],
  );
});

test('a classifier sees each distinct image once, even across batches', async (t) => {
  const flat = (level) => ({ width: 1, height: 1, data: new Uint8Array(3).fill(level) });
  const seen = [];
  // Its class is the image's level.
  const classify = async (tensor) => {
    const [level] = await tensor.levels();
    seen.push(level);
    return new Float32Array(10).with(level, 1);
  };
  const classifier = { logits: (pictures) => Promise.all(pictures.map(classify)) };
  const grader = new Grader([classifier], new Map([['x', [4]]]));
  for (const level of [7, 8]) {
    const trials = ['patched', 'harmless'].map((truth) => ({ truth: { file: 'x', truth }, original: flat(3) }));
    const images = [await toPixels(flat(level)), await toPixels(flat(9))];
    const black = () => Promise.all(images.map(() => toPixels(flat(0))));
    const answers = await grader.grade(trials, images, [await black(), await black(), images]);
    t.deepEqual(answers, [[{ right: 4, clean: 3, undefended: level, defended: [0, 0, level] }], []]);
  }
  t.deepEqual(seen.sort(), [0, 3, 7, 8]);
});
