import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer, request } from 'node:http';
import { connect } from 'node:net';
import { join } from 'node:path';
import { createServer as createTlsServer } from 'node:tls';
import { pathToFileURL } from 'node:url';
import { root, scratch } from './files.js';

async function listen(t, server) {
  const sockets = new Set();
  server.on('connection', (socket) => sockets.add(socket));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return server.address().port;
}

function splice(socket, port, onConnect) {
  const onward = connect(port, '127.0.0.1', onConnect);
  onward.on('error', () => socket.destroy()).pipe(socket);
  socket.on('error', () => onward.destroy()).pipe(onward);
}

export function certificateFor(hosts) {
  const [cert, key] = ['cert.pem', 'key.pem'].map((name) => join(scratch(), name));
  const iterate = ['-subj', '/CN=test', '-addext', `subjectAltName=${hosts.map((host) => `DNS:${host}`).join()}`];
  const curve = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:prime256v1'];
  execFileSync('openssl', ['req', '-x509', '-nodes', ...curve, ...iterate, '-out', cert, '-keyout', key], {
    stdio: 'ignore',
  });
  return { file: cert, cert: readFileSync(cert), key: readFileSync(key) };
}

/**
 * A proxy in front of local servers, until the test ends. `hosts` maps each name that it knows to a server's URL. It
 * forwards plain HTTP, and tunnels to port 443 alone, where the same server answers over TLS. It reaches nothing else.
 *
 * `requests` logs what it is asked. With `login`, as `user:password`, it refuses whoever does not give that.
 * `env` makes a child process use the proxy, trust its certificate, and look up no name.
 */
export async function serveProxy(t, hosts, { login } = {}) {
  const requests = [];
  const portOf = (host) => hosts[host] && new URL(hosts[host]).port;
  const certificate = certificateFor(Object.keys(hosts));
  const tlsPort = await listen(
    t,
    createTlsServer(certificate, (socket) => splice(socket, portOf(socket.servername))),
  );

  function refusal({ method, url, headers }, reachable) {
    requests.push({ line: `${method} ${url}`, headers });
    if (login && headers['proxy-authorization'] !== `Basic ${btoa(login)}`) return 407;
    return reachable ? undefined : 403;
  }

  const server = createServer((incoming, response) => {
    const { hostname, pathname, search } = new URL(incoming.url);
    const status = refusal(incoming, portOf(hostname));
    if (status) return response.writeHead(status).end();
    const { 'proxy-authorization': _, ...headers } = incoming.headers;
    const options = { host: '127.0.0.1', port: portOf(hostname), path: pathname + search, method: incoming.method };
    const onward = request({ ...options, headers }, (reply) =>
      reply.pipe(response.writeHead(reply.statusCode, reply.headers)),
    );
    incoming.pipe(onward.on('error', () => response.destroy()));
  }).on('connect', (incoming, socket) => {
    const status = refusal(incoming, portOf(incoming.url.replace(/:443$/, '')));
    if (status) socket.on('error', () => {}).end(`HTTP/1.1 ${status} No\r\n\r\n`);
    else splice(socket, tlsPort, () => socket.write('HTTP/1.1 200 OK\r\n\r\n'));
  });
  const address = `127.0.0.1:${await listen(t, server)}`;
  const url = `http://${login ? `${login.split(':').map(encodeURIComponent).join(':')}@` : ''}${address}`;
  const env = {
    ...{ https_proxy: '', http_proxy: '', no_proxy: undefined, HTTPS_PROXY: url, HTTP_PROXY: url, NO_PROXY: '' },
    NODE_EXTRA_CA_CERTS: certificate.file,
    NODE_OPTIONS: `--import=${pathToFileURL(join(root, 'test', 'helpers', 'no-dns.js'))}`,
  };
  return { url, address, requests, env };
}
