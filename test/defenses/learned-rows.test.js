import test from 'ava';
import { range } from '../../dist/base/arrays.js';
import { ragproof } from '../helpers/cli.js';
import { fixture } from '../helpers/files.js';
import { patchWorld, writePhotos } from '../helpers/patch-world.js';

test('SAC and DIFFender are rows of patches eval', async (t) => {
  const [{ db }, images] = [await patchWorld(), await writePhotos(range(6).map((seed) => seed + 100))];
  const command = ['patches', 'eval', '--db', db, '--images', images, '--defense', 'sac,diffender'];
  const small = ['--count', '4', '--calibration', '0', '--harmless', '0', '--sizes', '50'];
  const sac = ['--sac-weights', fixture('models', 'tiny-sac')];
  const diffender = ['--diffender-weights', fixture('models', 'tiny-inpainting')];

  const done = await ragproof([...command, ...small, ...sac, ...diffender]);
  t.is(done.code, 0, done.stderr);
  t.regex(done.stdout, /^sac\n +50 px +\d/m);
  t.regex(done.stdout, /^diffender\n +50 px +\d/m);

  const refused = await ragproof([...command, ...small, ...sac]);
  t.is(refused.code, 2);
  t.regex(refused.stderr, /diffender needs its weights\. Name their folder with --diffender-weights/);
});
