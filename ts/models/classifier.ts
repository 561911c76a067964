/** Image classifiers, which patches are trained against. */

import { at } from '../base/arrays.js';
import { badArgument, InputError } from '../base/errors.js';
import type { TaskOptions } from '../base/task.js';
import type { Device } from '../graph/gpu/device.js';
import { type Graph, input, type Value } from '../graph/graph.js';
import { chain, type Stage } from '../graph/stage.js';
import type { Tensor } from '../native/tensor.js';
import { Checkpoint } from './checkpoint.js';
import { CLASSIFIER_FAMILIES, type Description, describeClassifier } from './classifier-config.js';
import type { Network } from './families/family.js';
import { RESNET_50 } from './families/resnet.js';
import { type ModelSource, openModelSource } from './hub/source.js';
import { type Preprocessing, preprocessStage } from './preprocessor.js';
import { type Precision, Tower } from './tower.js';

/** An image classifier. An image is squashed whole to its input, with no crop, so that no patch is cut away. */
export interface Classifier extends Disposable {
  /** The hub id, or the folder's absolute path. */
  readonly name: string;
  /** For a model on the hub, the commit that was loaded. */
  readonly commit?: string | undefined;
  /** The side of the images that it was trained on. */
  readonly side: number;
  readonly classes: number;
  /** Each class's name, where the checkpoint has them. */
  readonly labels: readonly string[] | undefined;
  /** Always in float32. */
  logits(images: readonly Tensor[]): Promise<Float32Array[]>;
  /** From an image's own levels to its logits, with its backward pass. A smaller `side` is faster. */
  stage(precision: Precision, side?: number, device?: Device): Promise<Stage>;
  /** For a transformer. */
  readonly attention?: Attending | undefined;
}

export interface Attending {
  /** How many tokens lie along each side of the image. */
  readonly grid: number;
  readonly layers: number;
  /**
   * To one vector: the logits, then for each layer the attention that each token receives, averaged over heads and
   * queries. A layer has 1 + grid² values, the class token's first.
   */
  stage(precision: Precision, device?: Device): Promise<Stage>;
}

function graphOf(side: number, outputs: (pixels: Value) => Value): Graph {
  const pixels = input([1, 3, side, side]);
  return { inputs: [pixels], outputs: [outputs(pixels)] };
}

class LoadedClassifier implements Classifier {
  readonly name: string;
  readonly commit: string | undefined;
  readonly side: number;
  readonly classes: number;
  readonly labels: readonly string[] | undefined;
  readonly attention: Attending | undefined;
  readonly #tower: Tower;
  #disposed = false;

  constructor(
    source: ModelSource,
    private readonly description: Description,
    private readonly network: Network,
    task: TaskOptions,
  ) {
    this.name = source.name;
    this.commit = source.commit;
    // Folded norms leave a kernel's outputs very unequal in size, so here the gradient needs the rotation too.
    this.#tower = new Tower(task, 'rotated-int8');
    this.side = description.side;
    // Building the graph also finds any weight that is missing or misshapen.
    this.classes = at(at(graphOf(this.side, network.logits).outputs, 0).shape, 1);
    this.labels = description.labels?.length === this.classes ? description.labels : undefined;
    const { attending } = network;
    this.attention = attending && {
      grid: attending.grid,
      layers: attending.layers,
      stage: (precision, device) => this.#stage('attention', attending.outputs, this.side, precision, device),
    };
  }

  async logits(images: readonly Tensor[]): Promise<Float32Array[]> {
    this.#checkOpen();
    return this.#tower.infer(
      'float32',
      () => graphOf(this.side, this.network.logits),
      preprocessStage(this.#preprocessing(this.side)),
      images,
    );
  }

  async stage(precision: Precision, side = this.side, device?: Device): Promise<Stage> {
    if (!Number.isInteger(side) || side < 1) throw badArgument('side', 'a whole number of pixels', side);
    if (this.attention && side !== this.side) {
      throw new InputError(
        `${this.name}: a vision transformer works only at its own side of ${this.side} pixels, not ${side}. Use that side, or a convolutional classifier.`,
      );
    }
    return this.#stage('logits', this.network.logits, side, precision, device);
  }

  async #stage(
    kind: string,
    outputs: (pixels: Value) => Value,
    side: number,
    precision: Precision,
    device: Device = 'cpu',
  ): Promise<Stage> {
    this.#checkOpen();
    const model = await this.#tower.stage(precision, device, () => graphOf(side, outputs), `${kind} ${side}`);
    return chain([preprocessStage(this.#preprocessing(side)), model]);
  }

  #preprocessing(side: number): Preprocessing {
    const square = { height: side, width: side };
    return { ...this.description.colours, resize: square, crop: square };
  }

  #checkOpen(): void {
    if (this.#disposed) throw new InputError(`${this.name}: the classifier has been disposed. Load it again.`);
  }

  [Symbol.dispose](): void {
    this.#disposed = true;
    this.#tower[Symbol.dispose]();
  }
}

export const DEFAULT_CLASSIFIER = RESNET_50;

/** Short names, and the hub ids that they stand for. */
const CLASSIFIERS: ReadonlyMap<string, string> = new Map(
  CLASSIFIER_FAMILIES.flatMap(({ shortNames }) => Object.entries(shortNames)),
);

/** Loads a short name, a hub id or a folder. A folder that is called like a short name is reached as `./name`. */
export async function loadClassifier(model: string = DEFAULT_CLASSIFIER, task: TaskOptions = {}): Promise<Classifier> {
  const source = await openModelSource(CLASSIFIERS.get(model) ?? model, task);
  const description = await describeClassifier(source, task);
  return new LoadedClassifier(source, description, description.network(await Checkpoint.open(source, task)), task);
}
