import test from 'ava';
import { DEFENSE_OPTIONS, FILTER_OPTIONS, optionsOfDefense, refuseUnused } from '../../dist/defenses/registry.js';

test('an option that no named defence reads is refused, with those that do read it', (t) => {
  t.notThrows(() => refuseUnused([], { db: undefined }));
  t.notThrows(() => refuseUnused(['jpeg:75', 'drift'], { db: 'db', noiseThreshold: 1 }));
  t.throws(() => refuseUnused([], { db: 'db' }), {
    message: '--db is for the defence vrag or drift. Add that to --defense.',
  });
  t.throws(() => refuseUnused(['vrag'], { sacWeights: 'sac' }), { message: /^--sac-weights is for the defence sac\./ });
});

test("a filter's files are a worker's own, and every option counts through the defence's identity", (t) => {
  t.deepEqual(optionsOfDefense('smooth:5@224'), []);
  t.deepEqual(optionsOfDefense('drift'), ['db', 'noiseThreshold', 'calibration']);
  t.true(Object.values(FILTER_OPTIONS).every(({ worker }) => worker === 'own'));
  t.true(Object.values(DEFENSE_OPTIONS).every(({ pin }) => pin === 'content'));
});
