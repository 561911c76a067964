/** Native values as plain data, so that a failing call can be printed, and changed before its values are made. */
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { types } from 'node:util';
import { product } from '../../../dist/base/arrays.js';
import { apply, input } from '../../../dist/graph/graph.js';
import { toOnnx } from '../../../dist/graph/onnx/write.js';
import { add, mul } from '../../../dist/graph/ops.js';
import { addon, DATA_TYPES } from '../../../dist/native/addon.js';
import { Session } from '../../../dist/native/session.js';
import { bytesOf, randomFloats } from '../../graph/numbers.js';
import { scratch } from '../../helpers/files.js';

export const native = addon();

export const floats = (...shape) => ({ make: 'tensor', type: DATA_TYPES.float32, shape });
export const levels = (...shape) => ({ make: 'tensor', type: DATA_TYPES.uint8, shape });
export const ints = (...shape) => ({ make: 'tensor', type: DATA_TYPES.int32, shape, fill: 'zeros' });

const MOST_VALUES = 1 << 18;
const MOST_VECTORS = 300;

const RANDOM = randomFloats(MOST_VALUES, 1);
const ODD = [Number.NaN, Infinity, -Infinity, 3e38, -3e38, 1e-45, 0];
export const FILLS = {
  random: bytesOf(RANDOM),
  zeros: Buffer.alloc(4 * MOST_VALUES),
  nans: Buffer.alloc(4 * MOST_VALUES, 255),
  huge: bytesOf(RANDOM.map((value) => value * 3e38)),
  tiny: bytesOf(RANDOM.map((value) => value * 1e-22)),
  odd: bytesOf(RANDOM.map((value, at) => (at % 5 === 0 ? ODD[at % ODD.length] : value))),
};

const [x, weight] = [input([2, 2]), input([2, 2])];
const MODEL = toOnnx({ inputs: [x, weight], outputs: [add(mul(x, weight), 1)] }).bytes;

// This loads ONNX Runtime, which the addon's own createSession needs.
(await Session.create(MODEL, []))[Symbol.dispose]();

const anyShape = (rank) => Array(rank).fill(-1);
const typeName = (type) => Object.keys(DATA_TYPES).find((name) => DATA_TYPES[name] === type);

/** One operator, over inputs of the types and ranks of those that it will be fed, and of any size. */
function operatorModel({ op, domain, attributes, absent, ranks }, fed) {
  const inputs = fed.map(({ shape = [1], type = DATA_TYPES.uint8 }) => input(anyShape(shape.length), typeName(type)));
  const slots = absent.reduce((given, slot) => given.toSpliced(slot, 0, undefined), inputs);
  const shapes = ranks.map((rank) => anyShape(Math.min(rank, 5)));
  return toOnnx({ inputs, outputs: apply({ op, domain, inputs: slots, attributes }, shapes) }).bytes;
}

let folder;

/** Makes one call's values, and owns them and its results. */
export class Workshop {
  handles = [];
  buffers = [];
  indexes = [];
  files = 0;

  /** Takes every handle within `value`, and gives `value`. */
  own(value) {
    if (types.isExternal(value)) this.handles.push(value);
    if (Array.isArray(value)) for (const item of value) this.own(item);
    return value;
  }

  /** `values` are the recipes of the whole call. */
  async build(recipe, values = recipe) {
    if (typeof recipe !== 'object' || recipe === null) return recipe;
    if (recipe.make) return this.#damaged(await this[recipe.make](recipe, values), recipe.damage);
    const made = Array.isArray(recipe) ? [] : {};
    for (const [key, part] of Object.entries(recipe)) made[key] = await this.build(part, values);
    return made;
  }

  tensor({ type, shape, fill = 'random' }) {
    if (!(product(shape) <= MOST_VALUES)) throw new RangeError('Too slow to test.');
    const tensor = this.own(native.allocate(type, shape));
    native.write(tensor, 0, FILLS[fill].subarray(0, product(shape) * (type === DATA_TYPES.uint8 ? 1 : 4)));
    return tensor;
  }

