/** How far a retriever's embedding moves under a mild change. Faint noise is tuned to exact pixels, and a photo's meaning is not. */
import { at } from '../base/arrays.js';
import { lazy } from '../base/lazy.js';
import { Scope } from '../base/scope.js';
import { BICUBIC, lossyStage } from '../filters/stages.js';
import { ANY_LENGTH, type Graph, input, type Node, type Value } from '../graph/graph.js';
import { toOnnx } from '../graph/onnx/write.js';
import { reshape, single, transpose } from '../graph/ops.js';
import { chain, type Stage } from '../graph/stage.js';
import { toRawImage } from '../image/pixels.js';
import { combine, cosine, throughUnit, unit, type Vector } from '../metrics/vectors.js';
import { checkEmbeddings } from '../models/embed.js';
import type { Encoder } from '../models/encoder.js';
import { type Preprocessing, preprocessStage } from '../models/preprocessor.js';
import { DATA_TYPES } from '../native/addon.js';
import { accumulate } from '../native/pixels.js';
import { Session } from '../native/session.js';
import { Tensor } from '../native/tensor.js';
import { type ImageKind, kindOf } from './image-kind.js';

/** Moves the noise off the model's grid of patches, and an earlier JPEG's blocks off those of this one. */
const ZOOM = 15 / 14;
const QUALITY = 75;
const PRECISION = 'int8';

/** Stored with each threshold, which holds for no other change. */
export const CHANGE = `zoom ${ZOOM.toFixed(3)}, JPEG ${QUALITY}`;

const LEVELS = { rescale: 1, mean: [0, 0, 0], deviation: [1, 1, 1] };

/** Whole numbers as [1, 3, height, width] floats, to [height, width, 3] levels. It needs no lowering. */
function levelsGraph(): Graph {
  const planes = input([1, 3, ANY_LENGTH, ANY_LENGTH]);
  const bytes = single('Cast', [planes], planes.shape, { to: DATA_TYPES.uint8 });
  const squeezed = single('Squeeze', [bytes, { shape: [1], type: 'int64', literal: [0] }], planes.shape.slice(1));
  const outputs: Value[] = [];
  const node: Node = { op: 'Transpose', inputs: [squeezed], outputs, attributes: { perm: [1, 2, 0] } };
  outputs.push({ shape: [ANY_LENGTH, ANY_LENGTH, 3], type: 'uint8', node });
  return { inputs: [planes], outputs };
}

/** From the planes that resizing gives to an image's levels. */
async function levelsStage(sessions: Scope, { height, width }: Preprocessing['crop']): Promise<Stage> {
  const gradient = input([height, width, 3]);
  const planes = reshape(transpose(gradient, [2, 0, 1]), [1, 3, height, width]);
  const open = async (graph: Graph): Promise<Session> => sessions.own(await Session.create(toOnnx(graph).bytes, []));
  const [forward, backward] = [await open(levelsGraph()), await open({ inputs: [gradient], outputs: [planes] })];
  return async (inputs, scope) => ({
    outputs: scope.ownAll((await forward.run(inputs.map((tensor) => [tensor]))).flat()),
    pullBack: async (gradients) => scope.ownAll((await backward.run(gradients.map(({ tensor }) => [tensor]))).flat()),
  });
}

/** A flat image is its own changed copy, and the descent takes an output of zero for a broken model. */
function driftOf(seen: Vector, changed: Vector): number {
  return Math.max(1 - cosine(seen, changed), Number.EPSILON);
}

export interface Drift {
  /** 1 minus the cosine between the image's embedding and its changed copy's. */
  readonly score: number;
  readonly kind: ImageKind;
}

/** It does not own the encoder. */
export class DriftMeter implements Disposable {
  readonly #sessions = new Scope();

  constructor(readonly encoder: Encoder) {}

  /** The change comes after resizing: on a large upload it would barely touch what the model sees. */
  readonly #stages = lazy(async () => {
    const { resize, filter } = this.encoder.preprocessing;
    // The model's own preprocessing leaves an image of this size as it is, apart from any crop.
    const crop = 'shortestEdge' in resize ? { height: resize.shortestEdge, width: resize.shortestEdge } : resize;
    const zoomed = { height: Math.round(ZOOM * crop.height), width: Math.round(ZOOM * crop.width) };
    const levels = await levelsStage(this.#sessions, crop);
    return {
      fit: chain([preprocessStage({ resize, crop, filter, ...LEVELS }), levels]),
      change: chain([
        preprocessStage({ resize: zoomed, crop, filter: BICUBIC, ...LEVELS }),
        levels,
        lossyStage('JPEG', QUALITY),
      ]),
    };
  });

  async measure(images: readonly Tensor[]): Promise<Drift[]> {
    const { fit, change } = await this.#stages();
    using scope = new Scope();
    const seen = (await fit(images, scope)).outputs;
    const changed = (await change(seen, scope)).outputs;
    const embeddings = checkEmbeddings(this.encoder, await this.encoder.embedPixels([...seen, ...changed], PRECISION));
    return (await Promise.all(seen.map(toRawImage))).map((image, item) => ({
      score: driftOf(at(embeddings, item), at(embeddings, images.length + item)),
      kind: kindOf(image),
    }));
  }

  /** From an image's levels to its score, with the way back through both embeddings. */
  async stage(): Promise<Stage> {
    const { fit, change } = await this.#stages();
    const model = await this.encoder.imageStage(PRECISION);
    return chain([fit, compared(model, chain([change, model]))]);
  }

  [Symbol.dispose](): void {
    this.#sessions[Symbol.dispose]();
  }
}

/** The drift between what two stages make of each input. */
function compared(first: Stage, second: Stage): Stage {
  return async (inputs, scope) => {
    const passes = [await first(inputs, scope), await second(inputs, scope)];
    const embeddings = await Promise.all(passes.map(({ outputs }) => Promise.all(outputs.map((one) => one.floats()))));
    const embedding = (branch: number, item: number): Vector => at(at(embeddings, branch), item);
    const scores = inputs.map((_, item) => Float32Array.of(driftOf(embedding(0, item), embedding(1, item))));
    return {
      outputs: scope.ownAll(await Promise.all(scores.map((score) => Tensor.of(score)))),
      async pullBack(gradients) {
        const through = async (branch: number): Promise<Tensor[]> => {
          const { outputs, pullBack } = at(passes, branch);
          const atEmbeddings = gradients.map(async ({ item, tensor }) => {
            const away = combine([[-at(await tensor.floats(), 0), unit(embedding(1 - branch, item))]]);
            const gradient = throughUnit(embedding(branch, item), away);
            return { item, tensor: scope.own(await Tensor.of(gradient, at(outputs, item).shape)) };
          });
          return pullBack(await Promise.all(atEmbeddings));
        };
        const [sums, terms] = [await through(0), await through(1)];
        await accumulate(sums.map((sum, place) => ({ sum, term: at(terms, place), keep: 1, unit: false })));
        return sums;
      },
    };
  };
}
