/** A released patch database and prepared screen, byte for byte. scripts/store-formats.js made them. */
import { readFileSync } from 'node:fs';
import { basename } from 'node:path';
import test from 'ava';
import { encodePng } from '../dist/image/encode.js';
import { addPatches, calibrateScreen, InputError, listPatches, openScreen, prepareScreen } from '../dist/index.js';
import { INSTRUCTION_SETS, useMachine } from './graph/machines.js';
import { fixture } from './helpers/files.js';
import { ENCODER as encoder, makePatch, makePhoto, patched, writePatches, writePhotos } from './helpers/patch-world.js';
import { copyOf, SIGLIP } from './helpers/world.js';

const stored = (...parts) => fixture('format-1', 'screen', ...parts);
const { summary, verdicts } = JSON.parse(readFileSync(stored('..', 'made.json'), 'utf8')).screen;
const upload = ({ file }) => stored('uploads', basename(file));
const { folder: _, ...held } = summary;

async function opened(t, options) {
  const screen = await openScreen({ db: stored('db'), encoder, ...options });
  t.teardown(() => screen.dispose());
  return screen;
}

/** The screen works in int8, whose rounding depends on the instruction set. */
const DRIFT = { dense: 0.05, paper: 0.015 };

async function assertVerdicts(t, options) {
  for (const [method, expected] of Object.entries(verdicts)) {
    const screen = await opened(t, { method, ...options });
    t.deepEqual(new Set(expected.map(({ verdict }) => verdict)), new Set(['clean', 'attacked']));
    for (const then of expected) {
      const { verdict, threshold, score, boxes, nearest } = await screen.scan(upload(then));
      t.like(then, { verdict, threshold, boxes: { length: boxes.length } });
      t.true(Math.abs(score - then.score) < DRIFT[method], `${method}: ${score}, and it was ${then.score}`);
      t.true(boxes.flat().every((value, place) => Math.abs(value - then.boxes.flat()[place]) <= 4));
      if (verdict === 'attacked') t.like(nearest[0], { name: then.nearest[0].name, family: then.nearest[0].family });
    }
  }
}

test.serial('a database of format 1 lists what it listed then', async (t) => {
  t.like(await listPatches({ db: stored('db') }), held);
});

for (const instructionSet of INSTRUCTION_SETS) {
  test.serial(`a database of format 1 gives the verdicts that it gave then (${instructionSet})`, async (t) => {
    useMachine(t, { instructionSet });
    await assertVerdicts(t);
  });
}

test.serial('a prepared screen of format 1 gives those verdicts with the encoder that it holds', async (t) => {
  await assertVerdicts(t, { db: stored('prepared'), encoder: undefined });
});

test.serial('a prepared screen of format 1 is prepared again from a database that has grown', async (t) => {
  const [db, out] = [copyOf(stored('db')), copyOf(stored('prepared'))];
  await addPatches({ db, encoder, patches: await writePatches([7]) });
  t.like(await prepareScreen({ db, encoder, out }), { patches: held.patches.length + 1 });
});

test.serial('a database and a prepared screen of format 1 refuse another encoder', async (t) => {
  for (const db of [stored('db'), stored('prepared')]) {
    await t.throwsAsync(openScreen({ db, encoder: fixture('models', 'tiny-dinov2-swiglu') }), {
      instanceOf: InputError,
      message: /built with/,
    });
  }
});

test.serial('a database of format 1 still has its threshold for noise', async (t) => {
  const screen = await opened(t, { noise: true, retriever: SIGLIP });
  t.is((await screen.scan(upload(verdicts.dense[0]))).noise.threshold, held.noiseThresholds[0].threshold);
});

test.serial('a database of format 1 takes a patch, and keeps what it had', async (t) => {
  const [db, patches] = [copyOf(stored('db')), await writePatches([7])];
  const grown = await addPatches({ db, encoder, patches });
  t.like(grown, { patches: [...held.patches, { name: 'patch-7' }], thresholds: held.thresholds });
  for (const [place, { entries }] of held.methods.entries()) t.true(grown.methods[place].entries > entries);
  for (const [method, expected] of Object.entries(verdicts)) {
    const screen = await opened(t, { db, method });
    for (const then of expected.filter(({ verdict }) => verdict === 'attacked')) {
      t.is((await screen.scan(upload(then))).verdict, 'attacked');
    }
  }
  const screen = await opened(t, { db, method: 'paper' });
  const carrier = await encodePng(await patched(makePhoto(7, 144, 144), makePatch(7), [48, 48, 48, 48]));
  t.like(await screen.scan(carrier), { verdict: 'attacked', nearest: [{ name: 'patch-7' }] });
});

test.serial('a database of format 1 is calibrated anew, one method at a time', async (t) => {
  const [db, images] = [copyOf(stored('db')), await writePhotos([0, 1, 2, 3, 4])];
  for (const [method, [then]] of Object.entries(verdicts)) {
    const { thresholds } = await calibrateScreen({ db, encoder, images, method, falsePositives: 0.2 });
    const [{ threshold, previous }] = thresholds;
    t.is(previous, then.threshold);
    t.not(threshold, previous);
    t.like(await (await opened(t, { db, method })).scan(upload(then)), { threshold });
  }
  t.like(await listPatches({ db }), { patches: held.patches, noiseThresholds: held.noiseThresholds });
});
