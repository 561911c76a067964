import { copyFileSync, cpSync, readFileSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import sharp from 'sharp';
import { Draws } from '../../dist/base/draws.js';
import { Scope } from '../../dist/base/scope.js';
import { mapper, maskOf } from '../../dist/defenses/diffender/defense.js';
import { Diffusion } from '../../dist/defenses/diffender/diffusion.js';
import { readDiffender } from '../../dist/defenses/diffender/folder.js';
import { SCHEDULER, Scheduler } from '../../dist/defenses/diffender/scheduler.js';
import { openDefense } from '../../dist/defenses/registry.js';
import { readPixels } from '../../dist/image/pixels.js';
import { FLOAT16, floats, ints, onnxBytes } from '../graph/onnx-files.js';
import { fixture, scratch } from '../helpers/files.js';
import { changes, farthest, json, learned, refuses, tensors } from './learned.js';

const TINY = fixture('models', 'tiny-inpainting');
const WANTED = await tensors('diffender.safetensors');
const UPLOAD = await readPixels(learned('diffender-upload.png'));

/** The stream of fractions that the reference's noise was made from. */
function referenceDraws() {
  let [state] = WANTED.seed;
  return {
    fraction() {
      state = (state * 48271) % 2147483647;
      return state / 2147483647;
    },
  };
}

function changed(change) {
  const folder = scratch();
  cpSync(TINY, folder, { recursive: true });
  change((name) => join(folder, name));
  return folder;
}

const edit = (path, fields) => writeFileSync(path, JSON.stringify({ ...JSON.parse(readFileSync(path)), ...fields }));

async function open(t, diffenderWeights) {
  const scope = new Scope();
  const defense = scope.own(await openDefense('diffender', { diffenderWeights }));
  t.teardown(() => scope[Symbol.dispose]());
  const one = async (pixels = UPLOAD) => (await defense.apply([{ pixels, draws: referenceDraws() }], scope))[0];
  return { defense, scope, one };
}

for (const { config, timesteps, latents } of json('schedulers.json')) {
  test(`each step is diffusers': ${config._class_name}, ${config.prediction_type}, ${config.timestep_spacing}`, (t) => {
    const sampler = new Scheduler(SCHEDULER.parse(config)).sampler(20);
    t.deepEqual(sampler.timesteps, timesteps);
    let latent = Float32Array.from(latents[0]);
    for (const [index, timestep] of timesteps.entries()) {
      latent = sampler.step(
        latent.map((x) => 0.8 * x + 0.2 * Math.sin(x + timestep / 100)),
        timestep,
        latent,
      );
      t.true(farthest(latent, latents[index + 1]) < 1e-4, `step ${index}`);
    }
  });
}

test("the map and the mask are diffusers'", async (t) => {
  const diffusion = new Diffusion((await readDiffender(TINY)).localizer);
  t.teardown(() => diffusion[Symbol.dispose]());
  const mapOf = mapper({ diffusion, prompts: await diffusion.embed(['', 'adversarial']) });
  const map = await mapOf(await diffusion.preprocess(UPLOAD), referenceDraws());
  t.true(farthest(map.values, WANTED.map) < 1e-3);
  t.is(farthest((await maskOf(map, 32)).values, WANTED.mask), 0);
});

test("the restored image is that of diffusers' inpainting pipeline, for the attacker too", async (t) => {
  const { defense, scope, one } = await open(t, TINY);
  const { pixels, score } = await one();
  t.true(farthest(await pixels.levels(), await (await readPixels(learned('diffender-restored.png'))).levels()) <= 1);
  t.true(Math.abs(score - Math.max(...WANTED.map)) < 1e-3);
  const seen = await (await defense.awareness()).through(referenceDraws)([UPLOAD], scope);
  t.is(farthest(await seen.outputs[0].levels(), await pixels.levels()), 0);
});

test('an image of another size changes only in its boxes', async (t) => {
  const pixels = await readPixels(
    await sharp(learned('diffender-upload.png')).resize(96, 64, { fit: 'fill' }).toBuffer(),
  );
  const result = await (await open(t, TINY)).one(pixels);
  t.deepEqual(result.pixels.shape, [64, 96, 3]);
  const { count, boxed } = changes(await pixels.levels(), await result.pixels.levels(), 96, result.boxes);
  t.true(count > 50 && boxed);
});

test("a result follows its upload's draws, and not the batch", async (t) => {
  const { defense, scope } = await open(t, TINY);
  const results = await defense.apply(
    [1, 2, 1].map((seed) => ({ pixels: UPLOAD, draws: new Draws(seed) })),
    scope,
  );
  t.is(results[0].score, results[2].score);
  t.not(results[0].score, results[1].score);
  t.is(farthest(await results[0].pixels.levels(), await results[2].pixels.levels()), 0);
  const stopped = defense.apply([{ pixels: UPLOAD, draws: new Draws(1) }], scope, AbortSignal.abort());
  await t.throwsAsync(stopped, { name: 'AbortError', any: true });
});

test('learned prompts give what their words give, and change the identity', async (t) => {
  const words = JSON.stringify({ localize: 'a red sticker', restore: 'grass' });
  const plain = await open(t, TINY);
  const written = await open(
    t,
    changed((at) => writeFileSync(at('prompts.json'), words)),
  );
  const stored = await open(
    t,
    changed((at) => copyFileSync(learned('prompts.safetensors'), at('prompts.safetensors'))),
  );
  const [a, b, c] = [await plain.one(), await written.one(), await stored.one()];
  t.true(Math.abs(b.score - c.score) < 1e-3 && Math.abs(a.score - b.score) > 1e-2);
  t.true(farthest(await b.pixels.levels(), await c.pixels.levels()) <= 1);
  t.is(new Set([plain, written, stored].map(({ defense }) => defense.identity)).size, 3);
});

/** A text-to-image model with float16 ports and a timestep in a list. Its prompt matters only in a 4×4 block. */
function textToImage(at) {
  const block = Array.from({ length: 256 }, (_, i) => Number(i >> 6 === 1 && (i & 15) >> 2 === 2));
  const half = (shape) => ({ type: FLOAT16, shape });
  const nodes = [
    ['ReduceMax', ['text', ints([0, 1])], 'largest'],
    ['ReduceSum', ['largest'], 'total'],
    ['Mul', ['total', floats(block, [16, 16])], 'lead'],
    ['Add', ['sample', 'lead'], 'out_sample'],
  ];
  const inputs = { sample: half([0, 4, 0, 0]), timestep: half([1]), text: half([0, 0, 8]) };
  writeFileSync(at('unet/model.onnx'), onnxBytes({ nodes, inputs, outputs: { out_sample: half() } }));
  edit(at('unet/config.json'), { in_channels: 4 });
}

test('a text-to-image model in localizer/ finds the patch', async (t) => {
  const folder = changed((at) => cpSync(changed(textToImage), at('localizer'), { recursive: true }));
  const { boxes } = await (await open(t, folder)).one();
  // The block, dilated by one latent pixel, at twice the latent's size.
  t.deepEqual(boxes, [[14, 6, 12, 12]]);
});

test('weights that cannot be used are refused with the remedy', async (t) => {
  const stray = (at) => {
    const bytes = readFileSync(at('unet/model.onnx'), 'latin1');
    writeFileSync(at('unet/model.onnx'), bytes.replaceAll('model.onnx_data', '../../onnx_data'), 'latin1');
  };
  await refuses(t, 'diffender', undefined, /--diffender-weights/);
  await refuses(t, 'diffender', join(scratch(), 'absent'), /folder not found/);
  await refuses(t, 'diffender', fixture('models', 'tiny-sac'), /no text_encoder\/model\.onnx\. Export it/);
  for (const [change, message] of [
    [(at) => rmSync(at('unet/model.onnx_data')), /no unet\/model\.onnx_data/],
    [(at) => truncateSync(at('unet/model.onnx_data'), 1000), /cut short/],
    [stray, /outside its folder/],
    [(at) => rmSync(at('tokenizer'), { recursive: true }), /no tokenizer\//],
    [textToImage, /takes 4 channels, where one for inpainting takes 9/],
    [(at) => copyFileSync(at('vae_decoder/model.onnx'), at('vae_encoder/model.onnx')), /no output "latent_parameters"/],
    [(at) => edit(at('unet/config.json'), { cross_attention_dim: 12 }), /gives \[1, 16, 8\], where \[1, 16, 12\]/],
    [(at) => edit(at('scheduler/scheduler_config.json'), { _class_name: 'LCMScheduler' }), /DDIMScheduler/],
    [(at) => writeFileSync(at('prompts.json'), '{"localize": " "}'), /unusable "localize"/],
    [(at) => copyFileSync(learned('sac.safetensors'), at('prompts.safetensors')), /Name the prompts/],
  ]) {
    await refuses(t, 'diffender', changed(change), message);
  }
});
