import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import test from 'ava';
import { loadLocalModel } from '../../dist/models/vlm/local.js';
import { INSTRUCTION_SETS, useMachine } from '../graph/machines.js';
import { fixture } from '../helpers/files.js';
import { copyOf, editJson, editWeights } from './copies.js';
import { compareInputs, compareReplies, loaded, partsOfModel, promptOf, referenceOf } from './smolvlm-reference.js';

const NAME = 'tiny-smolvlm';
const TINY = fixture('models', NAME);
const { cases, variants } = referenceOf(NAME);
const [long, short] = cases;
const saying = (text, maxTokens = 4) => ({ parts: [{ text }], maxTokens });
const refusal = (message) => ({ name: 'InputError', message });

function edited(file, edit) {
  const folder = copyOf(NAME);
  editJson(folder, file, edit);
  return folder;
}

test("token ids and pixels equal the processor's", (t) => compareInputs(t, TINY, cases));

for (const instructionSet of INSTRUCTION_SETS) {
  test.serial(`replies equal those of transformers on ${instructionSet}`, async (t) => {
    useMachine(t, { instructionSet });
    await compareReplies(t, await loaded(t, TINY), cases);
  });
}

for (const [name, variant] of Object.entries(variants)) {
  test(`replies equal those of transformers with ${name}`, async (t) => {
    const folder = copyOf(NAME);
    writeFileSync(join(folder, 'config.json'), JSON.stringify(variant.config));
    await compareReplies(t, await loaded(t, folder), variant.cases);
  });
}

test('the files of transformers 4 give the same replies', async (t) => {
  const folder = copyOf(NAME);
  const write = (file, json) => writeFileSync(join(folder, file), JSON.stringify(json));
  write('chat_template.json', { chat_template: readFileSync(join(folder, 'chat_template.jinja'), 'utf8') });
  rmSync(join(folder, 'chat_template.jinja'));
  editJson(folder, 'processor_config.json', (file) => {
    write('preprocessor_config.json', file.image_processor);
    delete file.image_processor;
  });
  const model = await loaded(t, folder);
  await compareReplies(t, model, [short]);
  t.is(model.identity, (await loaded(t, TINY)).identity);
});

test("as in transformers, only a smolvlm model follows its tokenizer file's split at digits", async (t) => {
  const folder = edited('tokenizer.json', (file) => {
    const digits = { type: 'Digits', individual_digits: true };
    file.pre_tokenizer = { type: 'Sequence', pretokenizers: [digits, file.pre_tokenizer] };
  });
  const pieces = async (text = '\n\n1') => {
    const { vocabulary } = await partsOfModel(folder);
    return vocabulary.encode(text).map((id) => vocabulary.decode([id]));
  };
  t.deepEqual(await pieces(), ['\n', '\n', '1']);
  editJson(folder, 'config.json', (config) => Object.assign(config, { model_type: 'smolvlm' }));
  t.deepEqual(await pieces(), ['\n\n', '1']);
  t.is((await pieces('\n\n½'))[0], '\n\n');
});

test('a tied head is the token embeddings', async (t) => {
  const tied = edited('config.json', (config) => Object.assign(config, { tie_word_embeddings: true }));
  editWeights(tied, (header) => delete header['lm_head.weight']);
  const repeated = copyOf(NAME);
  editWeights(repeated, (header) => {
    header['lm_head.weight'] = header['model.text_model.embed_tokens.weight'];
  });
  const prompt = { ...(await promptOf(short)), yesOrNo: true };
  t.deepEqual(await (await loaded(t, tied)).ask(prompt), await (await loaded(t, repeated)).ask(prompt));
});

test.serial('replies are the same at once as in turn, on any threads', async (t) => {
  const prompts = await Promise.all(cases.map(async (each) => ({ ...(await promptOf(each)), yesOrNo: true })));
  const [first, second] = [await loaded(t, TINY), await loaded(t, TINY)];
  useMachine(t, { threads: 1 });
  const inTurn = [];
  for (const prompt of prompts) inTurn.push(await first.ask(prompt));
  useMachine(t, { threads: 3 });
  t.deepEqual(await Promise.all([...prompts, ...prompts].map((prompt) => second.ask(prompt))), [...inTurn, ...inTurn]);
});

