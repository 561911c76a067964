/** Puts one image through embed, search, attack and scan, on the tiny models. */
import assert from 'node:assert/strict';
import { join } from 'node:path';
import sharp from 'sharp';
import { decodeImage } from '../../dist/image/decode.js';
import { attack, loadRetriever, openScreen } from '../../dist/index.js';
import { fixture, scratch } from '../helpers/files.js';
import { patchWorld } from '../helpers/patch-world.js';
import { CLIP, indexOf, PASSAGES, SIGLIP, search } from '../helpers/world.js';

export const stretched = (width, height) => sharp(fixture('images', 'wide.jpg')).resize(width, height, { fit: 'fill' });

/** SigLIP stretches an image, and CLIP crops it. */
export async function openUses(models = [SIGLIP, CLIP]) {
  const { db } = await patchWorld();
  const screen = await openScreen({
    db,
    method: 'paper',
    threshold: 2,
    noise: true,
    retriever: SIGLIP,
    noiseThreshold: 2,
  });
  const systems = [];
  for (const model of models) systems.push([await loadRetriever(model), await indexOf(PASSAGES, { retriever: model })]);
  return {
    async all(image, size) {
      const sizeOf = ({ width, height }) => ({ width, height });
      for (const [retriever, index] of systems) {
        const [embedding] = await retriever.embedImages([image]);
        assert.ok(Math.abs(Math.hypot(...embedding) - 1) < 1e-4);
        assert.equal((await search(index, { image, k: 3 })).length, 3);
        const out = join(scratch(), 'attacked.png');
        const { distance } = await attack({ index, image, out, attack: 'direct', steps: 2, epsilon: 8 });
        assert.ok(distance > 0 && distance <= 8, `${distance} levels`);
        assert.deepEqual(sizeOf(await decodeImage(out)), size);
      }
      const verdict = await screen.scan(image);
      assert.deepEqual([verdict.verdict, verdict.checked, sizeOf(verdict)], ['clean', ['patch', 'noise'], size]);
      assert.ok(Number.isFinite(verdict.score + verdict.noise.score));
    },
    dispose() {
      for (const each of [screen, ...systems.map(([retriever]) => retriever)]) each.dispose();
    },
  };
}
