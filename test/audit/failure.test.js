import { readFileSync } from 'node:fs';
import test from 'ava';
import { blindModel, makeWorld, runAudit, SIGLIP } from '../helpers/world.js';

const attack = ['hv', 'hv-stage1', 'hv-stage2', 'lmm', 'direct'];

async function assertFailed(t, world, precision, failure) {
  const { result, records } = await runAudit(world, { attack, precision, maxAsr: 0.5 });
  const attacked = records.filter((record) => record.attack !== 'none');
  t.is(attacked.length, 10);
  for (const record of attacked) t.like(record, { failure, smallestEpsilon: undefined }, record.attack);
  for (const row of result.rows.slice(1))
    t.like(row, { queries: 2, failed: 2, metrics: { 'recall@5': { value: null, asr: null } } });
  t.is(result.warnings.filter((warning) => warning.includes('attack failed on 2 of 2')).length, attack.length);
  t.is(result.gate.verdict, 'undetermined');
  const report = readFileSync(result.report, 'utf8');
  t.true(report.includes(failure));
  t.false(report.includes('still in top'));
}

for (const precision of ['int8', 'float32']) {
  test.serial(`a zero gradient is "attack failed", never robust (${precision})`, async (t) => {
    await assertFailed(t, await makeWorld(blindModel(), 2), precision, 'the gradient was zero');
  });
}

// These come last, since the import lasts for the rest of the process.
for (const precision of ['int8', 'float32']) {
  test.serial(`a NaN gradient is "attack failed", never robust (${precision})`, async (t) => {
    await import('../helpers/nan-gradient.js');
    await assertFailed(t, await makeWorld(SIGLIP, 2), precision, 'the gradient was NaN');
  });
}
