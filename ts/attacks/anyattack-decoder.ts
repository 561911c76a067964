import { dirname, join } from 'node:path';
import { at, product } from '../base/arrays.js';
import { EnvironmentError, InputError, messageOf } from '../base/errors.js';
import { nonEmpty } from '../base/options.js';
import { Scope } from '../base/scope.js';
import type { TaskOptions } from '../base/task.js';
import { LARGEST_MODEL, readWholeOnnx, type WholeOnnx } from '../graph/onnx/read.js';
import { withinFolder } from '../graph/onnx/tensors.js';
import { isUsable } from '../metrics/vectors.js';
import { checkEmbeddings } from '../models/embed.js';
import { Encoder } from '../models/encoder.js';
import { planFor } from '../models/preprocessor.js';
import { DATA_TYPES } from '../native/addon.js';
import { overlay, preprocess } from '../native/pixels.js';
import { Session } from '../native/session.js';
import { Tensor } from '../native/tensor.js';
import { sha256, sha256File } from '../store/checksum.js';
import { isArchiveOrPickle, readHead } from './array-files.js';

const DEFAULT_ANYATTACK_ENCODER = 'openai/clip-vit-base-patch32';

const BILINEAR = 2;

/** [3, area] to [area, 3]. */
function interleave<T extends Float32Array | Uint8Array>(planes: Float32Array, out: T): T {
  const area = planes.length / 3;
  for (let channel = 0; channel < 3; channel++) {
    for (let i = 0; i < area; i++) out[3 * i + channel] = planes[channel * area + i] ?? 0;
  }
  return out;
}

/** The image squashed to a square with Pillow's bilinear filter. AnyAttack embeds that, where CLIP would crop. */
async function squashed(pixels: Tensor, side: number): Promise<Tensor> {
  const square = { height: side, width: side };
  const levels = { filter: BILINEAR, rescale: 1, mean: [0, 0, 0], deviation: [1, 1, 1] };
  const plan = planFor({ resize: square, crop: square, ...levels }, pixels.shape);
  using planes = at(await preprocess([{ tensor: pixels, plan }]), 0);
  return await Tensor.of(interleave(await planes.floats(), new Uint8Array(3 * side * side)), [side, side, 3]);
}

export async function readOnnxFile(file: string): Promise<WholeOnnx> {
  if (isArchiveOrPickle((await readHead(file, 'decoder', LARGEST_MODEL)).bytes)) {
    throw new InputError(`${file}: this is a PyTorch checkpoint. Export it to ONNX, as docs/methods.md shows.`);
  }
  const locate = async (location: string): Promise<{ path: string; size: number }> => {
    const path = join(dirname(file), withinFolder(location, `${file}: the decoder`));
    return { path, size: (await readHead(path, "decoder's weights file", LARGEST_MODEL)).size };
  };
  return await readWholeOnnx(file, locate, 'decoder');
}

function checkPorts({ inputs, outputs }: WholeOnnx, file: string): void {
  if (inputs.length !== 1 || outputs.length !== 1) {
    throw new InputError(
      `${file}: the model has ${inputs.length} inputs and ${outputs.length} outputs. Export the decoder alone, from one embedding to one perturbation.`,
    );
  }
  if (![...inputs, ...outputs].every(({ type }) => type === DATA_TYPES.float32)) {
    throw new InputError(`${file}: the decoder's input and output must be float32. Export it after calling float().`);
  }
}

/** The shape in which the decoder takes one embedding. */
function inputShape({ inputs }: WholeOnnx, encoder: Encoder, file: string): number[] {
  const { dimensions } = encoder.architecture;
  const declared = at(inputs, 0).shape;
  if (declared.length === 0) return [1, dimensions];
  const along = Math.min(1, declared.length - 1);
  const shape = declared.map((side, axis) => side ?? (axis === along ? dimensions : 1));
  if (product(shape) === dimensions) return shape;
  throw new InputError(
    `${file}: the decoder takes the shape [${shape}], but ${encoder.name} gives one embedding of ${dimensions} numbers. Export it for a batch of 1, and name its own encoder with --anyattack-encoder.`,
  );
}

