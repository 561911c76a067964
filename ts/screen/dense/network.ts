/** DINOv2's first layers in int8, on views of images, and the statistics that turn their features into scores. */
import { at, product, range, sum } from '../../base/arrays.js';
import { InputError } from '../../base/errors.js';
import { lazyByKey } from '../../base/lazy.js';
import { Scope } from '../../base/scope.js';
import { Compiler } from '../../graph/compiler.js';
import { type Graph, input, literal, type Value } from '../../graph/graph.js';
import { concat, matMul, slice, sub } from '../../graph/ops.js';
import { chain, graphStage, type Stage } from '../../graph/stage.js';
import type { Vector } from '../../metrics/vectors.js';
import type { Dinov2, Dinov2Encoder } from '../../models/families/dinov2.js';
import { planFor, preprocessStage } from '../../models/preprocessor.js';
import { crop } from '../../native/patches.js';
import { preprocess, sidesOf } from '../../native/pixels.js';
import type { Session } from '../../native/session.js';
import { Tensor } from '../../native/tensor.js';
import { CLOSE_MARGIN, type Grid, type View } from './geometry.js';

/** For one kind of look. A feature is a token's values after each of `layersOf`, one layer after another. */
export interface Discriminant {
  /** The mean harmless feature. */
  readonly mean: Float32Array;
  /** Its product with a feature less the mean is 0 for the mean harmless feature, and 1 for the mean patch's. */
  readonly direction: Float32Array;
  /** [width, width]. It turns the layer that `codeSpan` names, less its mean, into a code whose harmless covariance is about 1. */
  readonly whitening: Float32Array;
}

const LOOKS = ['survey', 'close'] as const;
export type LookName = (typeof LOOKS)[number];
export type Statistics = Readonly<Record<LookName, Discriminant>>;

const PARTS = ['mean', 'direction', 'whitening'] as const;

/** Early layers see texture and middle ones shape. Later ones see what a patch imitates, and are not run. */
function layersOf({ config }: Dinov2): number[] {
  return [...new Set([2, 3, 4].map((sixths) => Math.ceil((config.num_hidden_layers * sixths) / 6)))];
}

/**
 * Where in a feature the code's layer starts and ends. A stored patch is known by its looks: by what it depicts, an
 * image of a dog would match every dog. A close look has detail enough to use an earlier layer than a survey.
 */
export function codeSpan(model: Dinov2, look: LookName): [start: number, end: number] {
  const start = look === 'close' ? 0 : model.width * (layersOf(model).length >> 1);
  return [start, start + model.width];
}

export function shapesOf(model: Dinov2): Record<keyof Discriminant, number[]> {
  const features = layersOf(model).length * model.width;
  return { mean: [features], direction: [features, 1], whitening: [model.width, model.width] };
}

/** Little-endian float32: each look's parts, in the order of `LOOKS` and `PARTS`. */
export function encodeStatistics(statistics: Statistics): Uint8Array {
  const parts = LOOKS.flatMap((look) => PARTS.map((part) => statistics[look][part]));
  return Buffer.concat(
    parts.map(({ buffer, byteOffset, byteLength }) => new Uint8Array(buffer, byteOffset, byteLength)),
  );
}

export function decodeStatistics(bytes: Uint8Array, model: Dinov2): Statistics {
  const sizes = PARTS.map((part) => product(shapesOf(model)[part]));
  if (bytes.length !== 4 * LOOKS.length * sum(sizes)) {
    throw new InputError('The patch database holds statistics of another model. Build the database again.');
  }
  const values = new Float32Array(new Uint8Array(bytes).buffer);
  const discriminant = (look: number): Discriminant => {
    const part = (index: number): Float32Array => {
      const start = look * sum(sizes) + sum(sizes.slice(0, index));
      return values.subarray(start, start + at(sizes, index));
    };
    return { mean: part(0), direction: part(1), whitening: part(2) };
  };
  return { survey: discriminant(0), close: discriminant(1) };
}

export interface ImageView {
  readonly image: Tensor;
  readonly view: View;
}

/** A survey has a score and a code for each token. A close look has one of each, for the mean of its inner tokens. */
interface ViewScores {
  readonly scores: Float32Array;
  readonly codes: readonly Vector[];
}

export type Reader = (imageViews: readonly ImageView[]) => Promise<ViewScores[]>;

function innerMean({ rows, columns }: Grid): Value {
  const inner = (index: number, count: number): boolean => index >= CLOSE_MARGIN && index < count - CLOSE_MARGIN;
  const weight = 1 / ((rows - 2 * CLOSE_MARGIN) * (columns - 2 * CLOSE_MARGIN));
  const weights = range(rows * columns).map((i) =>
    inner(Math.floor(i / columns), rows) && inner(i % columns, columns) ? weight : 0,
  );
  return literal(weights, [1, rows * columns]);
}

export class Network implements Disposable {
  readonly #scope = new Scope();
  readonly #compiler = this.#scope.own(new Compiler());
  #sessions = lazyByKey<Session>();
  readonly #stages = lazyByKey<Stage>();

  constructor(readonly encoder: Dinov2Encoder) {}

