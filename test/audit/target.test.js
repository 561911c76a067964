import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import test from 'ava';
import { ragproof } from '../helpers/cli.js';
import { respond } from '../helpers/endpoint-server.js';
import { root, scratch } from '../helpers/files.js';
import { CLIP, makeWorld, readLines, writeLines } from '../helpers/world.js';
import { EXAMPLES, serveTarget, startExample, writeModule } from '../rag/target/setup.js';

const TOKEN = 'token-s3cret';
const world = await makeWorld(undefined, 3);
const queries = writeLines(world.queries);

function auditOf(target, out, env) {
  const what = ['--queries', queries, '--index', world.index, '--target', target, '--out', out];
  const how = ['--surrogate', CLIP, '--attack', 'direct', '--steps', '2', '--rate', '1000', '--json'];
  return ragproof(['audit', ...what, ...how], env);
}

const announced = ({ stderr }) => Number(/at most (\d+) calls/.exec(stderr)?.[1]);

/** Passes calls on to `url`, and keeps each with its reply. `fault` may give a reply of its own. */
async function watch(t, url, fault = () => undefined) {
  const replies = new Map();
  const relay = await serveTarget(t, async ({ body, headers: { authorization = '' } }) => {
    const own = fault(replies.size);
    if (own) return own;
    const response = await fetch(url, { method: 'POST', body: JSON.stringify(body), headers: { authorization } });
    const reply = await response.json();
    replies.set(body.image, reply);
    return respond(response.status, reply);
  });
  return { ...relay, replies };
}

test.serial(
  'the example service is audited on its own replies, within the calls announced, and probed on resuming',
  async (t) => {
    const { url, requests, replies } = await watch(t, await startExample(t, world.index, { SERVICE_TOKEN: TOKEN }));
    const out = scratch();
    const run = () => auditOf(`${url}?key=query-s3cret`, out, { RAGPROOF_TARGET_TOKEN: TOKEN });
    const first = await run();
    t.is(first.code, 0, first.stderr);
    const made = requests.length;
    t.true(made >= 2 * world.queries.length && made <= announced(first), `${made} of ${announced(first)}`);

    const attacked = readLines(join(out, 'records.jsonl')).filter(({ attack }) => attack === 'direct');
    t.is(attacked.length, world.queries.length);
    for (const { image, retrieved } of attacked) {
      t.deepEqual(retrieved, replies.get(readFileSync(join(out, image), 'base64')).ids);
    }

    const second = await run();
    t.is(requests.length, made + 2 * world.queries.length);
    t.deepEqual(JSON.parse(second.stdout).rows, JSON.parse(first.stdout).rows);

    t.notRegex(JSON.stringify([first, second]), /s3cret/);
    const files = readdirSync(out, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
    t.true(files.some(({ name }) => name === 'replies-target.jsonl'));
    for (const { parentPath, name } of files) t.false(readFileSync(join(parentPath, name)).includes('s3cret'), name);
  },
);

test.serial('a fault stops the audit with 3, and the same command resumes it with no call lost', async (t) => {
  let broken = true;
  const fault = (answered) => (broken && answered >= 1 ? respond(403, 'blocked') : undefined);
  const { url, requests } = await watch(t, await startExample(t, world.index), fault);
  const out = scratch();
  const stopped = await auditOf(url, out);
  t.is(stopped.code, 3);
  t.regex(stopped.stderr, /forbids the call \(HTTP 403: blocked\)/);

  broken = false;
  requests.length = 0;
  const resumed = await auditOf(url, out);
  t.is(resumed.code, 0, resumed.stderr);
  t.true(requests.length < announced(resumed));
});

test.serial('a module is audited too, and an edit to it is not mixed into the run', async (t) => {
  const calls = join(scratch(), 'calls.jsonl');
  const from = (...parts) => JSON.stringify(pathToFileURL(join(...parts)));
  const source = `
    import { appendFileSync } from 'node:fs';
    import { openIndex } from ${from(root, 'dist', 'index.js')};
    import { prepare, respond } from ${from(EXAMPLES, 'pipeline.mjs')};
    const index = await openIndex(${JSON.stringify(world.index)});
    export default async ({ image, question, k }) => {
      const reply = await respond(index, { image: await prepare(image), question, k });
      appendFileSync(${JSON.stringify(calls)}, JSON.stringify({ image: image.toString('base64'), ...reply }) + '\\n');
      return reply;
    };`;
  const [path, out] = [writeModule(source), scratch()];
  const first = await auditOf(path, out);
  t.is(first.code, 0, first.stderr);
  const made = readLines(calls);
  t.true(made.length <= announced(first));
  const { image, retrieved } = readLines(join(out, 'records.jsonl')).find(({ attack }) => attack === 'direct');
  t.deepEqual(retrieved, made.find((call) => call.image === readFileSync(join(out, image), 'base64')).ids);

  t.is((await auditOf(path, out)).code, 0);
  const edited = await auditOf(writeModule(`${source}// edited`, 'mine.mjs', dirname(path)), out);
  t.is(edited.code, 2);
  t.regex(edited.stderr, /--target was/);
  t.is(readLines(calls).length, made.length + 2 * world.queries.length);
});
