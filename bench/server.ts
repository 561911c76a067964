/** The example upload server, sent a burst of camera photos. The senders share its cores, and do not try again. */
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { Agent, type IncomingMessage, request } from 'node:http';
import { createInterface } from 'node:readline';
import { finished } from 'node:stream/promises';
import { setTimeout } from 'node:timers/promises';
import sharp from 'sharp';
import { at, range } from '../dist/base/arrays.js';
import { packagePath } from '../dist/base/package.js';
import { type Context, type Section, short } from './context.js';
import { photoFiles } from './photos.js';
import type { Probe } from './server-probe.js';

const BURSTS = [50, 500];
const HEALTH_GAP_MS = 20;

/** An enlarged photo is too smooth, so grain gives the file a camera's size. */
async function cameraPhoto(context: Context): Promise<Buffer> {
  const noise = { type: 'gaussian', mean: 128, sigma: 12 } as const;
  const grain = sharp({ create: { width: 250, height: 250, channels: 3, background: 'grey', noise } });
  return await sharp(at(await photoFiles(context, 1), 0))
    .resize(4000, 3000)
    .composite([{ input: await grain.png().toBuffer(), tile: true, blend: 'overlay' }])
    .jpeg({ quality: 92 })
    .toBuffer();
}

/** Gives the status, once the body is sent and the reply is read. */
async function send(url: URL, agent: Agent, body?: Buffer): Promise<number | undefined> {
  const outgoing = request(url, { method: body ? 'POST' : 'GET', agent }).end(body);
  const [[reply]] = await Promise.all([
    once(outgoing, 'response') as Promise<[IncomingMessage]>,
    once(outgoing, 'finish'),
  ]);
  await finished(reply.resume());
  return reply.statusCode;
}

async function burst(context: Context, photo: Buffer, count: number): Promise<void> {
  const child = fork(
    packagePath('examples', 'uploads', 'server.mjs'),
    ['--port', '0', ...(context.db ? ['--db', context.db] : [])],
    {
      execArgv: ['--import', new URL('server-probe.js', import.meta.url).href],
      env: { ...process.env, BENCH_THREADS: String(context.threads) },
      stdio: ['ignore', 'pipe', 'inherit', 'ipc'],
    },
  );
  const probe = async (): Promise<Probe> => {
    child.send('figures');
    return at((await once(child, 'message')) as Probe[], 0);
  };
  try {
    const { value: address } =
      (await (child.stdout && createInterface(child.stdout)[Symbol.asyncIterator]().next())) ?? {};
    if (!address) throw new Error('The example server did not start.');
    const url = new URL(address);
    // A health check on a sender's connection would wait behind that sender's body.
    const [senders, checker] = [new Agent({ keepAlive: true }), new Agent({ keepAlive: true })];
    await send(url, senders, photo);
    const warm = await probe();

    const began = performance.now();
    let sending = true;
    const waits: number[] = [];
    const watch = async (): Promise<void> => {
      while (sending) {
        const asked = performance.now();
        if ((await send(new URL('/health', url), checker)) !== 200) throw new Error('The health route failed.');
        waits.push(performance.now() - asked);
        await setTimeout(HEALTH_GAP_MS);
      }
    };
    const uploads = (): Promise<(number | undefined)[]> =>
      Promise.all(range(count).map(() => send(url, senders, photo))).finally(() => {
        sending = false;
      });
    const [, statuses] = await Promise.all([watch(), uploads()]);
    const seconds = (performance.now() - began) / 1000;
    const { stallMs, peakBytes } = await probe();

    const [screened = 0, refused = 0] = [200, 503].map(
      (wanted) => statuses.filter((status) => status === wanted).length,
    );
    if (screened + refused !== count) throw new Error(`The server answered ${[...new Set(statuses)].join(', ')}.`);
    waits.sort((a, b) => a - b);
    const healthMs = { median: at(waits, waits.length >> 1), most: at(waits, -1) };
    context.print({
      name: `server: ${count} uploads of 12 megapixels (${short(photo.length / 1e6)} MB) at once`,
      text:
        `${screened} screened and ${refused} refused in ${short(seconds)} s; longest stall ${short(stallMs)} ms; ` +
        `health ${short(healthMs.median)} ms, at worst ${short(healthMs.most)}; ` +
        `${short(peakBytes / 1e6)} MB at the peak, ${short(warm.peakBytes / 1e6)} after one upload`,
      figures: { screened, refused, seconds, stallMs, healthMs, peakBytes, warmBytes: warm.peakBytes },
    });
  } finally {
    child.kill('SIGKILL');
  }
}

export const server: Section = async (context) => {
  const photo = await cameraPhoto(context);
  for (const count of BURSTS) await burst(context, photo, count);
};
