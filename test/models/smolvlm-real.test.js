import { openModelSource } from '../../dist/models/hub/source.js';
import { DEFAULT_GENERATOR } from '../../dist/models/vlm/local.js';
import { testWith } from '../helpers/needs.js';
import { compareInputs, compareReplies, loaded, referenceOf } from './smolvlm-reference.js';

// The real model is used if it is cached, and never downloaded from here.
process.env.HF_HUB_OFFLINE = '1';
const cached = await openModelSource(DEFAULT_GENERATOR)
  .then((source) => source.path('model.safetensors'))
  .catch(() => undefined);
const testReal = testWith(cached, DEFAULT_GENERATOR);
const { cases } = referenceOf('smolvlm-256m');

testReal("SmolVLM's token ids and pixels equal the processor's", (t) => compareInputs(t, DEFAULT_GENERATOR, cases));

testReal("SmolVLM's replies equal those of transformers", async (t) => {
  await compareReplies(t, await loaded(t, DEFAULT_GENERATOR), cases);
});
