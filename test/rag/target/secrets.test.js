import { readFileSync } from 'node:fs';
import { inspect } from 'node:util';
import test from 'ava';
import { checkTarget } from '../../../dist/rag/target/open.js';
import { respond } from '../../helpers/endpoint-server.js';
import { AT_ONCE, connect, open, request, serveTarget, withToken, writeModule } from './setup.js';

const SECRET = /s3cret/;

/** Asks a server that repeats all it was sent, in every kind of reply. */
async function echoes(t, address) {
  const replies = [
    (said) => ({ ids: [said], answer: said, texts: [said] }),
    (said) => respond(422, said),
    (said) => ({ wrong: said }),
    (said) => respond(401, { error: said }),
    (said) => respond(500, said, AT_ONCE),
  ];
  const { url, requests } = await serveTarget(t, ({ url, headers: { authorization }, body }) => {
    const login = authorization.startsWith('Basic') ? atob(authorization.slice(6)) : '';
    return replies[body.k - 1](`${url} ${decodeURIComponent(url)} ${authorization} ${login}`);
  });
  const { target, notices, file } = await open(t, address(url));
  const outcomes = await Promise.allSettled(replies.map((_, index) => target.ask(request({ k: index + 1 }))));
  const shown = inspect([target, notices, outcomes, readFileSync(file, 'utf8')], { depth: null });
  t.notRegex(shown, SECRET);
  t.false(shown.includes(requests[0].headers.authorization));
  t.regex(shown, /does not accept.*\[hidden\]/);
  t.is(notices.filter((notice) => notice.includes('a reply repeats')).length, 1);
  t.deepEqual([target.name, target.identity], [url, url]);
  return requests[0];
}

test.serial('the token and the query string are sent, and never shown or stored', async (t) => {
  withToken(t, 'token-s3cret');
  const query = '?key=s3cret%2f+one&key=s3cret-two&s3cret-alone';
  t.like(await echoes(t, (url) => url + query), {
    url: `/search${query}`,
    headers: { authorization: 'Bearer token-s3cret' },
  });
});

test.serial('a login in the URL comes before the token, and is never shown or stored', async (t) => {
  withToken(t, 'token-s3cret');
  const { headers } = await echoes(t, (url) => url.replace('//', '//me:s3cret%40word@'));
  t.is(headers.authorization, `Basic ${btoa('me:s3cret@word')}`);
});

test.serial("a generator's key is not sent to a target", async (t) => {
  process.env.RAGPROOF_API_KEY = 'key-s3cret';
  t.teardown(() => delete process.env.RAGPROOF_API_KEY);
  const { target, requests } = await connect(t, () => ({ ids: [] }));
  await target.ask(request());
  t.notRegex(JSON.stringify(requests), SECRET);
});

test.serial("a module's error does not show the token", async (t) => {
  withToken(t, 'token-s3cret');
  const path = writeModule('export default () => { throw new Error("bad " + process.env.RAGPROOF_TARGET_TOKEN); };');
  const error = await t.throwsAsync((await open(t, path)).target.ask(request()), { message: /bad \[hidden\]/ });
  t.notRegex(inspect(error), SECRET);
});

test('a faulty address is not quoted', (t) => {
  for (const target of ['me:s3cret@127.0.0.1/a', 'http://me:s3cret/x@127.0.0.1/', '127.0.0.1/a?key=s3cret&as=a.js']) {
    t.notRegex(t.throws(() => checkTarget({ target })).message, SECRET);
  }
});
