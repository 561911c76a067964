import { spawnSync } from 'node:child_process';
import { mkdirSync, readdirSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { range } from '../../../dist/base/arrays.js';
import { audit, buildIndex, buildPatchDatabase, InputError } from '../../../dist/index.js';
import { addWithBuiltIn } from '../../../dist/screen/database/build.js';
import { claimFolder } from '../../../dist/store/manifest.js';
import { scratch } from '../../helpers/files.js';
import { ENCODER, writePatches, writePhotos } from '../../helpers/patch-world.js';
import { PASSAGES, SIGLIP, thumbnails, writeLines } from '../../helpers/world.js';
import { contentsOf } from './jobs.js';

const system = { corpus: writeLines(PASSAGES.slice(0, 3)), retriever: SIGLIP };
const queries = writeLines([{ id: 'q', image: (await thumbnails(1))[0], question: 'What?' }]);
const [patches, more, images] = [await writePatches([0]), await writePatches([1]), await writePhotos(range(2))];
const build = (out) => buildPatchDatabase({ out, patches, images, encoder: ENCODER, method: 'paper', grid: 1 });
const { folder: builtIn } = await build(scratch());
const { pid: deadPid } = spawnSync(process.execPath, ['--version']);

test.serial('an audit clears what a kill left beside its finished index', async (t) => {
  const out = scratch();
  const run = () => audit({ ...system, queries, attack: 'random', out });
  await run();
  const before = contentsOf(out);
  mkdirSync(join(out, 'index', '.ragproof-unfinished'));
  writeFileSync(join(out, 'index', '.ragproof-index'), '');
  await run();
  t.deepEqual(contentsOf(out), before);
});

for (const [name, kind, run] of [
  ['index', 'index', (out) => buildIndex({ ...system, out })],
  ['audit', 'run', (out) => audit({ ...system, queries, attack: 'random', out })],
  ['patches build', 'database', build],
  ['patches add', 'database', (db) => addWithBuiltIn(builtIn, { db, patches: more })],
]) {
  test.serial(`${name} refuses a folder in use, and takes over a dead job's`, async (t) => {
    const out = scratch();
    const claim = await claimFolder(out, kind);
    t.teardown(claim.release);
    const half = '.ragproof-0123456789abcdef.tmp';
    mkdirSync(join(out, 'images', 'clean'), { recursive: true });
    for (const folder of [out, join(out, 'images', 'clean')]) writeFileSync(join(folder, half), 'half');
    const before = contentsOf(out);
    await t.throwsAsync(run(out), { instanceOf: InputError, message: /in use by another ragproof job/ });
    t.deepEqual(contentsOf(out), before);

    const lock = readdirSync(out).find((file) => file.includes('-lock-'));
    renameSync(join(out, lock), join(out, lock.replace(`-${process.pid}-`, `-${deadPid}-`)));
    await run(out);
    t.notRegex(Object.keys(contentsOf(out)).join(), /\.ragproof-/);
  });

  test.serial(`${name} writes nothing in a folder that is not its own`, async (t) => {
    const other = JSON.stringify({ format: `ragproof-${kind === 'run' ? 'index' : 'run'}`, formatVersion: 1 });
    for (const [file, text] of [
      ['thesis.txt', 'mine'],
      ['manifest.json', '{"name":"web app"}'],
      ['manifest.json', other],
      [kind === 'run' ? '.ragproof-index' : '.ragproof-run', ''],
    ]) {
      const out = scratch();
      writeFileSync(join(out, file), text);
      const before = contentsOf(out);
      await t.throwsAsync(run(out), { instanceOf: InputError, message: /Name (another|a new or empty) folder/ });
      t.deepEqual(contentsOf(out), before);
    }
  });
}
