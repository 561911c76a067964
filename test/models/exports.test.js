import { cpSync, readdirSync, readFileSync, renameSync, rmSync, statSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { nodesOf } from '../../dist/graph/graph.js';
import { readPixels } from '../../dist/image/pixels.js';
import { cosine } from '../../dist/metrics/vectors.js';
import { Encoder } from '../../dist/models/encoder.js';
import { largest } from '../graph/numbers.js';
import { floats, ints, random } from '../graph/onnx-files.js';
import { ragproof } from '../helpers/cli.js';
import { fixture, scratch } from '../helpers/files.js';
import { serveHub } from '../helpers/hub-server.js';
import { PASSAGES, writeLines } from '../helpers/world.js';
import { editJson } from './copies.js';
import { exportOf, smallestExport } from './exports.js';
import { allAgree, compareGradient, compareImages, compareTexts, referenceOf } from './reference.js';

const EXPORTS = readdirSync(fixture('exports'));
const TOWERS = 'clip-script-17';
const EXTERNAL = 'siglip-dynamo-18';

async function load(t, model, task) {
  const encoder = await Encoder.load(model, task);
  t.teardown(() => encoder[Symbol.dispose]());
  return encoder;
}

async function equalsPython(t, encoder, name) {
  allAgree(t, await compareImages(encoder, referenceOf(`export-${name}`)), 0.9999);
  allAgree(t, await compareTexts(encoder, referenceOf(`export-${name}`)), 0.9999);
}

for (const name of EXPORTS) {
  test.serial(`${name}: embeddings and gradient equal PyTorch's, and nearly so in int8`, async (t) => {
    const [encoder, reference] = [await load(t, exportOf(name)), referenceOf(`export-${name}`)];
    await equalsPython(t, encoder, name);
    allAgree(t, await compareGradient(encoder, reference), 0.999);
    allAgree(t, await compareImages(encoder, reference, 'int8'), 0.99, 0.05);
    allAgree(t, await compareTexts(encoder, reference, 'int8'), 0.99, 0.05);
    allAgree(t, await compareGradient(encoder, reference, 'int8'), 0.95, 0.2);
  });
}

const countIn = (graph, op) => nodesOf(graph).filter((node) => node.op === op).length;

for (const name of EXPORTS.filter((each) => !each.endsWith('own'))) {
  test.serial(`${name}: the norms, activations, attention and patches are recovered`, async (t) => {
    const { architecture } = await load(t, exportOf(name));
    const counts = ['LayerNormalization', 'Activation', 'Attention'].map((op) =>
      countIn(architecture.imageGraph(), op),
    );
    t.deepEqual(counts, [6, name.startsWith('siglip') ? 3 : 2, 2]);
    // These two take an attention mask, which the fused kernel does not.
    t.is(countIn(architecture.textGraph(), 'Attention'), ['clip-script-14', 'clip-dynamo-23'].includes(name) ? 0 : 1);
    t.is(countIn(architecture.imageGraph(), 'Conv'), name === 'clip-dynamo-23' ? 1 : 0);
  });
}

test.serial('a fixed batch of 2 gets a notice', async (t) => {
  const notices = [];
  await load(t, exportOf('clip-dynamo-23'), { onNotice: (line) => notices.push(line) });
  t.regex(notices.join('\n'), /^.*fixed batch of 2.*$/);
});

test.serial('the logit scale is read where it is kept, and is 100 elsewhere', async (t) => {
  const scaleOf = async (folder) => (await load(t, folder)).logitScale();
  const named = smallestExport({
    head: [['Mul', ['pooled', { ...floats([4], []), name: 'model.logit_scale' }], 'image_embeds']],
  });
  for (const folder of [exportOf('clip-script-14'), exportOf(EXTERNAL), named]) {
    t.true(Math.abs((await scaleOf(folder)) - Math.exp(4)) < 1e-3);
  }
  t.is(await scaleOf(exportOf(TOWERS)), 100);
});

test.serial('safetensors come first, unless an ONNX file of either tower is named', async (t) => {
  const folder = exportOf(TOWERS);
  cpSync(fixture('models', 'tiny-clip'), folder, { recursive: true });
  allAgree(t, await compareImages(await load(t, folder), referenceOf('tiny-clip')), 0.9999);
  for (const file of ['vision_model.onnx', 'text_model.onnx']) {
    const encoder = await load(t, join(folder, 'onnx', file));
    t.is(encoder.name, join(folder, 'onnx', file));
    await equalsPython(t, encoder, TOWERS);
  }
});

test.serial("an export's own sizes and layers count, and not those of config.json", async (t) => {
  const folder = smallestExport();
  editJson(folder, 'config.json', (config) =>
    Object.assign(config.vision_config, { hidden_act: 'silu', image_size: 64 }),
  );
  const encoder = await load(t, folder);
  t.like(encoder.architecture, { dimensions: 3, imageSize: 32, textLength: 8 });
  t.like(encoder.tokenize('one two three four five six seven'), { end: 7, cut: true });
});

test.serial('the fingerprint covers each ONNX file and its external data, wherever they lie', async (t) => {
  const fingerprint = async (folder) => (await load(t, folder)).fingerprint();
  for (const [name, file] of [
    [TOWERS, 'onnx/vision_model.onnx'],
    [TOWERS, 'onnx/text_model.onnx'],
    [EXTERNAL, 'model.onnx.data'],
  ]) {
    const folder = exportOf(name);
    const before = await fingerprint(folder);
    t.is(await fingerprint(exportOf(name)), before);
    // A field that readers skip, and that no tensor points to.
    writeFileSync(join(folder, file), Buffer.of(0x28, 1), { flag: 'a' });
    t.not(await fingerprint(folder), before);
  }
});

test.serial('from the hub, only the files in use are fetched, and they then serve offline', async (t) => {
  const folder = exportOf('clip-dynamo-20-own');
  const files = { 'onnx/model_quantized.onnx': 'unused' };
  for (const file of readdirSync(folder))
    files[file.includes('.onnx') ? `onnx/${file}` : file] = readFileSync(join(folder, file));
  const hub = await serveHub(t, 'acme/exported', files);
  const before = { ...process.env };
  t.teardown(() => {
    process.env = before;
  });
  process.env = {
    ...before,
    HF_ENDPOINT: hub.url,
    HF_HOME: scratch(),
    HF_HUB_CACHE: scratch(),
    HF_TOKEN: '',
    HF_HUB_OFFLINE: '0',
  };
  await equalsPython(t, await load(t, 'acme/exported'), 'clip-dynamo-20-own');
  t.false(hub.requests.some(({ path }) => path.includes('quantized')));
  const asked = hub.requests.length;
  process.env.HF_HUB_OFFLINE = '1';
  await equalsPython(t, await load(t, 'acme/exported/onnx/words.onnx'), 'clip-dynamo-20-own');
  t.is(hub.requests.length, asked);
});

test.serial('the commands index, search, embed and attack with an export', async (t) => {
  const [model, index] = [join(exportOf(EXTERNAL), 'model.onnx'), scratch()];
  const run = async (...args) => {
    const { code, stdout, stderr } = await ragproof([...args, '--json']);
    t.is(code, 0, stderr);
    return JSON.parse(stdout);
  };
  const image = fixture('images', 'tall.png');
  await run('index', '--corpus', writeLines(PASSAGES), '--out', index, '--retriever', model, '--precision', 'int8');
  // The index names its model, so the later commands need no --retriever.
  const asked = ['--index', index, '--image', image, '--question', 'What is this?', '-k', '3'];
  t.is((await run('search', ...asked)).results.length, 3);
  const { embeddings } = await run('embed', '--retriever', model, '--image', image);
  t.true(cosine(embeddings[0], referenceOf(`export-${EXTERNAL}`).images[1].embedding) >= 0.9999);
  const before = await readPixels(image).then((pixels) => pixels.levels());
  for (const [attack, precision] of [
    ['hv', 'int8'],
    ['lmm', 'int8'],
    ['direct', 'float32'],
  ]) {
    const out = join(scratch(), 'attacked.png');
    await run(
      'attack',
      ...asked,
      '--attack',
      attack,
      '--precision',
      precision,
      '--steps',
      '3',
      '--references',
      fixture('images'),
      '--out',
      out,
    );
    const after = await readPixels(out).then((pixels) => pixels.levels());
    const change = largest(Float32Array.from(after, (level, place) => level - before[place]));
    t.true(change > 0 && change <= 8, `${attack}: ${change}`);
  }
});

const altered = (name, alter) => () => {
  const folder = exportOf(name);
  return alter((file) => join(folder, file)) ?? folder;
};
const cut = (name, file, share) =>
  altered(name, (path) => truncateSync(path(file), Math.floor(statSync(path(file)).size * share)));
const headed =
  (...head) =>
  () =>
    smallestExport({ head });
const storedAt = (location) =>
  headed(['MatMul', ['pooled', { ...random([3, 3]), external: { location } }], 'image_embeds']);
const quantised = headed(
  ['DynamicQuantizeLinear', ['pooled'], ['q', 's', 'z']],
  ['DequantizeLinear', ['q', 's', 'z'], 'image_embeds'],
);

const BAD_EXPORTS = [
  [
    'an unknown operator',
    headed(['Det', ['pooled'], 'a'], ['Atan', ['a'], 'image_embeds']),
    /no rule for its operator Det, nor for Atan/,
  ],
  [
    "one of ONNX Runtime's own operators",
    headed(['com.microsoft.BiasGelu', ['pooled'], 'image_embeds']),
    /com\.microsoft\.BiasGelu.*without ONNX Runtime's optimisations/,
  ],
  [
    'an unsupported setting',
    headed(['Pad', ['pooled', ints([0, 0, 0, 0])], 'image_embeds', { mode: 'a\nb' }]),
    /operator Pad at "image_embeds".*mode = a b/,
  ],
  [
    'a shape that depends on the image',
    headed(['Reshape', ['pooled', 'pooled'], 'image_embeds']),
    /operator Reshape.*must be a constant/,
  ],
  [
    'shapes that do not fit',
    headed(['MatMul', ['pooled', random([4, 3])], 'image_embeds']),
    /operator MatMul.*Cannot multiply/,
  ],
  ['a value that nothing makes', headed(['Add', ['pooled', 'lost'], 'image_embeds']), /gives "lost"/],
  [
    'an input that cannot be fed',
    () => smallestExport({ inputs: { heat: { shape: [1] } }, head: [['Mul', ['pooled', 'heat'], 'image_embeds']] }),
    /needs the input "heat"/,
  ],
  [
    'towers of two widths',
    headed(['MatMul', ['pooled', random([3, 5])], 'image_embeds']),
    /has 5 numbers and its text embedding 3/,
  ],
  [
    'an output that is not pooled',
    headed(['Expand', ['pooled', ints([4, 3])], 'image_embeds']),
    /is \[4,3\], and not one vector/,
  ],
  [
    'no embedding among the outputs',
    () => smallestExport({ outputs: { text_embeds: {} } }),
    /none of its outputs \(text_embeds\) could be the image/,
  ],
  [
    'two outputs that could be the embedding',
    () => smallestExport({ head: [['Exp', ['pooled'], 'b']], outputs: { pooled: {}, b: {}, text_embeds: {} } }),
    /several of its outputs/,
  ],
  [
    'channels last',
    () => smallestExport({ inputs: { pixel_values: { shape: [1, 32, 32, 3] } } }),
    /takes images of \[32,32,3\]/,
  ],
  ['an old opset', () => smallestExport({ opset: 9 }), /opset, 9, is too old/],
  ['a quantised export', quantised, /model\.onnx is quantised.*float32 or float16 export/],
  [
    'a quantised copy beside its original',
    altered(TOWERS, (path) => {
      renameSync(join(quantised(), 'model.onnx'), path('onnx/vision_model_q4f16.onnx'));
      return path('onnx/vision_model_q4f16.onnx');
    }),
    /vision_model_q4f16\.onnx is quantised.*Use onnx\/vision_model\.onnx\./,
  ],
  ['an empty file', cut(TOWERS, 'onnx/text_model.onnx', 0), /text_model\.onnx: not a whole ONNX file/],
  ['half a file', cut(TOWERS, 'onnx/vision_model.onnx', 0.5), /vision_model\.onnx: not a whole ONNX file/],
  [
    'a Git LFS pointer',
    altered(EXTERNAL, (path) => writeFileSync(path('model.onnx'), 'version https://git-lfs.github.com/spec/v1\n')),
    /not a whole ONNX file/,
  ],
  [
    'a tensor that lies about its shape',
    headed(['MatMul', ['pooled', { ...random([3, 3]), shape: [3, 4] }], 'image_embeds']),
    /does not fit its shape/,
  ],
  ['external data cut short', cut(EXTERNAL, 'model.onnx.data', 0.9), /model\.onnx\.data, is cut short/],
  ['missing external data', altered(EXTERNAL, (path) => rmSync(path('model.onnx.data'))), /has no model\.onnx\.data/],
  ...['../weights.bin', 'a/../../weights.bin', '..\\weights.bin', join(scratch(), 'weights.bin'), 'C:weights.bin'].map(
    (location, index) => [
      `external data outside the folder, spelling ${index}`,
      storedAt(location),
      /weights\.bin", which is outside its folder/,
    ],
  ),
  [
    'one tower alone',
    altered(TOWERS, (path) => rmSync(path('onnx/text_model.onnx'))),
    /takes no token ids.*text_model\.onnx/,
  ],
  [
    'many files with no usual name',
    altered('clip-script-17-own', (path) => cpSync(path('words.onnx'), path('more.onnx'))),
    /several ONNX files \(more\.onnx, photos\.onnx, words\.onnx\)/,
  ],
  ['no config', altered(EXTERNAL, (path) => rmSync(path('config.json'))), /has no config\.json/],
  ['a file that is not there', altered(TOWERS, (path) => path('other.onnx')), /ONNX file not found/],
];

for (const [what, make, message] of BAD_EXPORTS) {
  test.serial(`${what} gives a one-line input error that names the model`, async (t) => {
    const model = make();
    const error = await t.throwsAsync(Encoder.load(model), { name: 'InputError', message });
    t.true(error.message.startsWith(model), error.message);
    t.notRegex(error.message, /[\r\n]/);
  });
}

test.serial('an operator with no gradient still embeds, and is named when an attack needs one', async (t) => {
  const encoder = await load(
    t,
    smallestExport({
      head: [
        ['Mul', ['pooled', floats([99], [])], 'a'],
        ['Round', ['a'], 'image_embeds'],
      ],
    }),
  );
  const [{ ratio }] = await compareImages(encoder, { images: [{ file: 'wide.jpg', embedding: [1, 0, 0] }] });
  t.true(ratio > 1);
  await t.throwsAsync(encoder.imageStage('int8'), {
    name: 'InputError',
    message: /operator Round has no gradient rule/,
  });
});

test.serial('a file with any one byte changed loads or gives an input error', async (t) => {
  const folder = exportOf(EXTERNAL);
  const sound = readFileSync(join(folder, 'model.onnx'));
  for (let place = 0; place < sound.length; place += Math.ceil(sound.length / 40)) {
    writeFileSync(join(folder, 'model.onnx'), sound.with(place, sound[place] ^ 0x55));
    const error = await load(t, folder).then(
      () => undefined,
      (thrown) => thrown,
    );
    t.true(!error || (error.name === 'InputError' && !error.message.includes('\n')), `byte ${place}: ${error?.stack}`);
  }
});
