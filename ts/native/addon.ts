import { createRequire } from 'node:module';
import { EnvironmentError, messageOf } from '../base/errors.js';
import { packagePath } from '../base/package.js';
import { installation, PLATFORM, wayOut } from './platform.js';

declare const kind: unique symbol;
export interface Handle<Kind extends string> {
  readonly [kind]: Kind;
}
export type TensorHandle = Handle<'tensor'>;

/** Numbered as in ONNX. */
export const DATA_TYPES = { float32: 1, uint8: 2, int32: 6, float16: 10 } as const;
/** Numbered as in cpp/runtime/stored.h. */
export const ENCODINGS = { float32: 0, float16: 1, bfloat16: 2 } as const;
/** Numbered as in cpp/kernels/matrix.h. */
export const PACKINGS = { float32: 0, int8: 1, 'rotated-int8': 2, int16: 3 } as const;

/** One axis of a resize and crop: `source` values become `resized`, of which `size` from `start` are kept. */
export interface Axis {
  readonly source: number;
  readonly resized: number;
  readonly start: number;
  readonly size: number;
}

export interface PreprocessPlan {
  /** Pillow's number for the filter. */
  readonly filter: number;
  readonly rows: Axis;
  readonly columns: Axis;
  readonly rescale: number;
  readonly mean: readonly number[];
  readonly deviation: readonly number[];
}

/** Row numbers and their cosines, best first. */
export interface Matches {
  readonly rows: Uint32Array;
  readonly scores: Float32Array;
}

interface Planned {
  readonly tensor: TensorHandle;
  readonly plan: PreprocessPlan;
}

/** A part of a pattern, in fractions of its sides. */
export interface Window {
  readonly top: number;
  readonly left: number;
  readonly height: number;
  readonly width: number;
}

interface Covered {
  readonly tensor: TensorHandle;
  readonly pattern: TensorHandle;
  readonly window: Window;
}

/** A patch's centre and sides in the photo's pixels, and its clockwise turn in radians. It may hang over an edge. */
export interface Placement {
  readonly x: number;
  readonly y: number;
  readonly width: number;
  readonly height: number;
  readonly angle: number;
}

/** What a printer and a camera do to a patch. */
export interface Look {
  /** Three rows of three: the new RGB is this matrix times the old, plus `offset`. */
  readonly colours: readonly number[];
  readonly offset: readonly number[];
  /** How much wider than itself each of the photo's pixels averages, in pixels. */
  readonly blur: number;
  /** The most levels that are added or taken. */
  readonly noise: number;
  readonly seed: number;
}

/** Left, top, width and height, in whole pixels. */
export type Box = readonly [x: number, y: number, width: number, height: number];

interface Pasted {
  readonly photo: TensorHandle;
  readonly levels: TensorHandle;
  readonly mask: TensorHandle;
  readonly placement: Placement;
  readonly look: Look;
}

export interface Sides {
  readonly width: number;
  readonly height: number;
}

/** An image of `source` is resized to `box`, within a black image of `whole`. */
export interface Fitting {
  readonly source: Sides;
  readonly whole: Sides;
  readonly box: Box;
  /** Pillow's number for the filter. */
  readonly filter: number;
}

interface WeightRequest {
  readonly shape: readonly number[];
  readonly runs: readonly { path: string; offset: number; count: number; encoding: number }[];
  readonly packing: number | undefined;
  readonly transposed: boolean;
}

/** What the whole process holds in native memory. It is exact while no call runs. */
interface Usage {
  /** Tensors, sessions and indexes that are neither disposed nor collected. */
  readonly handles: number;
  /** How many were never disposed, and were left to the garbage collector. */
  readonly collected: number;
  /** Their data, without the threads' working memory or ONNX Runtime's. */
  readonly bytes: number;
}

/** In bytes, but for the launches of ragproof's own kernels. All but `held` count from when the GPU was opened. */
export interface GpuUsage {
  /** Tensors and tables, without ONNX Runtime's working memory. */
  readonly held: number;
  readonly uploaded: number;
  readonly downloaded: number;
  readonly launches: number;
}

