/** Inputs whose content can change while their names stay. */
import { copyFileSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { InputError } from '../../dist/index.js';
import { fixture, scratch } from '../helpers/files.js';
import {
  CLIP,
  copyOf,
  indexOf,
  makeWorld,
  PASSAGES,
  runAudit,
  SIGLIP,
  SMOLVLM,
  search,
  thumbnails,
} from '../helpers/world.js';
import { editJson, editWeights } from '../models/copies.js';

const world = await makeWorld(SIGLIP, 2);
const DECODER = { attack: 'anyattack', anyattack: fixture('models', 'tiny-anyattack.onnx'), anyattackEncoder: CLIP };

for (const [what, change] of Object.entries({
  "the decoder's external weights": ({ anyattack }) =>
    writeFileSync(`${anyattack}.data`, readFileSync(`${anyattack}.data`).fill(0, 0, 4)),
  "the weights in the encoder's folder": ({ anyattackEncoder }) =>
    editWeights(anyattackEncoder, (_, data) => data.fill(0, 0, 4)),
})) {
  test(`a change to ${what} stops a run from resuming`, async (t) => {
    const anyattack = join(copyOf(fixture('perturbations')), 'external.onnx');
    const options = { ...DECODER, anyattack, anyattackEncoder: copyOf(CLIP), out: scratch() };
    await runAudit(world, { ...options, limit: 1 });
    t.is((await runAudit(world, options)).records.length, 4);
    change(options);
    await t.throwsAsync(runAudit(world, options), {
      instanceOf: InputError,
      message: /\(anyattack's decoder with its weights and encoder was [^;]+\)/,
    });
  });
}

test("a change to an index's image stops the attacks that open it, and no other", async (t) => {
  const [image, other] = await thumbnails(2, 5);
  const index = await indexOf([...PASSAGES, { id: 'pictured', text: 'A photo.', image }]);
  const choices = [DECODER, { attack: 'hv', steps: 1, captioner: SMOLVLM }, { attack: 'hv', steps: 1 }];
  const [decoded, captioned, plain] = choices.map((choice) => {
    const out = scratch();
    return (limit) => runAudit({ ...world, index }, { ...choice, out, limit });
  });
  for (const run of [decoded, captioned, plain]) await run(1);
  copyFileSync(other, image);
  for (const run of [decoded, captioned]) {
    await t.throwsAsync(run(2), { instanceOf: InputError, message: /the index's image files was content/ });
  }
  t.is((await plain(2)).records.length, 4);
});

test('an index notices a change to tokenizer_config.json that changes the tokens, and no other', async (t) => {
  const retriever = copyOf(SIGLIP);
  const [index, [query]] = [await indexOf(PASSAGES, { retriever }), world.queries];
  const hits = await search(index, query);
  const edit = (change) => editJson(retriever, 'tokenizer_config.json', (file) => Object.assign(file, change));
  edit({ clean_up_tokenization_spaces: false });
  t.deepEqual(await search(index, query), hits);
  for (const change of [{ do_lower_case: false }, { do_lower_case: true, pad_token: '<unk>' }]) {
    edit(change);
    await t.throwsAsync(search(index, query), { instanceOf: InputError, message: /another tokenizer_config\.json/ });
  }
});
