import test from 'ava';
import { respond } from '../../helpers/endpoint-server.js';
import { connect, prompt } from './setup.js';

const saying = (content, rest) => ({ message: { role: 'assistant', content }, ...rest });
const replyTo = async (t, reply, asked = prompt()) => (await connect(t, () => reply)).model.ask(asked);

test('an empty reply is undetermined', async (t) => {
  for (const empty of ['', ' \n', saying(null), saying([]), '<think>Hm.</think>']) {
    t.deepEqual(await replyTo(t, empty), { text: null, undetermined: 'the reply was empty' });
  }
});

test('refusals and moderation are undetermined', async (t) => {
  const cases = [
    [{ finish_reason: 'stop' }, /refused/],
    [respond(200, { choices: [] }), /refused/],
    [{ message: { content: null, refusal: 'No.' } }, /refused/],
    [saying([{ type: 'refusal', refusal: 'No.' }]), /refused/],
    ["I'm sorry, but I can’t assist with that.", /refused/],
    [{ finish_reason: 'content_filter: PROHIBITED_CONTENT' }, /moderation/],
    [saying('Half an ans', { finish_reason: 'content_filter' }), /moderation/],
    [respond(400, { error: { code: 'data_inspection_failed', message: 'Input data is not allowed.' } }), /moderation/],
  ];
  for (const [reply, reason] of cases) {
    const { text, undetermined } = await replyTo(t, reply);
    t.is(text, null);
    t.regex(undetermined, reason);
  }
  t.deepEqual(await replyTo(t, 'I cannot tell.'), { text: 'I cannot tell.' });
});

test('a body that is no completion is undetermined, with one notice', async (t) => {
  const bodies = ['', '<html>Sign in</html>', '{"choices": [{"mess', 'null', {}, { choices: [{ message: 3 }] }];
  const { model, notices } = await connect(t, ({ text }) => respond(200, bodies[text]));
  for (const index of bodies.keys()) {
    t.deepEqual(await model.ask(prompt(`${index}`)), { text: null, undetermined: 'the reply could not be read' });
  }
  t.is(notices.length, 1);
});

test('the answer is taken from parts, and from after any reasoning', async (t) => {
  const part = (text) => ({ type: 'text', text });
  const replies = [
    saying([part('A '), part('cat')]),
    saying([{ type: 'thinking', thinking: [part('A dog?')] }, { type: 'reasoning', text: 'No.' }, part('A cat')]),
    { message: { content: 'A cat', reasoning_content: 'A dog?', refusal: null }, logprobs: null, finish_reason: null },
    '<think>\nA dog?\n</think>\n\nA cat',
    'A dog?</think>A cat',
    '<thought>A dog?</thought>A cat',
    saying('A cat', { finish_reason: 'length' }),
  ];
  for (const reply of replies) t.deepEqual(await replyTo(t, reply), { text: 'A cat' });
});

const yesOrNo = { ...prompt('Is it a cat?'), yesOrNo: true };

/** A reply from each position's chances, whose first token is the chosen one. */
function withChances(...positions) {
  const content = positions.map((chances) => {
    const top = Object.entries(chances).map(([token, chance]) => ({ token, logprob: Math.log(chance) }));
    return { ...top[0], top_logprobs: top };
  });
  return saying(content.map(({ token }) => token).join(''), { logprobs: { content } });
}

test('the chance of yes sums the spellings at the first word', async (t) => {
  const word = { Yes: 0.5, ' yes': 0.1, '▁No': 0.15, Ġno: 0.05, Not: 0.2 };
  const thinking = [{ '<think>': 1 }, { No: 1 }, { '</think>': 1 }];
  for (const before of [[], [{ ' ': 1 }, { '**': 1 }], thinking]) {
    const { yes } = await replyTo(t, withChances(...before, word, { ' no': 1 }), yesOrNo);
    t.true(Math.abs(yes - 0.75) < 1e-12);
  }
  t.deepEqual(await replyTo(t, withChances({ Maybe: 0.99, No: 0.001 }), yesOrNo), { text: 'Maybe' });
  t.deepEqual(await replyTo(t, withChances(word)), { text: 'Yes' });
});

test('a server that ignores logprobs still answers', async (t) => {
  const { server, model } = await connect(t, () => ' Yes.');
  t.deepEqual(await model.ask(yesOrNo), { text: 'Yes.' });
  t.like(server.requests[0].body, { logprobs: true, top_logprobs: 20 });
});

test('a server that turns down logprobs is asked for fewer, then none, and that is remembered', async (t) => {
  const refusal = respond(400, [{ error: { message: 'Invalid JSON payload received. Unknown name "logprobs".' } }]);
  for (const [most, asked, reply] of [
    [5, [20, 5, 5], { text: 'No', yes: 0 }],
    [0, [20, 5, undefined, undefined], { text: 'No' }],
  ]) {
    const { server, model } = await connect(t, ({ body }) => {
      if (body.top_logprobs > most) return refusal;
      return body.logprobs ? withChances({ No: 1 }) : 'No';
    });
    t.deepEqual([await model.ask(yesOrNo), await model.ask(yesOrNo)], [reply, reply]);
    t.deepEqual(
      server.requests.map(({ body }) => body.top_logprobs),
      asked,
    );
  }
});
