/**
 * Screens uploads for adversarial patches, and logs a line of JSON for each that is flagged.
 *
 *     node server.mjs [--port 8000] [--db DIR] [--block]
 *     curl --data-binary @photo.jpg http://127.0.0.1:8000/upload
 *
 * About 1 harmless image in 100 is flagged, so read the log for a while before you add --block.
 */
import { once } from 'node:events';
import { createServer } from 'node:http';
import { parseArgs } from 'node:util';
import { openScreen, setLimits } from 'ragproof';
import { uploadHandler } from './handler.mjs';

const { port, db, block } = parseArgs({
  options: { port: { type: 'string', default: '8000' }, db: { type: 'string' }, block: { type: 'boolean' } },
}).values;

// A small file can hold a huge image, so a limit on the body is not enough.
setLimits({ maxPixels: 50_000_000 });
const screen = await openScreen({ db, maxQueue: 16, timeoutMs: 30_000, onNotice: console.error });
const log = (entry) => console.log(JSON.stringify(entry));

// A sender who stalls loses its place after 30 s.
const timeouts = { requestTimeout: 30_000, connectionsCheckingInterval: 1000 };
const server = createServer(timeouts, uploadHandler(screen, { block, log }));
await once(server.listen(Number(port), '127.0.0.1'), 'listening');
console.log(`http://127.0.0.1:${server.address().port}/upload`);

// The uploads in hand are finished first.
process.once('SIGTERM', () => server.close(() => screen.dispose()));
