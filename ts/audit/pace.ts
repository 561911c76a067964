/** How many queries to attack at once, and how long the audit will take. */
import { freemem } from 'node:os';
import type { Attacker } from '../attacks/attacker.js';
import { at, product } from '../base/arrays.js';
import { Scope } from '../base/scope.js';
import { readPixels } from '../image/pixels.js';
import { threadCount } from '../native/machine.js';
import { Tensor } from '../native/tensor.js';

/** For each level of a picture: four copies of it, and the float32 gradient and momentum. */
const BYTES_A_LEVEL = 12;

/** One query a thread is fastest. A smaller batch still uses every thread, within each picture. */
export function chooseBatch(bytesAQuery: number, threads: number, freeBytes: number): number {
  return Math.max(1, Math.min(threads, Math.floor(freeBytes / 2 / bytesAQuery)));
}

function freeMemory(): number {
  // Unlike freemem, this knows a container's limit.
  return process.availableMemory?.() ?? freemem();
}

/** Times one step on a real picture: a gradient if any attack takes them, and otherwise a scoring. */
export async function measurePace(
  attacker: Attacker,
  image: string,
  takesGradients: boolean,
): Promise<{ batch: number; seconds: number }> {
  using scope = new Scope();
  const { system } = attacker;
  const pixels = scope.own(await readPixels(image));
  const embedding = at(await system.embed([pixels]), 0);
  const step = async (): Promise<void> => {
    using pass = new Scope();
    const seed = pass.own(await Tensor.of(embedding, [1, embedding.length]));
    await (await (await attacker.model())([pixels], pass)).pullBack([{ item: 0, tensor: seed }]);
  };
  // A first run also loads weights and touches fresh memory, which the estimate must not count.
  if (takesGradients) await step();
  const started = performance.now();
  await (takesGradients ? step() : system.embed([pixels]));
  const seconds = (performance.now() - started) / 1000;
  const bytes = system.encoder.tapeBytes() + BYTES_A_LEVEL * product(pixels.shape);
  return { batch: chooseBatch(bytes, threadCount(), freeMemory()), seconds };
}
