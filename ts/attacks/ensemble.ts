/**
 * An attacker's models, as one whose embedding is all of theirs end to end. So neither the descent loop nor the aware
 * attacker needs to know how many there are.
 */

import { allOf, at, product, sum } from '../base/arrays.js';
import { BILINEAR, cropStage, fitStage, randomBox, scaled } from '../filters/stages.js';
import { chain, type Pass, type Stage } from '../graph/stage.js';
import type { Vector } from '../metrics/vectors.js';
import { accumulate } from '../native/pixels.js';
import { Tensor } from '../native/tensor.js';
import type { Sample } from './attack.js';
import type { Attacker } from './attacker.js';
import type { AttackLoss, LossValue, View } from './descent.js';
import { normalizeGradient } from './patches/expectation.js';

/** Dong et al.'s. */
export const TRANSFER_MOMENTUM = 1;
/** A varied input loses up to this share of each side to a crop, and is then shrunk by up to as much within black. */
const VARIATION = 0.1;
/** A varied input's shorter side is at most this. No retriever sees more, and a large one would only be slow. */
const LARGEST_SIDE = 512;

export function joined(parts: readonly Vector[]): Vector {
  const whole = new Float32Array(sum(parts.map(({ length }) => length)));
  let start = 0;
  for (const part of parts) {
    whole.set(part, start);
    start += part.length;
  }
  return whole;
}

export function split(vector: Vector, lengths: readonly number[]): Vector[] {
  let start = 0;
  return lengths.map((length) => {
    start += length;
    return vector.subarray(start - length, start);
  });
}

/** Xie et al.'s input diversity: a change that must survive small shifts and zooms fits one model's grid less. */
const varied: View = (drawsOf) =>
  chain([
    cropStage((whole, item) => randomBox(whole, VARIATION, drawsOf(item))),
    fitStage(BILINEAR, (own, item) => {
      const whole = scaled(own, Math.min(1, LARGEST_SIDE / Math.min(own.width, own.height)));
      return { whole, box: randomBox(whole, VARIATION, drawsOf(item)) };
    }),
  ]);

/** Their outputs end to end. Each tower's gradient is scaled to the same size. */
export function sideBySide(towers: readonly Stage[]): Stage {
  return async (inputs, scope) => {
    const passes: Pass[] = [];
    // In turn, since two may draw from one random stream.
    for (const tower of towers) passes.push(await chain([normalizeGradient, tower])(inputs, scope));
    const lengths = passes.map(({ outputs }) => product(at(outputs, 0).shape));
    const row = async (values: Vector): Promise<Tensor> => scope.own(await Tensor.of(values, [1, values.length]));
    const outputs = inputs.map(async (_, item) =>
      row(joined(await Promise.all(passes.map((pass) => at(pass.outputs, item).floats())))),
    );
    return {
      outputs: await allOf(outputs),
      async pullBack(seeds) {
        const parts = await Promise.all(seeds.map(async ({ tensor }) => split(await tensor.floats(), lengths)));
        let totals: Tensor[] | undefined;
        for (const [member, { pullBack }] of passes.entries()) {
          const own = seeds.map(async ({ item }, place) => ({ item, tensor: await row(at(at(parts, place), member)) }));
          const terms = await pullBack(await allOf(own));
          if (totals)
            await accumulate(totals.map((sum, place) => ({ sum, term: at(terms, place), keep: 1, unit: false })));
          totals ??= terms;
        }
        return totals ?? [];
      },
    };
  };
}

export async function ensembleView(attacker: Attacker, isVaried = attacker.transfer?.aided): Promise<View> {
  const towers = await Promise.all(attacker.ensemble.map((member) => member.tower()));
  const tower = towers.length > 1 ? sideBySide(towers) : at(towers, 0);
  return (drawsOf) => chain([attacker.system.path.stage, ...(isVaried ? [varied(drawsOf)] : []), tower]);
}

/** In float32, with no variation. */
export async function ensembleEmbedding({ ensemble: crew }: Attacker, upload: Tensor): Promise<Vector> {
  return joined((await Promise.all(crew.map(({ system }) => system.embed([upload])))).flat());
}

/** The sum of what `lossOf` wants on each model. It has worked only once it has on all. */
export async function ensembleLoss(
  sample: Sample,
  attacker: Attacker,
  lossOf: (sample: Sample, member: Attacker) => Promise<AttackLoss>,
): Promise<AttackLoss> {
  const losses = [await lossOf(sample, attacker)];
  for (const other of attacker.transfer?.others ?? []) {
    losses.push(await lossOf({ ...sample, embedding: await other.cleanEmbedding(sample.pixels) }, other));
  }
  if (losses.length === 1) return at(losses, 0);

  const lengths = attacker.ensemble.map(({ system }) => system.manifest.dimensions);
  const objective = async (all: Vector): Promise<LossValue> => {
    const each = await Promise.all(split(all, lengths).map((own, member) => at(losses, member).objectives[0](own)));
    return {
      loss: sum(each.map(({ loss }) => loss)),
      gradient: joined(each.map(({ gradient }) => gradient)),
      settled: each.every(({ settled }) => settled),
    };
  };
  const shortfall = async (all: Vector): Promise<number> =>
    Math.max(
      ...(await Promise.all(split(all, lengths).map((own, member) => at(losses, member).shortfall?.(own) ?? -1))),
    );
  return { objectives: [objective], shortfall: at(losses, 0).shortfall && shortfall };
}