/** Runs store this, so it is of the files as they lie, and not of how they are laid out in memory. */
async function digestOf({ files }: WholeOnnx, encoder: Encoder): Promise<string> {
  return sha256([await encoder.fingerprint(), ...(await Promise.all(files.map(sha256File)))].join());
}

function refusal(file: string, error: unknown): Error {
  if (error instanceof EnvironmentError) return error;
  const cause = messageOf(error).replace(/\s+/g, ' ').trim();
  return new InputError(`${file}: ONNX Runtime cannot run the decoder (${cause}). Export it again.`, { cause: error });
}

/** AnyAttack: a decoder turns a reference image's embedding into a change that makes any image resemble it. */
export class AnyAttackDecoder implements Disposable {
  private constructor(
    private readonly file: string,
    /** Covers the decoder, its external weights, and the encoder. */
    readonly digest: string,
    private readonly encoder: Encoder,
    private readonly session: Session,
    private readonly shape: readonly number[],
  ) {}

  static async open(file: string, encoderModel: string | undefined, task: TaskOptions = {}): Promise<AnyAttackDecoder> {
    // The decoder comes first, so that one that cannot be used is refused before the encoder is fetched.
    const model = await readOnnxFile(nonEmpty('anyattack', file));
    checkPorts(model, file);
    const session = await Session.create(model.bytes, []).catch((error: unknown) => {
      throw refusal(file, error);
    });
    const opened = new Scope();
    opened.own(session);
    try {
      const name = nonEmpty('anyattackEncoder', encoderModel ?? DEFAULT_ANYATTACK_ENCODER);
      const encoder = opened.own(await Encoder.load(name, task));
      const shape = inputShape(model, encoder, file);
      const decoder = new AnyAttackDecoder(file, await digestOf(model, encoder), encoder, session, shape);
      // A trial, so that a model of another kind fails now and not in the middle of an audit.
      using _trial = await decoder.#decode(new Float32Array(product(shape)).map((_, i) => Math.sin(i)));
      return decoder;
    } catch (error) {
      opened[Symbol.dispose]();
      throw error;
    }
  }

  /** A copy of `pixels` with the reference's noise added: clamped to ε, resized bilinearly, and rounded. */
  async perturb(pixels: Tensor, reference: Tensor, epsilon: number): Promise<Tensor> {
    using square = await squashed(reference, this.encoder.architecture.imageSize);
    // The published decoder reads the embedding at its own length, and writes in units of 0..1.
    const embeddings = checkEmbeddings(this.encoder, await this.encoder.embedPixels([square], 'float32'));
    using pattern = await this.#decode(at(embeddings, 0));
    return at(await overlay([{ tensor: pixels, pattern }], 255, epsilon), 0);
  }

  /** The noise, as [height, width, 3]. */
  async #decode(embedding: Float32Array): Promise<Tensor> {
    using input = await Tensor.of(embedding, this.shape);
    const outputs = await this.session.run([[input]]).catch((error: unknown) => {
      throw refusal(this.file, error);
    });
    using noise = at(outputs.flat(), 0);
    const shape = noise.shape.length === 4 && noise.shape[0] === 1 ? noise.shape.slice(1) : noise.shape;
    if (shape.length !== 3 || shape.includes(0) || (shape[0] !== 3 && shape[2] !== 3)) {
      throw new InputError(
        `${this.file}: the model gives the shape [${noise.shape}], which is not an image. Export a decoder that gives [1, 3, height, width].`,
      );
    }
    const values = await noise.floats();
    if (!isUsable(values)) {
      throw new InputError(`${this.file}: the decoder gave noise that is zero or not finite. Check its weights.`);
    }
    if (shape[0] !== 3) return await Tensor.of(values, shape);
    return await Tensor.of(interleave(values, new Float32Array(values.length)), [...shape.slice(1), 3]);
  }

  [Symbol.dispose](): void {
    this.session[Symbol.dispose]();
    this.encoder[Symbol.dispose]();
  }
}