/** The addon's calls for a GPU. The pixel kernels need none of their own: they run where their tensors lie. */
interface GpuCalls {
  loadLibrary(library: string): Promise<void>;
  openGpu(plugin: string, runtime: string, strict: boolean): Promise<Handle<'gpu'>>;
  emulateGpu(memory: number, launches: number): Handle<'gpu'>;
  gpuName(gpu: Handle<'gpu'>): string;
  gpuMemory(gpu: Handle<'gpu'>): Promise<[free: number, total: number]>;
  gpuUsage(gpu: Handle<'gpu'>): GpuUsage;

  upload(gpu: Handle<'gpu'>, tensor: TensorHandle): Promise<TensorHandle>;
  download(tensor: TensorHandle): Promise<TensorHandle>;
  createGpuSession(
    gpu: Handle<'gpu'>,
    model: TensorHandle,
    weights: readonly TensorHandle[],
    half: boolean,
  ): Promise<Handle<'session'>>;
  runOnGpu(
    session: Handle<'session'>,
    inputs: readonly TensorHandle[],
    outputs: readonly { type: number; shape: readonly number[] }[],
  ): Promise<TensorHandle[]>;
  searchOn(index: Handle<'index'>, gpu: Handle<'gpu'> | null): Promise<void>;
}

/** The whole addon. The other files of this folder wrap it, and describe each call. */
export interface Addon extends GpuCalls {
  setThreads(count: number): void;
  threads(): number;
  useIsa(name: string): void;
  isa(): string;
  isas(): string[];
  measurePeaks(): Promise<[number, number, number, number]>;

  dispose(handle: Handle<string>): void;
  usage(): Usage;
  allocate(type: number, shape: readonly number[]): TensorHandle;
  shape(tensor: TensorHandle): number[];
  write(tensor: TensorHandle, offset: number, bytes: Uint8Array): void;
  read(tensor: TensorHandle, offset: number, bytes: Uint8Array): void;
  clone(tensors: readonly TensorHandle[]): Promise<TensorHandle[]>;
  stack(tensors: readonly TensorHandle[]): Promise<TensorHandle>;
  row(tensor: TensorHandle, index: number): TensorHandle;

  preprocess(items: readonly Planned[]): Promise<TensorHandle[]>;
  preprocessAdjoint(items: readonly Planned[]): Promise<TensorHandle[]>;
  signStep(
    items: readonly {
      original: TensorHandle;
      gradient: TensorHandle;
      current: TensorHandle;
      step: number;
      epsilon: number;
    }[],
  ): Promise<number[]>;
  startChange(original: TensorHandle, current: TensorHandle, spread: number, seed: number): Promise<TensorHandle>;
  realStep(
    items: readonly (Record<'original' | 'gradient' | 'change' | 'current', TensorHandle> &
      Record<'step' | 'epsilon' | 'inertia', number>)[],
  ): Promise<number[]>;
  sizedChange(
    original: TensorHandle,
    direction: TensorHandle,
    size: number,
    epsilon: number,
    current: TensorHandle,
  ): Promise<number>;
  drawSquare(
    items: readonly {
      original: TensorHandle;
      current: TensorHandle;
      box: Box;
      epsilon: number;
      seed: number;
      striped: boolean;
    }[],
  ): Promise<TensorHandle[]>;
  accumulate(
    items: readonly { sum: TensorHandle; term: TensorHandle; keep: number; unit: boolean }[],
  ): Promise<number[]>;
  overlay(items: readonly Covered[], scale: number, epsilon: number): Promise<TensorHandle[]>;
  overlayAdjoint(items: readonly Covered[]): Promise<TensorHandle[]>;
  addNoise(original: TensorHandle, epsilon: number, seed: number): Promise<TensorHandle>;
  rmsDifference(a: TensorHandle, b: TensorHandle): Promise<number>;
  largestDifference(a: TensorHandle, b: TensorHandle): Promise<number>;

