import { Attacker, readMaterials } from '../../dist/attacks/attacker.js';
import { ATTACK_OPTIONS, ATTACKS } from '../../dist/attacks/registry.js';
import { ATTACKER_OPTIONS, CAPTION_OPTIONS } from '../../dist/attacks/settings.js';
import { parseOptions } from '../../dist/base/schema.js';
import { Faults } from '../../dist/data/checked.js';
import { readPixels } from '../../dist/image/pixels.js';
import { relevanceOf } from '../../dist/rag/relevance.js';
import { System } from '../../dist/rag/system.js';

/** An attacker of a world, and its samples, held until the test ends. */
export async function attackerOf(t, { index, queries }, tuning = {}) {
  const settings = parseOptions(
    { ...ATTACKER_OPTIONS, ...CAPTION_OPTIONS, ...ATTACK_OPTIONS },
    { device: 'cpu', ...tuning },
  );
  const system = await System.open(index, tuning);
  const images = queries.map(({ image }) => image);
  const faults = new Faults();
  const materials = await readMaterials(settings, images, faults);
  await faults.last(() => {});
  const attacker = new Attacker(system, settings, materials, {});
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
  const craft = async (name, budget) => {
    const attack = await ATTACKS.find((each) => each.name === name).open(settings, { queries, allQueries: queries });
    return attack.craft(samples, attacker, { epsilon: 8, steps: 4, k: 5, ...budget });
  };
  return { system, attacker, samples, craft };
}
