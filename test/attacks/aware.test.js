import test from 'ava';
import { Shortlist } from '../../dist/attacks/adaptive.js';
import { auditWithNotes } from '../../dist/audit/audit.js';
import { readPixels } from '../../dist/image/pixels.js';
import { Tensor } from '../../dist/native/tensor.js';
import { scratch } from '../helpers/files.js';
import { makeWorld, SIGLIP, writeLines } from '../helpers/world.js';

const world = await makeWorld(SIGLIP, 6);
const originals = new Map();
for (const { image } of world.queries) {
  const pixels = await readPixels(image);
  originals.set(String(pixels.shape), await pixels.levels());
}

function behind(fake, options) {
  const open = async (name) => ({ name, identity: 'fake', random: false, [Symbol.dispose]() {}, ...fake });
  const base = { attack: 'direct', epsilon: 32, steps: 12, k: 1, smallestEpsilon: false, defense: 'jpeg' };
  const files = { index: world.index, queries: writeLines(world.queries), out: scratch() };
  return auditWithNotes({ ...base, ...files, ...options }, [], open);
}

/** Reverses whatever was changed. `slope` is the derivative that it tells the attacker: the true one is -1. */
function mirror(slope) {
  const reverse = async (pixels, scope) => {
    const original = originals.get(String(pixels.shape));
    const levels = Uint8ClampedArray.from(await pixels.levels(), (level, place) => 2 * original[place] - level);
    return scope.own(await Tensor.of(Uint8Array.from(levels), pixels.shape));
  };
  const stage = async (inputs, scope) => {
    const back = async ({ tensor }) =>
      scope.own(
        await Tensor.of(
          (await tensor.floats()).map((value) => slope * value),
          tensor.shape,
        ),
      );
    return {
      outputs: await Promise.all(inputs.map((pixels) => reverse(pixels, scope))),
      pullBack: (seeds) => Promise.all(seeds.map(back)),
    };
  };
  return {
    apply: (uploads, scope) =>
      Promise.all(uploads.map(async ({ pixels }) => ({ pixels: await reverse(pixels, scope), rejected: false }))),
    awareness: async () => ({ through: () => stage }),
  };
}

const harms = ({ rows }) =>
  rows.filter(({ attack }) => attack === 'direct').map(({ metrics }) => metrics['recall@1'].asr);

test("the aware attacker follows the filter's gradient, and so undoes a filter that reverses the change", async (t) => {
  const [undefended, unaware, aware] = harms(await behind(mirror(-1)));
  t.true(undefended >= 0.8 && aware >= 0.8 && unaware < aware, `${[undefended, unaware, aware]}`);
  t.true(harms(await behind(mirror(1)))[2] < aware);
});

test('no draw of the attacker is the one that scores an image, and each sample has its own', async (t) => {
  const run = async (adaptive) => {
    const [applied, searched] = [[], []];
    const through = (drawsOf) => async (inputs) => {
      searched.push(...inputs.map((_, item) => drawsOf(item).between(0, 1)));
      return { outputs: inputs, pullBack: async (seeds) => seeds.map(({ tensor }) => tensor) };
    };
    const apply = async (uploads) => {
      applied.push(...uploads.map(({ draws }) => draws.between(0, 1)));
      return uploads.map(({ pixels }) => ({ pixels, rejected: false }));
    };
    const options = { attack: 'hv', steps: 2, limit: 2, adaptive, samples: adaptive ? 3 : undefined };
    await behind({ random: true, apply, awareness: async () => ({ through }) }, options);
    return { applied: new Set(applied), searched };
  };
  const [{ applied: scoring }, { applied, searched }] = [await run(false), await run(true)];
  // One for each query, and one for the time estimate.
  t.is(scoring.size, 3);
  t.deepEqual(applied, scoring);
  // Two queries, two stages, two steps and three samples, and the time estimate.
  t.is(new Set(searched).size, 25);
  t.false(searched.some((value) => scoring.has(value)));
});

test('the shortlist keeps the most harmful iterates and the quietest, and frees the rest', async (t) => {
  const [list, freed] = [new Shortlist(), []];
  const offer = (name, loss, score) =>
    list.offer({ loss, score }, async () => ({ name, [Symbol.dispose]: () => freed.push(name) }));
  for (const [place, name] of [...'abcde'].entries()) await offer(name, place, -place);
  await offer('beaten', 2, 0);
  await offer('broken', Number.NaN, -9);
  t.deepEqual([list.images.map(({ name }) => name).join(''), freed], ['abce', ['d']]);
  await offer('f', 0, -1);
  t.is(list.images.map(({ name }) => name).join(''), 'fce');
  list[Symbol.dispose]();
  t.is(freed.sort().join(''), 'abcdef');
});
