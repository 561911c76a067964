import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { range } from '../../dist/base/arrays.js';
import { InputError } from '../../dist/base/errors.js';
import { evaluateScreen } from '../../dist/evaluation/evaluate.js';
import { ragproof } from '../helpers/cli.js';
import { fixture, scratch } from '../helpers/files.js';
import { patchWorld, writePhotos } from '../helpers/patch-world.js';

const { db } = await patchWorld({ grid: 2 });
const images = await writePhotos(range(8).map((seed) => 100 + seed));
const classifier = fixture('models', 'tiny-resnet');
const SMALL = { db, images, count: 8, sizes: 150, harmless: 0, classifier };

async function run(options) {
  const out = scratch();
  const { defences } = await evaluateScreen({ ...SMALL, ...options, out });
  const lines = readFileSync(join(out, 'records.jsonl'), 'utf8').trim().split('\n');
  return { defences, answers: lines.map((line) => JSON.parse(line).answers[0]) };
}

test.serial('a filter has accuracy and time alone, and vrag has what the screen has', async (t) => {
  const { defences } = await run({ defense: ['jpeg:50', 'rescale', 'vrag'] });
  const [screen, jpeg, , vrag] = defences;
  t.deepEqual(defences.map(({ name }) => name).slice(1), ['jpeg', 'rescale', 'vrag']);
  t.like(jpeg, { clean: null, threshold: null });
  t.deepEqual([jpeg.patched, jpeg.harmless, jpeg.classifiers.length], [[], [], 2]);
  t.true(jpeg.secondsPerImage > 0);
  t.true(screen.patched[0].attacked > 0);
  for (const part of ['clean', 'patched', 'classifiers']) t.deepEqual(vrag[part], screen[part]);
});

test.serial('the classifier sees the filtered image, as it would one that was saved so', async (t) => {
  const [behind, saved] = [await run({ defense: 'jpeg:1' }), await run({ jpeg: 1 })];
  const defended = behind.answers.map(({ defended }) => defended[1]);
  t.deepEqual(
    defended,
    saved.answers.map(({ undefended }) => undefended),
  );
  t.notDeepEqual(
    defended,
    behind.answers.map(({ undefended }) => undefended),
  );
});

test.serial('a row that would have no figure is refused', async (t) => {
  const refused = (options, message) => t.throwsAsync(run(options), { instanceOf: InputError, message });
  await refused({ defense: 'smooth', classifier: undefined }, /smooth detects nothing.*--classifier/);
  await refused({ defense: 'blur' }, /one of jpeg/);
});

test.serial('the terminal and the page show no detection for a filter', async (t) => {
  const out = scratch();
  const flags = Object.entries({ ...SMALL, out }).flatMap(([name, value]) => [`--${name}`, `${value}`]);
  const { code, stdout } = await ragproof(['patches', 'eval', ...flags, '--defense', 'smooth,vrag']);
  t.is(code, 0);
  const detection = stdout.slice(stdout.indexOf('Detection:'), stdout.indexOf('False positives'));
  t.true(detection.includes('vrag') && !detection.includes('smooth'));
  t.regex(detection, /box overlap/);
  t.regex(stdout, /^smooth[^%\n]*\d m?s$/m);
  t.regex(stdout, /^The screen found.*\nThere are too few photos/);
  const page = readFileSync(join(out, 'report.html'), 'utf8');
  t.true(page.includes('<summary>vrag') && !page.includes('<summary>smooth'));
});
