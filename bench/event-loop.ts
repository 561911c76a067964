/** How long the library holds up the event loop. A server needs that to stay short. */
import { existsSync, readFileSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import sharp from 'sharp';
import { at } from '../dist/base/arrays.js';
import { Scope } from '../dist/base/scope.js';
import { readPixels } from '../dist/image/pixels.js';
import { openScreen } from '../dist/index.js';
import { embedImages, embedTexts } from '../dist/models/embed.js';
import { Encoder } from '../dist/models/encoder.js';
import { PRECISIONS, type Precision } from '../dist/models/tower.js';
import { signStep } from '../dist/native/pixels.js';
import { Tensor } from '../dist/native/tensor.js';
import { type Context, type Section, short } from './context.js';
import { photoFiles } from './photos.js';

const TARGET_MS = 20;
const TEXTS = ['a photo of a cat', 'Which river runs under this bridge, and when was the bridge built?'];
/** Each is repeated to a megabyte, of which the tokenizer should read only the beginning. */
const LONG_TEXTS = ['a cat ', 'x', '猫', '</s>'];

const SCHEDSTAT = '/proc/thread-self/schedstat';
const threadTime = (): number => Number.parseInt(readFileSync(SCHEDSTAT, 'latin1'), 10) / 1e6;

/** Milliseconds of this thread's own CPU time, which other work on the machine does not add to; else of wall time. */
const clock = existsSync(SCHEDSTAT) && threadTime() > 0 ? threadTime : (): number => performance.now();

/** The most milliseconds by `clock` between two turns of the event loop, while `work` runs. */
async function longestStall(work: () => unknown): Promise<number> {
  let [last, longest] = [clock(), 0];
  const timer = setInterval(() => {
    const now = clock();
    [last, longest] = [now, Math.max(longest, now - last)];
  }, 1);
  try {
    await work();
    await setTimeout(2);
  } finally {
    clearInterval(timer);
  }
  return longest;
}

function report({ print }: Context, what: string, stallMs: number, targetMs = TARGET_MS): void {
  const text = `${short(stallMs)} ms, which ${stallMs <= targetMs ? 'meets' : 'misses'} the target of ${targetMs} ms`;
  print({ name: `longest stall: ${what}`, text, figures: { stallMs, targetMs } });
}

async function twoGradientSteps(encoder: Encoder, file: string, precision: Precision): Promise<void> {
  using scope = new Scope();
  const stage = await encoder.imageStage(precision);
  const original = scope.own(await readPixels(file));
  const current = at(scope.ownAll(await Tensor.copies([original])), 0);
  for (let step = 0; step < 2; step++) {
    const pass = await stage([current], scope);
    const gradient = at(await pass.pullBack([{ item: 0, tensor: at(pass.outputs, 0) }]), 0);
    await signStep([{ original, gradient, current, step: 1, epsilon: 8 }]);
  }
}

/** There is no warm-up, so each figure also covers compiling a graph and loading its weights. */
async function retrieverStalls(context: Context, file: string): Promise<void> {
  using encoder = await Encoder.load(context.retriever);
  for (const precision of PRECISIONS) {
    const works = {
      'embedding images': () => embedImages(encoder, [file], { precision, what: 'images' }),
      'embedding texts': () => embedTexts(encoder, TEXTS, { precision, what: 'texts' }),
      'gradient steps': () => twoGradientSteps(encoder, file, precision),
    };
    for (const [what, work] of Object.entries(works))
      report(context, `${what}, ${precision}`, await longestStall(work));
  }
  const stalls: number[] = [];
  for (const unit of LONG_TEXTS) {
    const text = unit.repeat(2 ** 20 / unit.length);
    stalls.push(await longestStall(() => encoder.tokenize(text)));
  }
  report(context, 'tokenizing a megabyte', Math.max(...stalls), 250);
}

async function screenStalls(context: Context, file: string): Promise<void> {
  const large = await sharp(file).resize(4000, 3000).jpeg().toBuffer();
  const screen = await openScreen({ db: context.db });
  try {
    await screen.scan(file);
    const work = (): unknown =>
      Promise.all([screen.scan(large), screen.scan(large), screen.mask(large, [[0, 0, 4000, 3000]])]);
    // A stall in the code comes every time, unlike a busy machine's page faults.
    const least = Math.min(await longestStall(work), await longestStall(work), await longestStall(work));
    report(context, 'scanning and masking 12 megapixels', least);
  } finally {
    screen.dispose();
  }
}

export const eventLoop: Section = async (context) => {
  const file = at(await photoFiles(context, 1), 0);
  await retrieverStalls(context, file);
  await screenStalls(context, file);
};
