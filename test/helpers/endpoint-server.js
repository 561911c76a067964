import { json } from 'node:stream/consumers';
import sharp from 'sharp';
import { COLOUR_QUESTION, PADDING } from '../../dist/models/vlm/endpoint/checks.js';
import { serve } from './hub-server.js';

/** A reply with a status and body of its own. A body that is not a string is sent as JSON. */
export const respond =
  (status, body = '', headers = {}) =>
  (response) => {
    const plain = typeof body === 'string';
    response.writeHead(status, { 'content-type': plain ? 'text/plain' : 'application/json', ...headers });
    response.end(plain ? body : JSON.stringify(body));
  };

/** Replies that cut the connection, and that never come. */
export const reset = (response) => response.socket.destroy();
export const silence = () => {};

/** A token a word, 64 an image, and a few for the chat template. */
export const countTokens = ({ text, pictures }) => 8 + (text.match(/\S+/g)?.length ?? 0) + 64 * pictures.length;

async function decode({ image_url: { url } }) {
  const bytes = Buffer.from(url.replace('data:image/png;base64,', ''), 'base64');
  const { data, info } = await sharp(bytes).raw().toBuffer({ resolveWithObject: true });
  return { width: info.width, height: info.height, data: new Uint8Array(data) };
}

async function readRequest(incoming) {
  const body = await json(incoming);
  const parts = body.messages.flatMap(({ content }) => content);
  const text = parts.map((part) => part.text ?? '').join('');
  const pictures = await Promise.all(parts.filter(({ type }) => type === 'image_url').map(decode));
  const probe = text === COLOUR_QUESTION || text.startsWith(PADDING);
  return { url: incoming.url, headers: incoming.headers, body, text, pictures, probe };
}

/**
 * An OpenAI-compatible server, until the test ends:
 *
 *     const server = await serveEndpoint(t, ({ text }) => (text.includes('Paris') ? 'France' : 'no idea'));
 *     await openVisionLanguageModel({ model: server.url, flag: '--generator' });
 *
 * `script` gets each request, `{ text, images, body, headers, url }`, with its images decoded. It returns, or
 * resolves to, the reply's text; or a whole choice, as in `{ message: { refusal: 'No.' } }`; or a function that writes
 * the response, such as `respond(503)`, `reset` or `silence`.
 *
 * `requests` logs the prompts. The client's own checks are logged in `probes`, and go to the option `probe` in place of
 * `script`. `listings` logs requests for the option `models`, a list of names or a function like `respond`'s.
 * `mostAtOnce` is the most chat requests that were open together. The option `tokens` gives a request's usage.
 */
export async function serveEndpoint(t, script = () => 'ok', options = {}) {
  const { models = ['mock-vlm'], tokens = countTokens, probe = () => 'ok', route = '/v1' } = options;
  const endpoint = { requests: [], probes: [], listings: [], mostAtOnce: 0 };
  let open = 0;

  async function chat(incoming, response) {
    endpoint.mostAtOnce = Math.max(endpoint.mostAtOnce, ++open);
    const request = await readRequest(incoming);
    (request.probe ? endpoint.probes : endpoint.requests).push(request);
    const reply = await (request.probe ? probe : script)(request);
    open--;
    if (typeof reply === 'function') return reply(response);
    const choice = typeof reply === 'string' ? { message: { role: 'assistant', content: reply } } : reply;
    const choices = [{ index: 0, finish_reason: 'stop', ...choice }];
    respond(200, { object: 'chat.completion', choices, usage: { prompt_tokens: tokens(request) } })(response);
  }

  function list(incoming, response) {
    endpoint.listings.push({ url: incoming.url, headers: incoming.headers });
    if (typeof models === 'function') models(response);
    else respond(200, { object: 'list', data: models.map((id) => ({ id, object: 'model' })) })(response);
  }

  const { url, close } = await serve(t, (incoming, response) => {
    const [path] = incoming.url.split('?');
    if (path === `${route}/models`) list(incoming, response);
    else if (path !== `${route}/chat/completions`) respond(404, { detail: 'Not Found' })(response);
    else chat(incoming, response).catch((error) => respond(500, `The test's server: ${error.message}`)(response));
  });
  return Object.assign(endpoint, { origin: url, url: url + route, close });
}
