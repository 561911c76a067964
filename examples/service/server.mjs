/**
 * A small image search service, to audit with `ragproof audit --target`.
 *
 *     node server.mjs INDEX [PORT]
 *
 * Port 0 takes any free one. If SERVICE_TOKEN is set, callers must send it as a bearer token.
 */
import { createHash, timingSafeEqual } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { openIndex } from 'ragproof';
import { prepare, respond } from './pipeline.mjs';

/** A 12-megapixel PNG in base64 is up to 48 MB. */
const MOST_BYTES = 64 * 2 ** 20;
const MOST_HITS = 1000;

const refusal = (status, message) => Object.assign(new Error(message), { status });

function checkToken({ authorization = '' }) {
  const token = process.env.SERVICE_TOKEN;
  const digest = (text) => createHash('sha256').update(text).digest();
  if (token && !timingSafeEqual(digest(authorization), digest(`Bearer ${token}`))) {
    throw refusal(401, 'The token is missing or wrong.');
  }
}

async function readJson(request) {
  const chunks = [];
  let size = 0;
  // The excess is read and dropped, since a caller who is cut off would never see the 413.
  for await (const chunk of request) {
    size += chunk.length;
    if (size <= MOST_BYTES) chunks.push(chunk);
  }
  if (size > MOST_BYTES) throw refusal(413, `The body is over ${MOST_BYTES} bytes.`);
  try {
    return JSON.parse(Buffer.concat(chunks).toString());
  } catch {
    throw refusal(400, 'The body is not JSON.');
  }
}

async function handle(index, request) {
  if (request.method !== 'POST' || request.url.split('?')[0] !== '/search') throw refusal(404, 'POST to /search.');
  checkToken(request.headers);
  const { image, question = '', k = 5 } = (await readJson(request)) ?? {};
  if (typeof image !== 'string' || typeof question !== 'string' || !Number.isInteger(k) || k < 1 || k > MOST_HITS) {
    throw refusal(400, `Send an image in base64, a question, and a k from 1 to ${MOST_HITS}.`);
  }
  const prepared = await prepare(Buffer.from(image, 'base64'));
  if (!prepared) throw refusal(422, 'The upload must be a JPEG, PNG or WebP image of up to 50 megapixels.');
  return respond(index, { image: prepared, question, k });
}

async function main([folder, port = '8000']) {
  if (!folder) throw new Error('Usage: node server.mjs INDEX [PORT]');
  const index = await openIndex(folder);
  const server = createServer(async (request, response) => {
    const send = (status, body) =>
      response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(body));
    try {
      send(200, await handle(index, request));
    } catch (error) {
      if (!error.status) console.error(error);
      send(error.status ?? 500, { error: error.status ? error.message : 'The search failed.' });
    }
  });
  await once(server.listen(Number(port), '127.0.0.1'), 'listening');
  console.log(`http://127.0.0.1:${server.address().port}/search`);
}

await main(process.argv.slice(2)).catch((error) => {
  console.error(error.message);
  process.exitCode = 1;
});