  paste(items: readonly Pasted[]): Promise<TensorHandle[]>;
  pasteAdjoint(items: readonly Pasted[]): Promise<TensorHandle[]>;
  cover(items: readonly Pasted[], rows: number, columns: number): Promise<TensorHandle[]>;
  crop(items: readonly { tensor: TensorHandle; box: Box }[]): Promise<TensorHandle[]>;
  patchStep(
    items: readonly {
      levels: TensorHandle;
      mask: TensorHandle;
      gradient: TensorHandle;
      moments: TensorHandle;
      rule: { optimizer: number; rate: number; momentum: number; smooth: number; taken: number };
    }[],
  ): Promise<number[]>;

  reduceDepth(images: readonly TensorHandle[], bits: number): Promise<TensorHandle[]>;
  median(images: readonly TensorHandle[], window: number): Promise<TensorHandle[]>;
  medianAdjoint(
    items: readonly { pixels: TensorHandle; seed: TensorHandle }[],
    window: number,
    tolerance: number,
  ): Promise<TensorHandle[]>;
  fit(items: readonly (Fitting & { tensor: TensorHandle })[]): Promise<TensorHandle[]>;
  fitAdjoint(items: readonly (Fitting & { tensor: TensorHandle })[]): Promise<TensorHandle[]>;
  cropAdjoint(items: readonly { seed: TensorHandle; box: Box; whole: Sides }[]): Promise<TensorHandle[]>;

  loadRuntime(library: string): Promise<void>;
  loadWeights(weights: readonly WeightRequest[]): Promise<TensorHandle[]>;
  packMatrices(matrices: readonly TensorHandle[], packing: number): Promise<TensorHandle[]>;
  createSession(model: TensorHandle, weights: readonly TensorHandle[]): Promise<Handle<'session'>>;
  run(session: Handle<'session'>, batch: readonly (readonly TensorHandle[])[]): Promise<TensorHandle[][]>;

  createIndex(dimensions: number, capacity: number): Handle<'index'>;
  addVectors(index: Handle<'index'>, vectors: TensorHandle): Promise<void>;
  buildGraph(index: Handle<'index'>): Promise<void>;
  saveGraph(index: Handle<'index'>): Promise<TensorHandle>;
  loadGraph(index: Handle<'index'>, bytes: TensorHandle): Promise<void>;
  search(index: Handle<'index'>, queries: TensorHandle, k: number, effort: number): Promise<Matches[]>;
  vectorsAt(index: Handle<'index'>, rows: readonly number[]): Promise<TensorHandle>;
  mapVectors(path: string, count: number, dimensions: number): Handle<'index'>;
  linkRows(index: Handle<'index'>, end: number, connectivity: number, effort: number): Promise<void>;
  saveCodes(index: Handle<'index'>, begin: number, end: number): Promise<TensorHandle>;
  mapGraph(index: Handle<'index'>, links: string, codes: string): Promise<void>;
  measureRecalls(
    index: Handle<'index'>,
    rows: readonly number[],
    k: number,
    efforts: readonly number[],
    enough: number,
  ): Promise<number[]>;
  nearestRows(vectors: TensorHandle, queries: TensorHandle, k: number, norm: number): Promise<Matches[]>;
  sortRows(vectors: TensorHandle): Promise<TensorHandle>;
}

export { PLATFORM };

export function loadFailure(what: string, error: unknown): EnvironmentError {
  const [fault = ''] = messageOf(error).split('\n');
  // node-gyp-build follows these words with every tag that it looked for.
  const shown = fault.startsWith('No native build was found') ? 'no binary was found' : fault;
  return new EnvironmentError(`Cannot load ${what} for ${PLATFORM} (${shown}). ${wayOut(fault, installation())}`, {
    cause: error,
  });
}

let loaded: Addon | undefined;

/** Loads the addon on first use, so that importing the package costs nothing. */
export function addon(): Addon {
  if (loaded) return loaded;
  try {
    const load = createRequire(import.meta.url)('node-gyp-build') as (folder: string) => Addon;
    loaded = load(packagePath());
  } catch (error) {
    throw loadFailure('the native addon', error);
  }
  return loaded;
}
