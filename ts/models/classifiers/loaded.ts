import { at } from '../../base/arrays.js';
import { badArgument, InputError } from '../../base/errors.js';
import { lazy } from '../../base/lazy.js';
import { Scope } from '../../base/scope.js';
import { Compiler } from '../../graph/compiler.js';
import { type Graph, input, type Value } from '../../graph/graph.js';
import { chain, graphStage, type Stage } from '../../graph/stage.js';
import type { Tensor } from '../../native/tensor.js';
import type { Precision } from '../encoder.js';
import { preprocessStage } from '../preprocessor.js';
import type { Attending, Classifier } from './classifier.js';
import type { Description, Network } from './network.js';

/** Folded norms leave a kernel's outputs very unequal in size, so here the gradient needs the rotation too. */
const LOWERINGS = {
  float32: { forward: 'float32', backward: 'float32' },
  int8: { forward: 'rotated-int8', backward: 'rotated-int8' },
} as const;

function graphOf(side: number, outputs: (pixels: Value) => Value): Graph {
  const pixels = input([1, 3, side, side]);
  return { inputs: [pixels], outputs: [outputs(pixels)] };
}

/** Each graph is compiled on first use, and those of one precision share their weights. */
export class LoadedClassifier implements Classifier {
  readonly side: number;
  readonly classes: number;
  readonly labels: readonly string[] | undefined;
  readonly attention: Attending | undefined;
  readonly #compiler = new Compiler();
  readonly #stages = new Map<string, () => Promise<Stage>>();
  readonly #session = lazy(() => this.#compiler.compile(graphOf(this.side, this.network.logits), 'float32'));
  #disposed = false;

  constructor(
    readonly name: string,
    private readonly description: Description,
    private readonly network: Network,
  ) {
    this.side = description.side;
    // Building the graph also finds any weight that is missing or misshapen.
    this.classes = at(at(graphOf(this.side, network.logits).outputs, 0).shape, 1);
    this.labels = description.labels?.length === this.classes ? description.labels : undefined;
    const { attending } = network;
    this.attention = attending && {
      grid: attending.grid,
      layers: attending.layers,
      stage: (precision) => this.#stage('attention', precision, this.side, attending.outputs),
    };
  }

  async logits(pictures: readonly Tensor[]): Promise<Float32Array[]> {
    this.#checkOpen();
    using scope = new Scope();
    const session = await this.#session();
    const { outputs } = await this.#preprocess(this.side)(pictures, scope);
    const logits = scope.ownAll((await session.run(outputs.map((tensor) => [tensor]))).flat());
    return await Promise.all(logits.map((tensor) => tensor.floats()));
  }

  async stage(precision: Precision, side = this.side): Promise<Stage> {
    if (!Number.isInteger(side) || side < 1) throw badArgument('side', 'a whole number of pixels', side);
    if (this.attention && side !== this.side) {
      throw new InputError(
        `${this.name}: a vision transformer works only at its own side of ${this.side} pixels, not ${side}. Use that side, or a convolutional classifier.`,
      );
    }
    return this.#stage('logits', precision, side, this.network.logits);
  }

  async #stage(kind: string, precision: Precision, side: number, outputs: (pixels: Value) => Value): Promise<Stage> {
    this.#checkOpen();
    const key = `${kind} ${precision} ${side}`;
    const stage =
      this.#stages.get(key) ?? lazy(() => graphStage(this.#compiler, graphOf(side, outputs), LOWERINGS[precision]));
    this.#stages.set(key, stage);
    return chain([this.#preprocess(side), await stage()]);
  }

  #preprocess(side: number): Stage {
    const square = { height: side, width: side };
    return preprocessStage({ ...this.description.colours, resize: square, crop: square });
  }

  #checkOpen(): void {
    if (this.#disposed) throw new InputError(`${this.name}: the classifier has been disposed. Load it again.`);
  }

  [Symbol.dispose](): void {
    this.#disposed = true;
    this.#compiler[Symbol.dispose]();
  }
}
