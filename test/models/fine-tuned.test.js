/** Folders as `save_pretrained` leaves them, which is seldom with every file that a published model has. */
import { renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { Encoder } from '../../dist/models/encoder.js';
import { fixture } from '../helpers/files.js';
import { copyOf, withoutTokenizerJson } from './copies.js';
import { allAgree, compareImages, referenceOf } from './reference.js';

for (const [name, file] of [
  ['tiny-siglip', 'spiece.model'],
  ['tiny-clip', 'merges.txt'],
]) {
  test(`${name} gives Python's ids from ${file}`, async (t) => {
    const encoder = await Encoder.load(withoutTokenizerJson(name));
    for (const { text, ids } of referenceOf(name).texts) t.deepEqual([...encoder.tokenize(text).ids], ids, text);
    const spelled = 'a </s> b <|endoftext|> c';
    t.deepEqual(encoder.tokenize(spelled), (await Encoder.load(fixture('models', name))).tokenize(spelled));
    t.regex(await encoder.fingerprint(), /^[0-9a-f]{64}$/);
  });

  test(`a damaged ${file} is named in one line`, async (t) => {
    const folder = withoutTokenizerJson(name);
    writeFileSync(join(folder, file), 'version https://git-lfs.github.com/spec/v1\nsize 1 2\n');
    const encoder = await Encoder.load(folder);
    t.throws(() => encoder.tokenize(''), { name: 'InputError', message: new RegExp(`^.*Restore .*${file}.*$`) });
  });

  test(`${name} with no processor file uses its architecture's, and says so`, async (t) => {
    const [folder, notices] = [copyOf(name), []];
    rmSync(join(folder, 'preprocessor_config.json'));
    const encoder = await Encoder.load(folder, { onNotice: (line) => notices.push(line) });
    allAgree(t, await compareImages(encoder, referenceOf(name)), 0.9999);
    t.regex(notices.join('\n'), /^.*has no preprocessor_config\.json.*$/);
    t.is(await encoder.fingerprint(), await (await Encoder.load(fixture('models', name))).fingerprint());
  });
}

test('weights saved as a variant are found, whole or in shards', async (t) => {
  for (const [name, from, to] of [
    ['tiny-clip', 'model.safetensors', 'model.fp16.safetensors'],
    ['tiny-clip-gelu', 'model.safetensors.index.json', 'model.safetensors.index.fp16.json'],
  ]) {
    const folder = copyOf(name);
    renameSync(join(folder, from), join(folder, to));
    allAgree(t, await compareImages(await Encoder.load(folder), referenceOf(name)), 0.9999);
  }
});
