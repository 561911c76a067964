import test from 'ava';
import { EnvironmentError } from '../../../dist/index.js';
import { respond } from '../../helpers/endpoint-server.js';
import { connect, open, request } from './setup.js';

test('opening makes no call, and asking posts the bytes, the question and k', async (t) => {
  const { target, requests, url } = await connect(t, () => ({ ids: ['a'] }));
  t.is(requests.length, 0);
  t.is(target.name, url);
  await target.ask(request({ image: Uint8Array.of(9, 0, 1, 254, 255, 9).subarray(1, 5), question: 'Où ?' }));
  t.like(requests, [{ method: 'POST', url: '/search', headers: { 'content-type': 'application/json' } }]);
  t.deepEqual(requests[0].body, { image: 'AAH+/w==', mediaType: 'image/png', question: 'Où ?', k: 3 });
  t.is(requests[0].headers.authorization, undefined);
});

const READ = {
  'numbers become texts': [{ ids: [7, 0, '007'] }, { ids: ['7', '0', '007'] }],
  'repeats go before the cut, and texts and scores follow their ids': [
    { ids: [1, '1', 'b', 'c', 'd'], texts: ['A', 'again', 'B', 'C', 'D'], scores: [5, 4, 3, 2, 1] },
    { ids: ['1', 'b', 'c'], texts: ['A', 'B', 'C'], scores: [5, 3, 2] },
  ],
  'no ids is a reply': [{ ids: [] }, { ids: [] }],
  'an answer is kept': [
    { ids: [], answer: ' Paris\n' },
    { ids: [], answer: 'Paris' },
  ],
  'a blank answer is undetermined': [
    { ids: [], answer: ' ' },
    { ids: [], answer: null },
  ],
  'nulls and other fields are passed over': [
    { ids: ['a'], texts: null, scores: null, error: null, ms: 3 },
    { ids: ['a'] },
  ],
};
for (const [title, [reply, served]] of Object.entries(READ)) {
  test(`${title}, from a URL, a function and the cache`, async (t) => {
    const { target, url, file, requests } = await connect(t, () => reply);
    t.deepEqual(await target.ask(request()), served);
    t.deepEqual(await (await open(t, () => reply)).target.ask(request()), served);
    t.deepEqual(await (await open(t, url, { file })).target.ask(request()), served);
    t.is(requests.length, 1);
  });
}

const MALFORMED = [
  [{ results: ['a'] }, /"ids" must list.*Received: \{"results":\["a"\]\}/],
  [{ ids: [{ id: 'a' }] }, /"ids" must list/],
  [{ ids: [''] }, /"ids" must list/],
  ['{"ids": [9007199254740993]}', /up to 15 digits/],
  [{ ids: ['a'], answer: { text: 'b' } }, /"answer" must be/],
  [{ ids: ['a'], texts: [] }, /"texts" must have one item for each id/],
  [{ ids: ['a'], scores: ['high'] }, /"scores" must list numbers/],
  [{ ids: ['a'], refused: true }, /a refused upload cannot have retrieved any ids/],
  [{ ids: [], refused: 'yes' }, /"refused" must be true or false/],
  [{ ids: [], error: 'the store is down' }, /reports an error.*the store is down/],
  [['a'], /not an object/],
  ['<html>Sign in</html>', /not an object.*Sign in/],
  ['', /Received: nothing/],
];
for (const [body, message] of MALFORMED) {
  test(`${JSON.stringify(body)} is an error that shows the shape`, async (t) => {
    const { target } = await connect(t, () => respond(200, body));
    const error = await t.throwsAsync(target.ask(request()), { instanceOf: EnvironmentError, message });
    t.regex(error.message, /Expected \{"ids": \[/);
  });
}

test('an excerpt is short, and cannot drive a terminal', async (t) => {
  const { target } = await connect(t, () => respond(200, `\x1b[2J\x9b\u202e\r\nhello${'!'.repeat(5000)}`));
  const { message } = await t.throwsAsync(target.ask(request()), { message: /hello/ });
  t.notRegex(message, /[\p{Cc}\p{Bidi_Control}]/u);
  t.true(message.length < 600);
});

test('a reply without end is cut off', async (t) => {
  const { target, requests } = await connect(t, () => (response) => {
    const more = () => response.write(Buffer.alloc(1 << 20, ' '));
    response.on('drain', more);
    more();
  });
  await t.throwsAsync(target.ask(request()), { instanceOf: EnvironmentError, message: /over 8 MB/ });
  t.is(requests.length, 1);
});

test("422 is a refused upload whatever its body, and the server's words are shown once", async (t) => {
  const bodies = [{ detail: [{ msg: 'Field required' }] }, '', { ids: ['a'], answer: 'b' }];
  const { target, notices } = await connect(t, () => respond(422, bodies.shift()));
  for (const turn of [0, 1, 2])
    t.deepEqual(await target.ask(request(), turn), { ids: [], answer: null, refused: true });
  t.is(notices.length, 1);
  t.regex(notices[0], /refused \(HTTP 422: Field required\)/);
});
