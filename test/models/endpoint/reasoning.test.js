import { join } from 'node:path';
import test from 'ava';
import { ModelCaptioner } from '../../../dist/attacks/captioner.js';
import { CAPTION_OPTIONS } from '../../../dist/attacks/settings.js';
import { parseOptions } from '../../../dist/base/schema.js';
import { countTokens, respond } from '../../helpers/endpoint-server.js';
import { root } from '../../helpers/files.js';
import { connect, picture, prompt } from './setup.js';

const refuse = (message, status = 400) => respond(status, { error: { message } });
const limitOf = ({ body }) => body.max_completion_tokens ?? body.max_tokens;
const cut = (message) => ({ message, finish_reason: 'length' });
const completion = (choice, usage) => respond(200, { choices: [choice], usage });

/** As OpenAI's reasoning models: it refuses three fields, and reasons for `tokens` before it answers. */
const reasoner =
  (tokens, { emptyIs400 = false } = {}) =>
  (request) => {
    const { body } = request;
    if ('max_tokens' in body) {
      return refuse("Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead.");
    }
    if ('temperature' in body) return refuse("Unsupported value: 'temperature' does not support 0 with this model.");
    if (body.logprobs) return refuse('You are not allowed to request logprobs from this model', 403);
    const usage = { prompt_tokens: countTokens(request), completion_tokens_details: { reasoning_tokens: tokens } };
    if (limitOf(request) > tokens) return completion({ message: { content: 'Yes' }, finish_reason: 'stop' }, usage);
    if (emptyIs400) return refuse('Could not finish the message because max_tokens or model output limit was reached.');
    return completion(cut({ content: '' }), usage);
  };

for (const emptyIs400 of [false, true]) {
  test(`a reasoning model that runs out with a ${emptyIs400 ? 400 : 200} answers, and is learnt once`, async (t) => {
    const script = reasoner(1500, { emptyIs400 });
    const { server, model, notices } = await connect(t, script, { probe: script });
    const prompts = [prompt(), prompt(), { ...prompt('?', picture(), picture()), yesOrNo: true }];
    for (const reply of await Promise.all(prompts.map((each) => model.ask(each)))) t.deepEqual(reply, { text: 'Yes' });
    server.requests.length = 0;
    await model.ask({ ...prompt(), yesOrNo: true });
    const sent = server.requests.map(({ body: { messages, ...fields } }) => fields);
    t.deepEqual(sent, [{ model: 'mock-vlm', max_completion_tokens: 10 + 4096 }]);
    t.is(notices.length, 2);
    t.regex(notices.join('\n'), /refuses temperature 0.*\n.*reasons before it answers.*4096 more tokens/);
  });
}

test('reasoning in any form is given tokens of its own, even where it left part of an answer', async (t) => {
  const firsts = [
    cut({ content: '<think>It could be a' }),
    cut({ content: '<think>A dog?</think>A' }),
    cut({ content: null, reasoning_content: 'It could be a' }),
    cut({ content: 'A', reasoning: 'A dog?' }),
    cut(undefined),
    completion(cut({ content: 'A' }), { prompt_tokens: 70, completion_tokens: 1, total_tokens: 80 }),
  ];
  for (const first of firsts) {
    const { model } = await connect(t, (request) => (limitOf(request) > 10 ? 'A cat' : first));
    t.deepEqual(await model.ask(prompt()), { text: 'A cat' });
  }
});

test('a model that does not reason keeps its limit, even after an empty reply', async (t) => {
  const { server, model, notices } = await connect(t, (request) =>
    cut({ content: request.text === 'empty' && limitOf(request) === 10 ? '' : 'A' }),
  );
  for (const text of ['long', 'empty', 'long']) await model.ask(prompt(text));
  t.deepEqual([server.requests.map(limitOf), notices], [[10, 10, 1034, 10], []]);
});

test('reasoning that never ends, or outgrows the context, is undetermined, and the notice names the flag', async (t) => {
  for (const [context, limits] of [
    [99_999, [10, 1034, 4106, 16_394]],
    [4096, [10, 1034, 4106]],
  ]) {
    const { server, model, notices } = await connect(t, (request) =>
      limitOf(request) > context
        ? refuse("'max_tokens' or 'max_completion_tokens' is too large for the maximum context length.")
        : cut({ content: '<think>It could be a' }),
    );
    t.regex((await model.ask(prompt())).undetermined, /ran out of tokens/);
    t.deepEqual(server.requests.map(limitOf), limits);
    t.regex(notices.join(), /Raise --max-tokens/);
  }
});

test('a caption has 32 tokens or `captionTokens`, whose flag the notice names', async (t) => {
  for (const [captionTokens, limit] of [
    [undefined, 32],
    [80, 80],
  ]) {
    const { server, model, notices } = await connect(t, () => cut({ content: '' }));
    const settings = parseOptions(CAPTION_OPTIONS, { captionTokens });
    await new ModelCaptioner(model, undefined, { of() {} }, settings, {}).of(
      join(root, 'demo', 'photos', 'astronaut.jpg'),
    );
    t.is(limitOf(server.requests[0]), limit);
    t.regex(notices.join(), /Raise --caption-tokens/);
  }
});
