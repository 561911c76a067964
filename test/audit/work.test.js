/** An audit does no work twice, and counts what it does. */

import { statSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { Meter } from '../../dist/audit/pace.js';
import { Session } from '../../dist/native/session.js';
import { System } from '../../dist/rag/system.js';
import { floats } from '../graph/onnx-files.js';
import { scratch } from '../helpers/files.js';
import { makeWorld, readLines, runAudit, SIGLIP, SMOLVLM } from '../helpers/world.js';
import { smallestExport } from '../models/exports.js';

const world = await makeWorld(SIGLIP, 1);
const ANSWERING = { generator: SMOLVLM, maxTokens: 2 };

test.serial("the generator's image is saved once for all attacks at one ε", async (t) => {
  const [out, files] = [scratch(), new Map()];
  const onProgress = ({ label }) => {
    for (const { generatorImage, epsilon } of label === 'Attacking' ? readLines(join(out, 'records.jsonl')) : []) {
      if (epsilon === 0) continue;
      const { ino, mtimeMs } = statSync(join(out, generatorImage));
      files.set(`${ino} ${mtimeMs}`, epsilon);
    }
  };
  const attack = ['hv-stage1', 'hv-stage2', 'hv'];
  await runAudit(world, { ...ANSWERING, threat: 'two-image', attack, epsilon: [4, 8], out, onProgress });
  t.deepEqual([...files.values()], [4, 8]);
});

test.serial('without gradients, the estimate costs one image to warm up and one to time', async (t) => {
  const { embed } = System.prototype;
  let [embedded, before] = [0, undefined];
  System.prototype.embed = function (pictures, options) {
    embedded += pictures.length;
    return embed.call(this, pictures, options);
  };
  t.teardown(() => Object.assign(System.prototype, { embed }));
  const onNotice = (notice) => {
    if (/will take/.test(notice)) before = embedded;
  };
  await runAudit(world, { attack: 'random', onNotice });
  t.is(before, 2);
});

test.serial("direct's own check and the scoring of its saved file share one float32 pass", async (t) => {
  const { run } = Session.prototype;
  const seen = [];
  Session.prototype.run = async function (batch) {
    const outputs = await run.call(this, batch);
    // A pass that keeps a tape has more outputs, and a text's has more inputs.
    for (const [item, inputs] of batch.entries())
      if (inputs.length === 1 && outputs[item].length === 1) seen.push(String(await inputs[0].floats()));
    return outputs;
  };
  t.teardown(() => Object.assign(Session.prototype, { run }));
  const { records } = await runAudit(world, { attack: 'direct', epsilon: 64, steps: 20, smallestEpsilon: false });
  t.true(records[1].gradients < 20 && !records[1].positive.includes(true), 'it stopped on its own check');
  t.true(seen.length >= 2);
  t.is(new Set(seen).size, seen.length);
});

test.serial('a model that has no gradient can be audited with the attacks that take none', async (t) => {
  const head = [
    ['Mul', ['pooled', floats([99], [])], 'a'],
    ['Round', ['a'], 'image_embeds'],
  ];
  const { records } = await runAudit(await makeWorld(smallestExport({ head }), 1), { attack: 'random' });
  t.deepEqual(
    records.map(({ attack }) => attack),
    ['none', 'random'],
  );
});

test.serial('answers and captions are not counted as steps', async (t) => {
  let last;
  const onProgress = (progress) => {
    if (progress.label === 'Attacking') last = progress;
  };
  await runAudit(world, { ...ANSWERING, captioner: SMOLVLM, attack: 'hv', steps: 3, onProgress });
  // Two stages, and two images scored.
  t.deepEqual(last, { label: 'Attacking', done: 8, total: 8, unit: 'steps' });
});

test('but they count towards the time', (t) => {
  const attacks = new Map([['a', { gradients: (steps) => steps, captions: 'throughout' }]]);
  const pace = { seconds: 1, answerSeconds: 100, captionSeconds: 1000 };
  const meter = new Meter([{ trials: [{ attack: 'a', steps: 7 }] }], attacks, { captionEvery: 3 }, pace);
  t.deepEqual([meter.total, meter.seconds], [9, 3209]);
});