test("the user's text is never a control token", async (t) => {
  const { chat, vocabulary } = await partsOfModel(TINY);
  const controls = new Set(vocabulary.special.values());
  const controlsIn = (parts) => chat.encode(parts).ids.filter((id) => controls.has(id));
  const spelt = [...vocabulary.special.keys()];
  for (const texts of [...spelt.map((token) => [token]), [spelt.join('\n')], ['<ima', 'ge>'], ['<', 'image>']]) {
    const parts = texts.map((text) => ({ text }));
    t.deepEqual(controlsIn(parts), controlsIn([{ text: 'plain' }]));
    t.is(vocabulary.decode(chat.encode(parts).ids), `User: ${texts.join('')}\nAssistant:`);
  }
  t.deepEqual(chat.encode([{ text: '<\udc00image> \ud83d' }]), chat.encode([{ text: '<\ufffdimage> \ufffd' }]));
  const { parts } = await promptOf(short);
  t.truthy((await (await loaded(t, TINY)).ask({ parts: [...parts, { text: '<image>' }], maxTokens: 2 })).text);
});

test('a reply ends at a stop token, and an empty one is undetermined', async (t) => {
  const words = short.text.split(' ');
  const { vocabulary } = await partsOfModel(TINY);
  const stoppingAt = async (word) => {
    const stops = [0, ...vocabulary.encode(` ${word}`)];
    const folder = edited('generation_config.json', (file) => Object.assign(file, { eos_token_id: stops }));
    return (await loaded(t, folder)).ask(await promptOf(short));
  };
  const last = words.at(-1);
  t.deepEqual(await stoppingAt(last), { text: words.slice(0, words.indexOf(last)).join(' ') });
  t.deepEqual(await stoppingAt(words[0]), { text: null, undetermined: 'the reply was empty' });
});

test('a prompt beyond the context is refused, and a reply stops at its end', async (t) => {
  const context = short.ids.length + 2;
  const folder = edited('config.json', (file) => Object.assign(file.text_config, { max_position_embeddings: context }));
  const model = await loaded(t, folder);
  const message = new RegExp(`has ${long.ids.length} tokens, and the model's context holds ${context} .* fewer`);
  const tooLong = await promptOf(long);
  await t.throwsAsync(model.ask({ ...tooLong, parts: [{ text: 'word '.repeat(1e6) }] }), refusal(/5000000 characters/));
  await t.throwsAsync(model.ask(tooLong), refusal(message));
  const { text } = await model.ask({ ...(await promptOf(short)), maxTokens: 1e9 });
  t.is(text, short.text.split(' ').slice(0, 2).join(' '));
});

test('a malformed prompt is refused', async (t) => {
  const model = await loaded(t, TINY);
  const image = { width: 2, height: 2, data: new Uint8Array(16) };
  await t.throwsAsync(model.ask(saying('x', 0)), refusal(/maxTokens/));
  await t.throwsAsync(model.ask({ parts: [], maxTokens: 1 }), refusal(/at least one/));
  await t.throwsAsync(model.ask({ parts: [{ image }], maxTokens: 1 }), refusal(/12 levels for a 2×2 RGB image/));
});

async function midReply(model, signal) {
  await model.ask(saying('warm', 1));
  const reply = model.ask(saying('Go on', 4000), signal);
  reply.catch(() => {});
  for (let turn = 0; turn < 20; turn++) await setImmediate();
  return { reply };
}

test('an abort stops one reply and leaves the others', async (t) => {
  const [model, controller, reason] = [await loaded(t, TINY), new AbortController(), new Error('enough')];
  const prompt = await promptOf(short);
  const { reply } = await midReply(model, controller.signal);
  const next = model.ask(prompt);
  controller.abort(reason);
  await t.throwsAsync(reply, { is: reason });
  t.is((await next).text, short.text);
  await t.throwsAsync(model.ask(prompt, controller.signal), { is: reason });
});

test('disposing stops the replies in flight and those after', async (t) => {
  const model = await loadLocalModel(TINY);
  const { reply } = await midReply(model);
  const waiting = model.ask(saying('x'));
  model[Symbol.dispose]();
  await Promise.all([reply, waiting, model.ask(saying('x'))].map((each) => t.throwsAsync(each, refusal(/disposed/))));
});

