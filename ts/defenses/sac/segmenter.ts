/** SAC's U-Net, which gives each pixel a logit for being part of a patch. */
import { allOf, at, product } from '../../base/arrays.js';
import { InputError } from '../../base/errors.js';
import { lazy } from '../../base/lazy.js';
import { Scope } from '../../base/scope.js';
import { Compiler } from '../../graph/compiler.js';
import type { Graph, Value } from '../../graph/graph.js';
import type { OnnxFile } from '../../graph/onnx/read.js';
import { add, div, exp, log, mul, reduceMax, reduceSum, reshape, sub } from '../../graph/ops.js';
import { chain, graphStage, type Stage } from '../../graph/stage.js';
import { preprocessStage } from '../../models/preprocessor.js';
import type { Session } from '../../native/session.js';
import type { Tensor } from '../../native/tensor.js';
import { type Plane, resized, type Size, sizeOf } from '../planes.js';
import { EXPORT_AGAIN, importFor, notFinite, type Weights, wrongOutput } from '../weights.js';

const USUAL_FILE = 'segmenter.onnx';
/** COCO's longest side. The published weights and square sizes are for such images, so a larger one is shrunk. */
const LONGEST = 640;
/** The U-Net halves an image four times. */
const SHORTEST = 16;
/** Each size of image has sessions of its own, which hold on to their working memory. This many idle ones are kept. */
const KEPT_SIZES = 3;
/** The larger, the nearer the score is to the largest logit, and the fewer pixels share its gradient. */
const SHARPNESS = 4;
const BILINEAR = 2;

/** The size at which an image's mask is made and completed. */
function frameOf({ height, width }: Size): Size {
  const scale = Math.min(1, LONGEST / Math.max(height, width));
  const side = (length: number): number => Math.max(SHORTEST, Math.round(length * scale));
  return { height: side(height), width: side(width) };
}

/** A smooth upper bound on the largest logit: under 0, no pixel is marked. */
function softLargest(logits: Value): Value {
  const sharp = mul(reshape(logits, [product(logits.shape)]), SHARPNESS);
  const top = reduceMax(sharp, [0]);
  return div(add(top, log(reduceSum(exp(sub(sharp, top)), [0]))), SHARPNESS);
}

/** The network for one size of input. */
interface Sized {
  readonly compiler: Compiler;
  readonly session: () => Promise<Session>;
  readonly stage: () => Promise<Stage>;
  users: number;
}

export class Segmenter implements Disposable {
  /** The least recently used comes first. */
  readonly #sizes = new Map<string, Sized>();

  private constructor(private readonly file: OnnxFile) {}

  static async open(weights: Weights): Promise<Segmenter> {
    const { onnxFiles, name } = weights.source;
    if (onnxFiles.length > 1 && !onnxFiles.includes(USUAL_FILE)) {
      throw new InputError(`${name}: it holds several ONNX files. Name SAC's segmenter ${USUAL_FILE}.`);
    }
    const segmenter = new Segmenter(await weights.onnx(onnxFiles.length === 1 ? at(onnxFiles, 0) : USUAL_FILE));
    // A trial with odd sides, so that a model of another kind is refused now.
    await segmenter.#import(segmenter.#inputFor({ height: 75, width: 101 }));
    return segmenter;
  }

  /** The logits at the size of the image's frame, and the score that `stage` gives. */
  async segment(pixels: Tensor): Promise<{ logits: Plane; score: number }> {
    using scope = new Scope();
    const size = this.#inputFor(sizeOf(pixels));
    const session = await this.#borrow(size, scope).session();
    const { outputs } = await this.#preprocess(size)([pixels], scope);
    const results = scope.ownAll((await session.run([outputs])).flat());
    const [map, score] = [at(results, 0), at(await at(results, 1).floats(), 0)];
    if (!Number.isFinite(score)) throw notFinite(this.file.path);
    const logits = { height: at(map.shape, -2), width: at(map.shape, -1), values: await map.floats() };
    return { logits: await resized(logits, frameOf(sizeOf(pixels))), score };
  }

  /** From levels to the score, with its backward pass. */
  readonly stage: Stage = async (inputs, scope) => {
    const passes = await allOf(
      inputs.map(async (pixels) => {
        const size = this.#inputFor(sizeOf(pixels));
        return await chain([this.#preprocess(size), await this.#borrow(size, scope).stage()])([pixels], scope);
      }),
    );
    return {
      outputs: passes.flatMap(({ outputs }) => outputs),
      pullBack: async (gradients) =>
        (await allOf(gradients.map(({ item, tensor }) => at(passes, item).pullBack([{ item: 0, tensor }])))).flat(),
    };
  };

  /** A file with fixed sides gets the image squashed to those. */
  #inputFor(image: Size): Size {
    const frame = frameOf(image);
    const [, , height = frame.height, width = frame.width] = this.file.inputs[0]?.shape ?? [];
    return { height, width };
  }

  #preprocess(size: Size): Stage {
    const levels = { filter: BILINEAR, rescale: 1 / 255, mean: [0, 0, 0], deviation: [1, 1, 1] };
    return preprocessStage({ resize: size, crop: size, ...levels });
  }

  async #import({ height, width }: Size): Promise<Graph> {
    const { file } = this;
    if (file.outputs.length === 0) throw new InputError(`${file.path}: it has no output. ${EXPORT_AGAIN}`);
    const { inputs, output } = await importFor(file, [[1, 3, height, width]]);
    if (output.shape.length < 3 || product(output.shape.slice(0, -2)) !== 1) {
      throw wrongOutput(file, output.shape, [1, 1, height, width]);
    }
    // An export that ends in probabilities is read just before them.
    return { inputs, outputs: [(output.node?.op === 'Sigmoid' && output.node.inputs[0]) || output] };
  }

  #build(size: Size): Sized {
    const [compiler, imported] = [new Compiler(), lazy(() => this.#import(size))];
    const session = lazy(async () => {
      const { inputs, outputs } = await imported();
      return await compiler.compile({ inputs, outputs: [...outputs, ...outputs.map(softLargest)] }, 'plain');
    });
    const stage = lazy(async () => {
      const { inputs, outputs } = await imported();
      return await graphStage(
        compiler,
        { inputs, outputs: outputs.map(softLargest) },
        { forward: 'plain', backward: 'plain' },
      );
    });
    return { compiler, session, stage, users: 0 };
  }

  /** The network stays loaded at least until `scope` ends. */
  #borrow(size: Size, scope: Scope): Sized {
    const key = `${size.height},${size.width}`;
    // Only a new size evicts, so an attack on a batch of many sizes builds each of them once.
    if (!this.#sizes.has(key)) this.#evict();
    const sized = this.#sizes.get(key) ?? this.#build(size);
    this.#sizes.delete(key);
    this.#sizes.set(key, sized);
    sized.users++;
    scope.own({ [Symbol.dispose]: () => void sized.users-- });
    return sized;
  }

  #evict(): void {
    for (const [key, { compiler }] of [...this.#sizes].filter(([, { users }]) => users === 0).slice(0, -KEPT_SIZES)) {
      compiler[Symbol.dispose]();
      this.#sizes.delete(key);
    }
  }

  [Symbol.dispose](): void {
    for (const { compiler } of this.#sizes.values()) compiler[Symbol.dispose]();
    this.#sizes.clear();
  }
}