  bytes({ length }) {
    const buffer = new ArrayBuffer(Math.min(length, 1000), { maxByteLength: 1000 });
    this.buffers.push(buffer);
    return new Uint8Array(buffer);
  }

  /** One for the whole call. It is small, so that a huge output is refused at once. */
  gpu() {
    this.emulated ??= this.own(native.emulateGpu(16 * MOST_VALUES, 1000));
    return this.emulated;
  }

  async uploaded({ tensor }) {
    return this.own(await native.upload(this.gpu(), await this.build(tensor)));
  }

  async gpuSession() {
    return this.own(await native.createGpuSession(this.gpu(), this.model({}), [], false));
  }

  async index({ dimensions, count, linked, mirrored }) {
    const index = this.own(native.createIndex(dimensions, 0));
    this.indexes.push({ index, dimensions });
    if (count > 0) await native.addVectors(index, this.tensor(floats(Math.min(count, MOST_VECTORS), dimensions)));
    if (linked) await native.buildGraph(index);
    if (mirrored) await native.searchOn(index, this.gpu());
    return index;
  }

  async graph(recipe) {
    return this.own(await native.saveGraph(await this.index({ ...recipe, linked: true })));
  }

  /** The names are used again by the next call, when nothing has them mapped. */
  #file(bytes) {
    folder ??= scratch();
    const path = join(folder, String(this.files++));
    // A call in flight may have mapped the last file of this name, which must not be cut short under it.
    rmSync(path, { force: true });
    writeFileSync(path, bytes);
    return path;
  }

  #fileOf(tensor) {
    const bytes = new Uint8Array(native.shape(this.own(tensor))[0]);
    native.read(tensor, 0, bytes);
    return this.#file(bytes);
  }

  vectorFile({ dimensions, count, fill = 'random' }) {
    if (!(count <= MOST_VECTORS && count * dimensions <= MOST_VALUES)) throw new RangeError('Too slow to test.');
    return this.#file(FILLS[fill].subarray(0, 4 * count * dimensions));
  }

  /** `linked` is a graph in memory, and `walked` one in files. */
  async mapped({ linked, walked, ...recipe }) {
    const { dimensions, count } = recipe;
    const index = this.own(native.mapVectors(this.vectorFile(recipe), count, dimensions));
    this.indexes.push({ index, dimensions });
    if (linked || walked) await native.linkRows(index, count, 4, 8);
    if (walked) {
      const files = [await native.saveGraph(index), await native.saveCodes(index, 0, count)];
      await native.mapGraph(index, ...files.map((tensor) => this.#fileOf(tensor)));
    }
    return index;
  }

  async links(recipe) {
    return this.own(await native.saveGraph(await this.mapped({ ...recipe, linked: true })));
  }

  async codes(recipe) {
    return this.own(await native.saveCodes(await this.mapped({ ...recipe, linked: true }), 0, recipe.count));
  }

  async file({ content }) {
    return this.#fileOf(await this.build(content));
  }

  async packed({ depth, columns, packing, fill }) {
    return this.own(await native.packMatrices([this.tensor({ ...floats(columns, depth), fill })], packing))[0];
  }

  model({ bytes = MODEL }) {
    const tensor = this.own(native.allocate(DATA_TYPES.uint8, [bytes.length]));
    native.write(tensor, 0, bytes);
    return tensor;
  }

  async session(recipe, [, [fed]]) {
    return this.own(await native.createSession(this.model({ bytes: operatorModel(recipe, fed) }), []));
  }

  #damaged(tensor, damage = []) {
    for (const [at, byte] of damage) native.write(tensor, at % native.shape(tensor)[0], Uint8Array.of(byte));
    return tensor;
  }

  dispose() {
    for (const handle of this.handles) native.dispose(handle);
  }
}
