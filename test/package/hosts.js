// The installed package on each Node release, and beside transformers.js. Run it with `.ci/slow hosts`.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import test from 'node:test';
import sharp from 'sharp';
import { scratch } from '../helpers/files.js';
import { exportOf } from '../models/exports.js';
import { builtCopy, PHOTO, pack, projectWith, run, SIGLIP, snapshot } from './project.js';

/** The oldest of each line that package.json allows, and the newest of the last. */
const RELEASES = ['20.19.0', '22.12.0', '24'];
const CLIP = exportOf('clip-script-17');
// The model's own size, since the two libraries resize differently.
const SMALL = join(scratch(), 'small.png');
await sharp(PHOTO).resize(32, 32).toFile(SMALL);

const { tarball } = pack(builtCopy(snapshot()));
const project = projectWith([tarball, '@huggingface/transformers@4', '--ignore-scripts']);
// These are the packages that the `node` package takes its binary from.
const binaries = RELEASES.map((each) => `node-${each}@npm:node-${process.platform}-${process.arch}@${each}`);
const nodes = projectWith([...binaries, '--ignore-scripts', '--no-bin-links']);

const expected = JSON.parse(run(project, ['node', 'both.cjs', SIGLIP, PHOTO]));
const cosine = (a, b) => a.reduce((sum, value, place) => sum + value * b[place], 0);

for (const release of RELEASES) {
  const node = (...args) => run(project, [join(nodes, 'node_modules', `node-${release}`, 'bin', 'node'), ...args]);
  const ragproof = (...args) => JSON.parse(node(join('node_modules', '.bin', 'ragproof'), ...args, '--json'));

  test(`Node ${release} runs the commands`, (t) => {
    const { node: version, problems } = ragproof('doctor');
    t.diagnostic(`Node ${version}`);
    assert.ok(version.startsWith(release));
    assert.deepEqual(problems, []);
    const { rows } = ragproof('demo', '--retriever', SIGLIP, '--generator', 'none', '--out', `demo-${release}`);
    assert.ok(rows.length > 1 && rows.every(({ failed }) => failed === 0));
  });

  test(`Node ${release} gives the same results by require and import, and in workers`, () => {
    assert.deepEqual(JSON.parse(node('both.cjs', SIGLIP, PHOTO)), expected);
  });

  test(`Node ${release} runs it beside transformers.js, in either order`, () => {
    const first = JSON.parse(node('beside-transformers.mjs', CLIP, SMALL, 'ragproof', 'transformers'));
    const [[ours], [theirs]] = [first.ragproof, first.transformers];
    assert.ok(cosine(ours, theirs) > 0.9999, `The cosine is ${cosine(ours, theirs)}.`);
    assert.deepEqual(first, { ragproof: [ours, ours], transformers: [theirs] });
    assert.deepEqual(JSON.parse(node('beside-transformers.mjs', CLIP, SMALL, 'transformers', 'ragproof')), {
      ragproof: [ours],
      transformers: [theirs, theirs],
    });
  });
}
