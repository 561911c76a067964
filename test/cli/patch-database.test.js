import { join } from 'node:path';
import test from 'ava';
import { range } from '../../dist/base/arrays.js';
import { saveNoiseThreshold } from '../../dist/screen/noise.js';
import { ragproof } from '../helpers/cli.js';
import { scratch } from '../helpers/files.js';
import { ENCODER, writePatches, writePhotos } from '../helpers/patch-world.js';

test('build, add and list tell what the database holds', async (t) => {
  const [db, images, more] = [
    scratch(),
    await writePhotos(range(8)),
    await writePatches([1, 2], join(scratch(), 'more')),
  ];
  const flags = [
    '--method',
    'paper',
    '--encoder',
    ENCODER,
    '--sizes',
    '30,60',
    '--grid',
    '3',
    '--photos-per-patch',
    '2',
  ];
  const built = await ragproof([
    'patches',
    'build',
    '--out',
    db,
    '--patches',
    await writePatches([0, 1]),
    '--images',
    images,
    ...flags,
  ]);
  t.regex(built.stdout, /^Stored 2 patches in 1 family, with 4 examples on 4 photos/, built.stderr);
  t.regex(built.stdout, /only 2 clean photos[\s\S]*ragproof patches calibrate --db/);

  const added = await ragproof(['patches', 'add', more, '--db', db]);
  t.regex(added.stderr, /Skipping .*patch-1\.png/);
  t.regex(added.stdout, /^Added 1 patch\. [\s\S]*set on fewer patches/);

  const noise = { retriever: 'my/model', threshold: 0.125, falsePositiveRate: 0.02, cleanImages: 80 };
  await saveNoiseThreshold(db, { ...noise, fingerprint: 'abc', change: 'any' });
  const [text, json] = [
    await ragproof(['patches', 'list', '--db', db]),
    await ragproof(['patches', 'list', '--db', db, '--json']),
  ];
  t.regex(
    text.stdout,
    /more +patch-2 +2\n[\s\S]*tiny-dinov2[\s\S]*wasserstein +-[\d.]+ +provisional: ROC on 2 clean photos, with 2 patches/,
  );
  t.like(JSON.parse(json.stdout), { folder: db, encoder: ENCODER, methods: [{ method: 'paper', search: 'exact' }] });
  t.regex(text.stdout, /noise threshold.*\n +my\/model +0\.1250 +2% false positives on 80 clean photos\n$/);
  t.deepEqual(JSON.parse(json.stdout).noiseThresholds, [noise]);
  const again = await ragproof(['patches', 'add', join(more, 'patch-2.png'), '--db', db, '--json']);
  t.deepEqual(JSON.parse(again.stdout), {
    ...JSON.parse(json.stdout),
    added: [],
    skipped: [join(more, 'patch-2.png')],
  });
});

test('add with no --db says how', async (t) => {
  const { code, stderr } = await ragproof(['patches', 'add', 'patch.png']);
  t.is(code, 2);
  t.regex(stderr, /Pass --db with a new folder, which starts as a copy/);
});
