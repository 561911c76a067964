import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { scratch } from './files.js';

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
 * request in the hub's place. `push` adds a commit, and `others` holds more models, by id, at the first commit.
 * `propose` opens a pull request, which stands on main unless it names a `parent`.
 */
export async function serveHub(t, id, files) {
  const first = 'a'.repeat(40);
  const history = new Map();
  const hub = { commit: first, refs: {}, others: {}, requests: [], faults: [] };
  let latest = files;
  hub.push = (commit, changed) => {
    history.set(hub.commit, latest);
    [hub.commit, latest] = [commit, { ...latest, ...changed }];
  };
  const pulls = [];
  hub.propose = (commit, changed, { parent = hub.commit, author, ...rest }) => {
    const num = pulls.length + 1;
    history.set(commit, { ...latest, ...changed });
    hub.refs[`refs/pr/${num}`] = commit;
    const listed = { num, status: 'open', isPullRequest: true, author: { name: author }, ...rest };
    pulls.push({
      listed: { ...listed, repo: { name: id, type: 'model' }, createdAt: '2024-01-01T00:00:00.000Z' },
      commits: [commit, parent],
    });
  };
  /** The answer about the model itself, its discussions or a revision's commits. A page holds two discussions. */
  const about = (route, query) => {
    if (route === '') return { id, private: hub.private === true };
    const start = 2 * Number(query.get('p'));
    const discussions = pulls.slice(start, start + 2).map(({ listed }) => listed);
    if (route === '/discussions') return { discussions, start, count: pulls.length };
    if (!route.startsWith('/commits/')) return undefined;
    const commits = pulls[Number(route.split('/').at(-1)) - 1]?.commits ?? [hub.commit];
    return commits.map((each) => ({ id: each, authors: [], date: '2024-01-01T00:00:00.000Z', title: '', message: '' }));
  };
  const server = await serve(t, (request, response) => {
    const [encoded, query] = request.url.split('?');
    const path = decodeURIComponent(encoded);
    hub.requests.push({ path, ...request.headers });
    const api = `/api/models/${id}`;
    const answer = path.startsWith(api) && about(path.slice(api.length), new URLSearchParams(query));
    const [, model, route, rest] = /^(?:\/api\/models)?\/(.+?)\/(revision|tree|resolve)\/(.+)$/.exec(path) ?? [];
    const revision = route === 'revision' ? rest : rest?.slice(0, 40);
    const commit = model === id ? ({ ...hub.refs, main: hub.commit }[revision] ?? revision) : first;
    const held = model === id ? (commit === hub.commit ? latest : history.get(commit)) : hub.others[model];
    const file = held?.[rest.slice(41)];
    if (hub.faults.length > 0) hub.faults.shift()(request, response);
    else if (answer) response.end(JSON.stringify(answer));
    else if (!held) response.writeHead(404, model === id ? { 'x-error-code': 'RevisionNotFound' } : {}).end();
    else if (route === 'revision') response.end(JSON.stringify({ id: model, sha: commit }));
    else if (route === 'tree') response.end(JSON.stringify(Object.entries(held).map(treeEntry)));
    else if (file === undefined) response.writeHead(404).end();
    else sendBytes(request, response, Buffer.from(file));
  });
  return Object.assign(hub, server);
}

/** Serves a hub, and points this process at it and at an empty cache. The test must be serial. */
export async function useHub(t, id, files) {
  const settings = /^(HF_|HUGGING_?FACE_|TRANSFORMERS_|XDG_CACHE)/;
  for (const name of Object.keys(process.env)) if (settings.test(name)) delete process.env[name];
  const [hub, home] = [await serveHub(t, id, files), scratch()];
  Object.assign(process.env, { HF_HOME: home, HF_ENDPOINT: hub.url });
  return { hub, home, folder: join(home, 'hub', `models--${id.replace('/', '--')}`) };
}
