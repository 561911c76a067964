/** One attack step, from the user's pixels to the updated pixels. */
import { join } from 'node:path';
import { descend, epsilonBall, type Goal } from '../dist/attacks/descent.js';
import { at, product, range, sum } from '../dist/base/arrays.js';
import { packagePath } from '../dist/base/package.js';
import { Scope } from '../dist/base/scope.js';
import { Compiler } from '../dist/graph/compiler.js';
import type { Device } from '../dist/graph/gpu/device.js';
import { input, nodesOf, type Value } from '../dist/graph/graph.js';
import { matMul } from '../dist/graph/ops.js';
import { readPixels } from '../dist/image/pixels.js';
import { cosine, throughUnit, unit } from '../dist/metrics/vectors.js';
import { Encoder } from '../dist/models/encoder.js';
import type { Precision } from '../dist/models/tower.js';
import { measurePeaks, setThreads } from '../dist/native/machine.js';
import { Tensor } from '../dist/native/tensor.js';
import { type Context, percent, type Section, short } from './context.js';
import { photoFiles } from './photos.js';
import { type Contender, race, timed } from './race.js';

/** Steps of the real descent loop, on the cosine to a fixed direction. */
export async function ourStep(
  encoder: Encoder,
  files: readonly string[],
  precision: Precision,
  scope: Scope,
  { device = 'cpu', steps = 1 }: { readonly device?: Device; readonly steps?: number } = {},
): Promise<Contender> {
  const target = unit(
    Float32Array.from({ length: encoder.architecture.dimensions }, (_, index) => Math.sin(index * index)),
  );
  const goals: Goal[] = [];
  for (const file of files) {
    const [original, current] = [scope.own(await readPixels(file)), scope.own(await readPixels(file))];
    goals.push({
      iterate: { original, current, gradients: 0 },
      objectives: [async (image) => ({ loss: cosine(image, target), gradient: throughUnit(image, target) })],
    });
  }
  const descent = {
    terms: [await encoder.imageStage(precision, device)],
    projection: epsilonBall(8),
    steps,
    stepSize: () => 1,
  };
  return timed(async () => {
    await descend(goals, descent);
    const failure = goals.find(({ iterate }) => iterate.failure)?.iterate.failure;
    if (failure) throw new Error(`The step failed: ${failure}.`);
  });
}

async function raceSteps(
  context: Context,
  name: string,
  model: string,
  modes: readonly string[],
  exported = false,
): Promise<void> {
  using scope = new Scope();
  const encoder = scope.own(await Encoder.load(model));
  const files = await photoFiles(context, context.threads);
  const peers: Record<string, Contender | undefined> = {};
  for (const mode of modes)
    peers[`PyTorch ${mode}`] = await context.peer?.prepare('models.step', { model, files, mode });
  if (exported) Object.assign(peers, await context.peer?.prepareExported('step', { model, files }));
  const ours = {
    int8: await ourStep(encoder, files, 'int8', scope),
    float32: await ourStep(encoder, files, 'float32', scope),
  };
  await race(context, { name, items: files.length, unit: 'images', ours, peers });
}

export const step: Section = async (context) =>
  raceSteps(
    context,
    'attack step',
    context.retriever,
    (await context.peer?.call<string[]>('models.modes')) ?? [],
    true,
  );

export const large: Section = async (context) => {
  // transformers writes the checkpoint, so this needs the peers.
  if (!context.peer) return;
  const folder = join(context.scratch, 'vit-l-14');
  await context.peer.call('models.write_large_clip', {
    folder,
    tokenizer: packagePath('test', 'fixtures', 'models', 'tiny-clip'),
  });
  await raceSteps(context, 'attack step, ViT-L/14 shape', folder, ['float32']);
};

export const threads: Section = async (context) => {
  using scope = new Scope();
  const encoder = scope.own(await Encoder.load(context.retriever));
  const run = await ourStep(encoder, await photoFiles(context, context.threads), 'int8', scope);
  const alone: Contender = () => {
    setThreads(1);
    return run().finally(() => setThreads(context.threads));
  };
  await race(context, {
    name: 'attack step',
    items: context.threads,
    unit: 'images',
    ours: { 'all threads': run },
    peers: { 'one thread': alone },
  });
};

/** The image tower's products with stored weights, on their own, with the rounding of their inputs. */
export const products: Section = async (context) => {
  using scope = new Scope();
  const encoder = scope.own(await Encoder.load(context.retriever));
  const found = nodesOf(encoder.architecture.imageGraph(encoder.weights)).flatMap(({ op, inputs: [x, weight] }) =>
    op === 'MatMul' && x && at(x.shape, -2) > 1 && weight?.shape.length === 2 ? [{ shape: x.shape, weight }] : [],
  );
  const inputs = new Map<string, Value>(found.map(({ shape }) => [shape.join(), input(shape)]));
  const outputs = found.map(({ shape, weight }) => matMul(inputs.get(shape.join()) ?? input(shape), weight));
  const session = await scope.own(new Compiler()).compile({ inputs: [...inputs.values()], outputs }, 'int8');
  const feeds = await Promise.all(
    [...inputs.values()].map(({ shape }) =>
      Tensor.of(
        Float32Array.from({ length: product(shape) }, (_, index) => Math.sin(index)),
        shape,
      ),
    ),
  );
  const each = sum(found.map(({ shape, weight }) => product(shape) * at(weight.shape, 1)));
  const run = async (): Promise<void> => {
    using results = new Scope();
    results.ownAll((await session.run(range(context.threads).map(() => feeds))).flat());
  };
  // Measured again beside the products: a peak taken while the machine was slower would flatter them.
  const peaks = [context.peaks, await measurePeaks()];
  const int8Products = Math.max(...peaks.map((each) => each.int8Products));
  const widenedInt8Products = Math.max(...peaks.map((each) => each.widenedInt8Products));
  await race(context, {
    name: 'matrix products',
    items: context.threads,
    unit: 'images',
    ours: { int8: timed(run, 3) },
    // The peaks are the best of their runs, so ours is too.
    remark: ({ least }) => {
      const rate = each / least;
      const shares = `${percent(rate / int8Products)} of the peak, ${percent(rate / widenedInt8Products)} of the widening peak`;
      return `at best ${short(rate / 1e9)} G products/s, ${shares}`;
    },
  });
};