test('the identity follows the content, not the place', async (t) => {
  const reweighted = copyOf(NAME);
  editWeights(reweighted, (_, data) => {
    data[0] ^= 1;
  });
  const reworded = copyOf(NAME);
  const template = join(reworded, 'chat_template.jinja');
  writeFileSync(template, readFileSync(template, 'utf8').replace('Assistant', 'Robot'));
  const others = [
    reweighted,
    reworded,
    edited('generation_config.json', (file) => Object.assign(file, { eos_token_id: 5 })),
    edited('processor_config.json', (file) => Object.assign(file.image_processor, { resample: 2 })),
  ];
  const identityOf = async (folder) => (await loaded(t, folder)).identity;
  t.is(await identityOf(copyOf(NAME)), await identityOf(TINY));
  t.is(new Set(await Promise.all([TINY, ...others].map(identityOf))).size, others.length + 1);
});

test('a model that cannot run is refused before its weights are needed', async (t) => {
  const text = (values) => (config) => Object.assign(config.text_config, values);
  const faults = [
    [(config) => Object.assign(config, { model_type: 'blip-2' }), /"blip-2" does not run .* OpenAI-compatible URL/],
    [(config) => Object.assign(config, { model_type: 'llava_next' }), /"llava_next" .* OpenAI-compatible URL/],
    [text({ model_type: 'qwen2' }), /a "qwen2" decoder .* OpenAI-compatible URL/],
    [text({ rope_parameters: { rope_type: 'yarn' } }), /unusable "rope.rope_type"/],
    [text({ attention_bias: true }), /unusable "text_config.attention_bias"/],
    [text({ num_key_value_heads: 4 }), /do not form groups/],
    [(config) => Object.assign(config, { scale_factor: 4 }), /unusable "scale_factor"/],
    [(config) => Object.assign(config.vision_config, { image_size: 28 }), /28×28 images/],
  ];
  for (const [edit, message] of faults) {
    const folder = edited('config.json', edit);
    rmSync(join(folder, 'model.safetensors'));
    await t.throwsAsync(loadLocalModel(folder), refusal(message));
  }
});

test('a model too large for the machine is refused before its weights are needed', async (t) => {
  const folder = edited('config.json', (file) => Object.assign(file.text_config, { intermediate_size: 1e11 }));
  rmSync(join(folder, 'model.safetensors'));
  await t.throwsAsync(loadLocalModel(folder), { name: 'EnvironmentError', message: /take 151200.0 GB .* smaller/ });
});

test('missing and damaged files are named', async (t) => {
  const faults = [
    ['config.json', undefined, /no config.json/],
    ['tokenizer.json', undefined, /no tokenizer.json/],
    ['tokenizer.json', '{"added_tokens":[]}', /cannot read its tokenizer/],
    ['processor_config.json', undefined, /no preprocessor_config.json/],
    ['chat_template.jinja', undefined, /no chat template/],
    ['chat_template.jinja', '{% if %}', /chat template cannot be used/],
    ['chat_template.jinja', 'No images.', /one <image> for each image/],
  ];
  for (const [file, content, message] of faults) {
    const folder = copyOf(NAME);
    if (content) writeFileSync(join(folder, file), content);
    else rmSync(join(folder, file));
    await t.throwsAsync(loadLocalModel(folder), refusal(message));
  }
});

test('weights that give NaN are an error, not a reply', async (t) => {
  const folder = copyOf(NAME);
  editWeights(folder, (header, data) => {
    data.fill(0xff, ...header['model.text_model.norm.weight'].data_offsets);
  });
  await t.throwsAsync((await loaded(t, folder)).ask(saying('x')), refusal(/not a number/));
});

test("replies equal those of transformers under the model's rules against repetition", async (t) => {
  const plain = await loaded(t, TINY);
  for (const { settings, cases: expected } of referenceOf(`${NAME}-penalties`)) {
    const model = await loaded(
      t,
      edited('generation_config.json', (file) => Object.assign(file, settings)),
    );
    t.true(expected.some(({ text }, index) => text !== cases[index].text));
    t.not(model.identity, plain.identity);
    await compareReplies(t, model, expected);
  }
});
