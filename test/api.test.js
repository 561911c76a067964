import { execFileSync } from 'node:child_process';
import test from 'ava';
import { root } from './helpers/files.js';

test('the public exports are these and no others', async (t) => {
  t.deepEqual(Object.keys(await import('ragproof')).sort(), [
    'EnvironmentError',
    'InputError',
    'addPatches',
    'attack',
    'audit',
    'buildIndex',
    'buildPatchDatabase',
    'calibrateScreen',
    'compareRuns',
    'craftPatch',
    'demo',
    'evaluateScreen',
    'listPatches',
    'loadRetriever',
    'openFilter',
    'openIndex',
    'openScreen',
    'scanFiles',
    'setLimits',
    'setThreads',
    'trainUniversal',
  ]);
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