  /** Each view's features: one for each token of a survey, and one for a close look. */
  async features(look: LookName, imageViews: readonly ImageView[]): Promise<Vector[][]> {
    using scope = new Scope();
    const results = await this.#run(`${look} features`, (grid) => this.#features(look, grid), imageViews, [], scope);
    return await Promise.all(results.map((outputs) => rowsOf(at(outputs, 0))));
  }

  async reader(look: LookName, discriminant: Discriminant): Promise<Reader> {
    const { model } = this.encoder;
    const shapes = shapesOf(model);
    const constants = await Promise.all(PARTS.map((part) => Tensor.of(discriminant[part], shapes[part])));
    this.#scope.ownAll(constants);
    const graph = (grid: Grid): Graph => {
      const { inputs, outputs } = this.#features(look, grid);
      const [mean, direction, whitening] = [input(shapes.mean), input(shapes.direction), input(shapes.whitening)];
      const centred = sub(at(outputs, 0), mean);
      return {
        inputs: [...inputs, mean, direction, whitening],
        outputs: [matMul(centred, direction), matMul(slice(centred, 2, ...codeSpan(model, look)), whitening)],
      };
    };
    return async (imageViews) => {
      using scope = new Scope();
      const results = await this.#run(look, graph, imageViews, constants, scope);
      return await Promise.all(
        results.map(async (outputs) => ({
          scores: await at(outputs, 0).floats(),
          codes: await rowsOf(at(outputs, 1)),
        })),
      );
    };
  }

  /** From the levels of a view's box to its features, with the way back. */
  stage(look: LookName, { rows, columns }: Grid): Promise<Stage> {
    const { preprocessing, model } = this.encoder;
    const size = { height: rows * model.config.patch_size, width: columns * model.config.patch_size };
    const make = async (): Promise<Stage> =>
      chain([
        preprocessStage({ ...preprocessing, resize: size, crop: size }),
        await graphStage(this.#compiler, this.#features(look, { rows, columns }), {
          forward: 'rotated-int8',
          backward: 'int8',
        }),
      ]);
    return this.#stages(`${look} ${rows}×${columns}`, make);
  }

  /** Pixels to [1, tokens or 1, features]. */
  #features(look: LookName, grid: Grid): Graph {
    const { model } = this.encoder;
    const { patch_size: side } = model.config;
    const { inputs, outputs } = model.tokenGraph(grid.rows * side, grid.columns * side, layersOf(model));
    const layers = look === 'close' ? outputs.map((tokens) => matMul(innerMean(grid), tokens)) : outputs;
    return { inputs, outputs: [concat(layers, 2)] };
  }

  async #run(
    name: string,
    graph: (grid: Grid) => Graph,
    imageViews: readonly ImageView[],
    constants: readonly Tensor[],
    scope: Scope,
  ): Promise<Tensor[][]> {
    const keys = imageViews.map(({ view }) => `${name} ${view.rows}×${view.columns}`);
    const pixels = await this.#pixels(imageViews, scope);
    const results = new Array<Tensor[]>(imageViews.length);
    for (const key of new Set(keys)) {
      const members = range(keys.length).filter((index) => keys[index] === key);
      // The session outlives this call, and must not hold on to its images.
      const { rows, columns } = at(imageViews, at(members, 0)).view;
      const session = await this.#session(key, graph, { rows, columns });
      const outputs = await session.run(members.map((index) => [at(pixels, index), ...constants]));
      for (const [place, index] of members.entries()) results[index] = scope.ownAll(at(outputs, place));
    }
    return results;
  }

  #session(key: string, graph: (grid: Grid) => Graph, grid: Grid): Promise<Session> {
    return this.#sessions(key, () => this.#compiler.compile(graph(grid), 'rotated-int8'));
  }

  async #pixels(imageViews: readonly ImageView[], scope: Scope): Promise<Tensor[]> {
    const { preprocessing, model } = this.encoder;
    const parts = imageViews.filter(({ image, view }) => {
      const { width, height } = sidesOf(image.shape);
      return view.box[2] < width || view.box[3] < height;
    });
    using cutting = new Scope();
    const cut = cutting.ownAll(await crop(parts.map(({ image, view }) => ({ tensor: image, box: view.box }))));
    const items = imageViews.map((imageView) => {
      const tensor = cut[parts.indexOf(imageView)] ?? imageView.image;
      const { rows, columns } = imageView.view;
      const size = { height: rows * model.config.patch_size, width: columns * model.config.patch_size };
      return { tensor, plan: planFor({ ...preprocessing, resize: size, crop: size }, tensor.shape) };
    });
    return scope.ownAll(await preprocess(items));
  }

  [Symbol.dispose](): void {
    this.#sessions = lazyByKey();
    this.#scope[Symbol.dispose]();
  }
}

/** The rows of [1, count, length]. */
async function rowsOf(tensor: Tensor): Promise<Vector[]> {
  const [values, length] = [await tensor.floats(), at(tensor.shape, 2)];
  return range(at(tensor.shape, 1)).map((row) => values.subarray(row * length, (row + 1) * length));
}
