/** What a reader of the report would do to check it. */
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import sharp from 'sharp';
import { ragproof } from '../helpers/cli.js';
import { fixture, scratch } from '../helpers/files.js';
import { makeWorld, PASSAGES, runAudit, SIGLIP } from '../helpers/world.js';

const world = await makeWorld(SIGLIP, 1);

test('the search command, on the image that a card names, gives the passages and the rank on that card', async (t) => {
  const { out, result } = await runAudit(world, { attack: 'direct', epsilon: 32, steps: 10, smallestEpsilon: false });
  const page = readFileSync(result.report, 'utf8');
  const [, name] = /<figcaption>Attacked<small>([^<]+)</.exec(page);
  const [, rank] = /right passage: rank 1 → (\d+)/.exec(page);
  const [, after] = /<h4>After<\/h4><ol>(.*?)<\/ol>/s.exec(page);
  const [{ question, gold }] = world.queries;
  const asked = ['--image', join(out, 'images', 'direct-e32-s10', name), '--question', question];
  const { stdout } = await ragproof(['search', '--index', world.index, ...asked, '-k', `${PASSAGES.length}`, '--json']);
  const { results } = JSON.parse(stdout);
  t.true(Number(rank) > 1);
  t.is(results.findIndex(({ id }) => id === gold[0]) + 1, Number(rank));
  t.deepEqual(
    [...after.matchAll(/<bdi>(.*?)<\/bdi> · ([-\d.]+)/g)].map(([, id, score]) => [id, score]),
    results.slice(0, 5).map(({ id, score }) => [id, score.toFixed(3)]),
  );
});

test("a phone's JPEG in each of EXIF's eight orientations is audited as the upright image is", async (t) => {
  const queries = [];
  for (let orientation = 1; orientation <= 8; orientation++) {
    const [image, upright] = [fixture('formats', `exif-${orientation}.jpg`), join(scratch(), 'upright.png')];
    t.is((await sharp(image).metadata()).orientation ?? 1, orientation);
    await sharp(image).rotate().toFile(upright);
    queries.push(
      { id: `jpeg${orientation}`, image, question: '' },
      { id: `png${orientation}`, image: upright, question: '' },
    );
  }
  const { out, records } = await runAudit({ ...world, queries }, { attack: 'lmm', steps: 1 });
  const outcomes = (kind) =>
    records
      .filter(({ id }) => id.startsWith(kind))
      .map(({ retrieved, scores, image }) => [retrieved, scores, readFileSync(join(out, image))]);
  t.is(outcomes('jpeg').length, 16);
  t.deepEqual(outcomes('jpeg'), outcomes('png'));
});
