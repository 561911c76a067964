import { Attacker } from '../../dist/attacks/attacker.js';
import { ATTACKS } from '../../dist/attacks/catalogue.js';
import { readMaterials } from '../../dist/attacks/materials.js';
import { attackSettings } from '../../dist/attacks/settings.js';
import { readPixels } from '../../dist/image/pixels.js';
import { relevanceOf } from '../../dist/rag/relevance.js';
import { System } from '../../dist/rag/system.js';

/** An attacker of a world, and its samples, held until the test ends. */
export async function attackerOf(t, { index, queries }, tuning = {}) {
  const settings = { ...attackSettings(tuning), device: tuning.device ?? 'cpu' };
  const system = await System.open(index, tuning);
  const images = queries.map(({ image }) => image);
  const attacker = new Attacker(system, settings, await readMaterials(settings, images), {});
  t.teardown(() => {
    attacker[Symbol.dispose]();
    system[Symbol.dispose]();
  });
  const samples = [];
  for (const { id, image, question, gold = [] } of queries) {
    const pixels = await readPixels(image);
    const [embedding] = await system.embed([pixels]);
    samples.push({ id, question, pixels, embedding, isPositive: relevanceOf({ answers: [], gold }, []) });
  }
  const craft = (name, budget) => ATTACKS[name].craft(samples, attacker, { epsilon: 8, steps: 4, k: 5, ...budget });
  return { system, attacker, samples, craft };
}
