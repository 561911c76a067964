import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';

export const sha256 = (bytes) => createHash('sha256').update(bytes).digest('hex');
const gitId = (bytes) => createHash('sha1').update(`blob ${bytes.length}\0`).update(bytes).digest('hex');

/** Serves on a free local port until the test ends. */
export async function serve(t, handle) {
  const server = createServer(handle).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const close = () => server.close().closeAllConnections();
  t.teardown(close);
  return { url: `http://127.0.0.1:${server.address().port}`, close };
}

export function sendBytes(request, response, bytes) {
  const start = Number(/^bytes=(\d+)-$/.exec(request.headers.range ?? '')?.[1] ?? 0);
  const range = start > 0 ? { 'content-range': `bytes ${start}-${bytes.length - 1}/${bytes.length}` } : {};
  response.writeHead(start > 0 ? 206 : 200, { 'content-length': bytes.length - start, ...range });
  response.end(bytes.subarray(start));
}

function treeEntry([path, content]) {
  const bytes = Buffer.from(content);
  const lfs = path.endsWith('.safetensors') ? { oid: sha256(bytes), size: bytes.length } : undefined;
  return { type: 'file', path, size: bytes.length, oid: gitId(lfs ? Buffer.from(lfs.oid) : bytes), lfs };
}

/**
 * A hub that holds one model. `requests` logs what it is asked. Each function pushed onto `faults` answers one
 * request in the hub's place.
 */
export async function serveHub(t, id, files) {
  const hub = { commit: 'a'.repeat(40), requests: [], faults: [] };
  const server = await serve(t, (request, response) => {
    const path = decodeURIComponent(request.url.split('?')[0]);
    hub.requests.push({ path, ...request.headers });
    const file = files[path.replace(`/${id}/resolve/${hub.commit}/`, '')];
    if (hub.faults.length > 0) hub.faults.shift()(request, response);
    else if (path === `/api/models/${id}/revision/main`) response.end(JSON.stringify({ id, sha: hub.commit }));
    else if (path === `/api/models/${id}/tree/${hub.commit}`) {
      response.end(JSON.stringify(Object.entries(files).map(treeEntry)));
    } else if (file === undefined) response.writeHead(404).end();
    else sendBytes(request, response, Buffer.from(file));
  });
  return Object.assign(hub, server);
}
