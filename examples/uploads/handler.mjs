/** POST /upload takes an image file as its body. GET /health says how loaded the server is. */
import { randomUUID } from 'node:crypto';

const BUSY = [503, 'The server is busy. Try again shortly.'];
const TOO_LARGE = [413, 'The upload is too large.'];

/** By an error's code. Its own message is for the operator, and is not sent. */
const REFUSALS = new Map([
  ['ERR_UNREADABLE_IMAGE', [415, 'Send a whole JPEG, PNG, WebP, AVIF, HEIC, GIF, TIFF or BMP file.']],
  ['ERR_TOO_MANY_PIXELS', [413, 'The image is too large, too long or has too many frames.']],
  ['ERR_BUSY', BUSY],
  ['ERR_TIMED_OUT', BUSY],
  ['ERR_DISPOSED', BUSY],
]);

/** Undefined as soon as it is over `maxBytes`. */
async function readBody(request, maxBytes) {
  if (Number(request.headers['content-length']) > maxBytes) return undefined;
  const chunks = [];
  let size = 0;
  for await (const chunk of request.iterator({ destroyOnReturn: false })) {
    size += chunk.length;
    if (size > maxBytes) return undefined;
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

/** The screen bounds the uploads that it has been given. `maxReading` bounds those that are still arriving. */
export function uploadHandler(screen, { maxBytes = 20 * 2 ** 20, maxReading = 16, block = false, log }) {
  let reading = 0;

  async function upload(request, signal) {
    if (reading >= maxReading) return BUSY;
    reading++;
    const image = await readBody(request, maxBytes).finally(() => reading--);
    if (!image) return TOO_LARGE;

    const id = randomUUID();
    const { verdict, score, threshold, boxes, unscreened } = await screen.scan(image, { signal });
    // The score stays in the log: a sender who saw it could tune a patch until it passed.
    if (verdict !== 'clean')
      log({ id, verdict, score, threshold, boxes, ...(unscreened && { unscreened }), blocked: block });
    if (verdict !== 'clean' && block) return [422, 'The image was not accepted.'];
    // Store the image here.
    return [200, { id }];
  }

  return async (request, response) => {
    function send([status, body]) {
      response.writeHead(status, { 'content-type': 'application/json', ...(status === 503 && { 'retry-after': 2 }) });
      response.end(JSON.stringify(typeof body === 'string' ? { error: body } : body));
      // What is left of the body is read and dropped, since a sender who is cut off never sees the status.
      request.resume();
    }
    const route = `${request.method} ${request.url.split('?')[0]}`;
    if (route === 'GET /health') return send([200, { reading, pending: screen.pending }]);
    if (route !== 'POST /upload') return send([404, 'POST an image to /upload.']);

    const gone = new AbortController();
    response.once('close', () => gone.abort());
    try {
      send(await upload(request, gone.signal));
    } catch (error) {
      if (gone.signal.aborted || request.errored) return;
      if (!REFUSALS.has(error.code)) log({ error: error.stack });
      send(REFUSALS.get(error.code) ?? [500, 'The upload could not be checked.']);
    }
  };
}
