import { execFileSync } from 'node:child_process';
import test from 'ava';
import { root } from '../helpers/files.js';
import { breaches, readSnapshot, surface } from './surface.js';

test('the exports, their types and the flags are as recorded', async (t) => {
  const [recorded, now] = [readSnapshot(), await surface()];
  if (String(now) !== String(recorded)) {
    t.deepEqual(breaches(recorded, await surface(recorded)), [], 'Callers rely on these. The API is only added to.');
  }
  t.deepEqual(now, recorded, 'To record an addition, run: node test/api/record.js');
});

test('a removal, a change or a new duty is a breach, and an addition is not', (t) => {
  const recorded = ['Hit.id: string', 'RunOptions.kind?: "a" | "b"', 'run(0): RunOptions', 'ragproof run: command'];
  const additions = [
    'Hit.rank: number',
    'RunOptions.k?: number',
    'NewOptions.out: string',
    'run(1?): number',
    'go(0): string',
  ];
  const flags = ['ragproof run --k?: value', 'ragproof run far: command', 'ragproof go --out: value'];
  t.deepEqual(
    breaches(recorded, [...recorded.with(1, 'RunOptions.kind?: "a" | "b" | "c"'), ...additions, ...flags]),
    [],
  );
  t.deepEqual(breaches(recorded, recorded.slice(1)), ['removed: Hit.id: string']);
  t.deepEqual(breaches(recorded, recorded.with(0, 'Hit.id: null | string')), ['changed: Hit.id: string']);
  t.deepEqual(breaches(recorded, recorded.with(1, 'RunOptions.kind?: "a"')), [`changed: ${recorded[1]}`]);
  for (const duty of ['RunOptions.out: string', 'run(1): number', 'ragproof run --out: value']) {
    t.deepEqual(breaches(recorded, [...recorded, duty]), [`newly required: ${duty}`]);
  }
});

test('the addon is loaded on first use, not on import', (t) => {
  const script = `
    const loaded = [];
    const { dlopen } = process;
    process.dlopen = (module, file, ...rest) => (loaded.push(file), dlopen(module, file, ...rest));
    const ours = () => loaded.filter((file) => !/sharp[^\\\\/]*\\.node$/.test(file)).length;
    const { setThreads } = await import('ragproof');
    const onImport = ours();
    setThreads(1);
    console.log(JSON.stringify([onImport, ours()]));`;
  t.deepEqual(JSON.parse(execFileSync(process.execPath, ['--input-type=module', '-e', script], { cwd: root })), [0, 1]);
});
