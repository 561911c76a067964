import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { openModelSource } from '../../dist/models/hub/source.js';
import { loadTokenizer } from '../../dist/models/tokenizer.js';
import { CLIP_TOKENIZER } from '../../dist/models/tokenizers/clip.js';
import { SIGLIP_TOKENIZER } from '../../dist/models/tokenizers/siglip.js';
import { fixture, scratch } from '../helpers/files.js';
import { testWith } from '../helpers/needs.js';

// The real model is used if it is cached, and never downloaded from here.
process.env.HF_HUB_OFFLINE = '1';
const REAL = 'google/siglip-base-patch16-224';
const real = await openModelSource(REAL).catch(() => undefined);

const INPUTS = {
  clip: { tokenizer: CLIP_TOKENIZER, textLength: 77 },
  siglip: { tokenizer: SIGLIP_TOKENIZER, textLength: 64 },
};
const load = async (folder, family) => loadTokenizer(await openModelSource(folder), INPUTS[family]);
const siglip = await load(fixture('models', 'tiny-siglip'), 'siglip');
const clip = await load(fixture('models', 'tiny-clip'), 'clip');
const SIGLIP_END = 1;
const CLIP_END = 613;

function equalsPython(t, tokenizer, name) {
  const { texts } = JSON.parse(readFileSync(fixture('reference', `${name}.json`), 'utf8'));
  for (const { text, ids } of texts) t.deepEqual([...tokenizer.encode(text).ids], ids, text);
}

function alteredModel(name, file, content) {
  const folder = scratch();
  cpSync(fixture('models', name), folder, { recursive: true });
  writeFileSync(join(folder, file), content);
  return folder;
}

for (const [name, family] of [
  ['tiny-siglip', 'siglip'],
  ['tiny-siglip2', 'siglip'],
  ['tiny-clip', 'clip'],
  ['tiny-clip-gelu', 'clip'],
]) {
  test(`${name}: ids equal Python's`, async (t) => equalsPython(t, await load(fixture('models', name), family), name));
}

testWith(real, REAL)("the real SigLIP's ids equal Python's", async (t) => {
  equalsPython(t, await loadTokenizer(real, INPUTS.siglip), 'siglip-base-patch16-224');
});

test('a long text is cut with the end token kept, and says so', (t) => {
  // "of" is one token in both vocabularies.
  for (const [tokenizer, length, room, endId] of [
    [clip, 77, 75, CLIP_END],
    [siglip, 64, 63, SIGLIP_END],
  ]) {
    const full = tokenizer.encode('of '.repeat(room));
    t.like(full, { cut: false, end: length - 1 });
    t.deepEqual([...full.ids.subarray(length - 1)], [endId]);
    for (const words of [room + 1, 5000]) t.deepEqual(tokenizer.encode('of '.repeat(words)), { ...full, cut: true });
  }
});

test('SigLIP text is padded to 64 with the end token, not with <pad>', (t) => {
  const { ids, end } = siglip.encode('of');
  t.is(end, 1);
  t.deepEqual([...ids.subarray(1)], Array(63).fill(SIGLIP_END));
});

test("CLIP pads with its config's token, and pools at the first end token", async (t) => {
  const folder = alteredModel('tiny-clip', 'tokenizer_config.json', '{"pad_token":{"content":"!"}}');
  const { ids, end } = (await load(folder, 'clip')).encode('of');
  t.is(end, 2);
  t.deepEqual([...ids.subarray(2)], [CLIP_END, ...Array(74).fill(0)]);
  t.is(clip.encode('the <|endoftext|> cat').end, 2);
});

test('words after a long stretch that yields no tokens are found', (t) => {
  t.deepEqual(siglip.encode(`${'. '.repeat(50_000)}a cat`), siglip.encode('a cat'));
  t.deepEqual(clip.encode(`${' '.repeat(100_000)}a cat`), clip.encode('a cat'));
});

test('a text of a megabyte is cut, with or without spaces', (t) => {
  for (const unit of ['a cat ', 'x', '猫', '</s>']) {
    const text = unit.repeat(2 ** 20 / unit.length);
    for (const tokenizer of [siglip, clip]) t.true(tokenizer.encode(text).cut, unit);
  }
});

test('SigLIP 2 keeps capitals if its config says so, and then has another digest', async (t) => {
  const config = JSON.parse(readFileSync(fixture('models', 'tiny-siglip2', 'tokenizer_config.json'), 'utf8'));
  const folder = alteredModel(
    'tiny-siglip2',
    'tokenizer_config.json',
    JSON.stringify({ ...config, do_lower_case: false }),
  );
  const [lowering, cased] = [await load(fixture('models', 'tiny-siglip2'), 'siglip'), await load(folder, 'siglip')];
  t.deepEqual(lowering.encode('A Cat'), cased.encode('a cat'));
  t.notDeepEqual(cased.encode('A Cat'), cased.encode('a cat'));
  t.not(cased.digest(), lowering.digest());
});

test('a damaged tokenizer is an input error', async (t) => {
  for (const content of ['{"model":', '{}', 'null']) {
    const folder = alteredModel('tiny-clip', 'tokenizer.json', content);
    for (const family of ['clip', 'siglip']) {
      const tokenizer = await load(folder, family);
      t.throws(() => tokenizer.encode(''), { name: 'InputError', message: /^.*: cannot read its tokenizer .*$/ });
    }
  }
});
