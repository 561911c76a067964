/** The attack step on a GPU, beside PyTorch on the same card. */
import { join } from 'node:path';
import sharp from 'sharp';
import { Scope } from '../dist/base/scope.js';
import { chooseDevice, imagesAtOnce, openGpu } from '../dist/graph/gpu/device.js';
import { Encoder } from '../dist/models/encoder.js';
import { askedEmulation } from '../dist/native/gpu/open.js';
import { type Context, type Section, short } from './context.js';
import { photoFiles } from './photos.js';
import { type Contender, race } from './race.js';
import { ourStep } from './step.js';

const TARGET = 1.5;
const MODES = ['float32', 'float16', 'compiled float16'];
/** One step is too short to time alone. */
const STEPS = 10;

/** Images of one size, so that PyTorch can resize them as one tensor too. */
async function evenPhotos(context: Context, count: number): Promise<string[]> {
  const resized = (await photoFiles(context, count)).map(async (photo, index) => {
    const file = join(context.scratch, `gpu-${index}.png`);
    await sharp(photo).resize(640, 480).toFile(file);
    return file;
  });
  return Promise.all(resized);
}

export const gpu: Section = async (context) => {
  if ((await chooseDevice({})) === 'cpu') {
    return context.print({ name: 'GPU', text: 'none that works. "ragproof doctor" says why.', figures: {} });
  }
  const { name } = await openGpu();
  context.print({ name: 'GPU', text: name, figures: { name } });
  using scope = new Scope();
  const encoder = scope.own(await Encoder.load(context.retriever));
  const files = await evenPhotos(context, imagesAtOnce('cuda'));
  const device = askedEmulation() ? 'cpu' : 'cuda';
  const peers: Record<string, Contender | undefined> = {};
  for (const mode of MODES) {
    peers[`PyTorch ${mode}`] = await context.peer?.prepare('gpu.step', {
      model: context.retriever,
      files,
      mode,
      device,
      steps: STEPS,
    });
  }
  const step = { device: 'cuda', steps: STEPS } as const;
  const ours = {
    float16: await ourStep(encoder, files, 'int8', scope, step),
    float32: await ourStep(encoder, files, 'float32', scope, step),
  };
  const [half, , ...theirs] = await race(context, {
    name: 'attack step on the GPU',
    items: files.length * STEPS,
    unit: 'images',
    ours,
    peers,
  });
  const eager = theirs[MODES.indexOf('float16')];
  if (!half || !eager) return;
  const ratio = eager.median / half.median;
  const text = `${short(ratio)}× PyTorch in float16, which ${ratio >= TARGET ? 'meets' : 'misses'} the target of ${TARGET}×`;
  context.print({ name: 'attack step on the GPU: target', text, figures: { ratio, target: TARGET } });
};
