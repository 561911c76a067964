import { basename } from 'node:path';
import { at } from '../base/arrays.js';
import { InputError } from '../base/errors.js';
import { nonEmpty } from '../base/options.js';
import { packagePath } from '../base/package.js';
import { isNpy } from '../data/npy.js';
import { decodeImage } from '../image/decode.js';
import { sniffFormat } from '../image/format.js';
import { overlay } from '../native/pixels.js';
import { Tensor } from '../native/tensor.js';
import { sha256 } from '../store/checksum.js';
import {
  type Axis,
  axesOf,
  BYTE,
  decodeArray,
  isArchiveOrPickle,
  isSafetensors,
  parseNpy,
  parseSafetensors,
  readBounded,
  type StoredArray,
} from './array-files.js';

const LARGEST_FILE = 2 ** 27;
export const BUILT_IN_FILE = packagePath('models', 'universal.safetensors');

async function parsePng(file: string): Promise<StoredArray> {
  const { data, height, width } = await decodeImage(file);
  return { shape: [height, width, 3], element: BYTE, data, littleEndian: true, fortran: false };
}

function isPng(bytes: Buffer): boolean {
  return bytes.toString('latin1', 0, 4) === '\x89PNG';
}

async function parse(bytes: Buffer, file: string): Promise<StoredArray> {
  if (isNpy(bytes)) return parseNpy(bytes, file);
  if (isPng(bytes)) return await parsePng(file);
  if (isSafetensors(bytes)) return parseSafetensors(bytes, file);
  if (isArchiveOrPickle(bytes)) {
    throw new InputError(
      `${file}: PyTorch's .pth files and NumPy's .npz archives are not read. Save the one array with numpy.save, as docs/methods.md shows.`,
    );
  }
  const cause = sniffFormat(bytes) === 'unknown' ? 'not a perturbation in a known format' : 'this image is not a PNG';
  throw new InputError(`${file}: ${cause}. Use safetensors, NPY or PNG.`);
}

/** The rows, columns and channels. Where both ends of an array's shape are 3, the channels come first, as in PyTorch. */
function imageAxes(array: StoredArray, channelsLast: boolean, file: string): [Axis, Axis, Axis] {
  const all = axesOf(array);
  const [a, b, c, extra] = all.length === 4 && all[0]?.size === 1 ? all.slice(1) : all;
  if (a && b && c && !extra && !array.shape.includes(0)) {
    if (a.size === 3 && !channelsLast) return [b, c, a];
    if (c.size === 3) return [a, b, c];
  }
  throw new InputError(
    `${file}: the perturbation has the shape [${array.shape}]. Save one RGB perturbation, as [3, height, width] or [height, width, 3].`,
  );
}

function flawOf(least: number, greatest: number, zero: number): string | undefined {
  if (!Number.isFinite(least) || !Number.isFinite(greatest)) return 'holds NaN or infinite values. Make it again';
  if (least === 0 && greatest === 0) return `is ${zero} everywhere, and would change nothing. Check how it was saved`;
  if (least < 0 && greatest > 0) return undefined;
  return `lies wholly on one side of ${zero}, which stands for no change. Save the change itself, centred on ${zero}`;
}

/** One change for every image, as `xtransfer`, `universal` and the generator's side of the two-image threat use. */
export class Perturbation {
  private constructor(
    readonly name: string,
    /** The file's SHA-256. */
    readonly digest: string,
    /** [height, width, 3], in the unit of the file. */
    private readonly values: Float32Array,
    private readonly shape: readonly number[],
    private readonly largest: number,
  ) {}

  /** Reads safetensors, NPY or PNG. The file's own ε is its largest magnitude, so its unit makes no difference. */
  static read(file: string): Promise<Perturbation> {
    return Perturbation.#read(file, undefined);
  }

  /** The one that ships with the package. See models/README.md. */
  static builtIn(): Promise<Perturbation> {
    return Perturbation.#read(BUILT_IN_FILE, 'built-in');
  }

  static async #read(file: string, name: string | undefined): Promise<Perturbation> {
    const bytes = await readBounded(nonEmpty('perturbation', file), 'perturbation', LARGEST_FILE);
    const array = await parse(bytes, file);
    const axes = imageAxes(array, isPng(bytes), file);
    const { zero } = array.element;
    let { values, least, greatest } = await decodeArray(array, axes);
    const flaw = flawOf(least, greatest, zero);
    if (flaw) throw new InputError(`${file}: the perturbation ${flaw}.`);
    // A change that was stretched over an unsigned type's whole range has its zero half a level lower.
    if (least === -zero && greatest === zero - 1) {
      ({ values, least, greatest } = await decodeArray(
        { ...array, element: { ...array.element, zero: zero - 0.5 } },
        axes,
      ));
    }
    const shape = axes.map(({ size }) => size);
    return new Perturbation(name ?? basename(file), sha256(bytes), values, shape, Math.max(-least, greatest));
  }

  /** A copy of the image with the change added: scaled to ε, resized bilinearly, and rounded to whole levels. */
  async apply(pixels: Tensor, epsilon: number): Promise<Tensor> {
    using pattern = await Tensor.of(this.values, this.shape);
    return at(await overlay([{ tensor: pixels, pattern }], epsilon / this.largest, epsilon), 0);
  }
}
