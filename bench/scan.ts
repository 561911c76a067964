/** The patch screen, with no vision-language model. */
import { mkdtemp, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import sharp from 'sharp';
import { at } from '../dist/base/arrays.js';
import { setThreads } from '../dist/native/machine.js';
import { buildPatchDatabase } from '../dist/screen/database/build.js';
import { readDatabase } from '../dist/screen/database/format.js';
import { listPatches } from '../dist/screen/database/open.js';
import { openScreen, type Screen } from '../dist/screen/screen.js';
import { type Context, percent, type Section, short } from './context.js';
import { photoFiles } from './photos.js';
import { inProcess } from './process.js';
import { type Contender, race, timed } from './race.js';
import type { Uploads } from './scan-process.js';

type Shape = readonly [width: number, height: number];

/** A wide photo is screened whole, which takes the default method more work than a square one. */
const SHAPES: readonly Shape[] = [
  [512, 512],
  [640, 480],
];
const PHOTOS = 4;
const PATCHES = 8;

async function jpegFiles(context: Context, count: number, [width, height]: Shape): Promise<string[]> {
  const folder = await mkdtemp(join(context.scratch, 'uploads-'));
  return await Promise.all(
    (await photoFiles(context, count)).map(async (photo, place) => {
      const file = join(folder, `${place}.jpg`);
      await sharp(photo).resize(width, height).jpeg({ quality: 90 }).toFile(file);
      return file;
    }),
  );
}

function oneByOne(screen: Screen, jpegs: readonly Buffer[]): Contender {
  return timed(async () => {
    for (const jpeg of jpegs) await screen.scan(jpeg);
  });
}

/** From a JPEG's bytes to its score, one photo at a time, so decoding and resizing count on both sides. */
export const scan: Section = async (context) => {
  const { db, peer } = context;
  const { encoder: model, methods } = await listPatches({ db });
  const { entries } = methods.find(({ method }) => method === 'paper') ?? at(methods, 0);
  context.print({
    name: 'scan: database',
    text: `${model}; entries: ${methods.map((each) => `${each.method} ${each.entries}`).join(', ')}`,
    figures: { model, methods },
  });
  const screens = new Map<string, Screen>();
  for (const { method } of methods) screens.set(method, await openScreen({ db, method }));

  let batch: number | undefined;
  for (const shape of SHAPES) {
    const files = await jpegFiles(context, PHOTOS, shape);
    const jpegs = await Promise.all(files.map((file) => readFile(file)));
    batch ??= await peer?.call<number>('scan.fastest_batch', { model, entries, file: at(files, 0) });
    await race(context, {
      name: `scan of ${shape.join('×')}`,
      items: PHOTOS,
      unit: 'images',
      ours: Object.fromEntries([...screens].map(([method, screen]) => [method, oneByOne(screen, jpegs)])),
      peers: {
        'PyTorch grid': await peer?.prepare('scan.grid', { model, entries, files, batch }),
        ...(await peer?.prepareExported('grid', { model, entries, files })),
      },
    });
  }
  if (batch) context.print({ name: "scan: PyTorch's fastest batch", text: `${batch} cells`, figures: { batch } });
  for (const screen of screens.values()) screen.dispose();
};

export const scanMemory: Section = async (context) => {
  const { folder: db } = await listPatches({ db: context.db });
  const files = (await Promise.all(SHAPES.map((shape) => jpegFiles(context, 16, shape)))).flat();
  const uploads: Uploads = { db, threads: context.threads, files, counts: [100, 1000] };
  const resident = await inProcess<number[]>('scan-process.js', uploads);
  for (const [place, bytes] of resident.entries()) {
    const share = bytes / at(resident, 0);
    context.print({
      name: `memory after ${short(at(uploads.counts, place))} scans`,
      text: `${short(bytes / 1e6)} MB resident${place > 0 ? `, ${percent(share)} of the first` : ''}`,
      figures: { bytes, share },
    });
  }
};

/** The database's first patches on the demo's photos, from loading the encoder to the last file. Each is run once. */
export const patchesBuild: Section = async (context) => {
  const { folder, encoder, methods } = await listPatches({ db: context.db });
  const stored = (await readDatabase(folder)).manifest.patches.slice(0, PATCHES);
  const patches = stored.map(({ file }) => join(folder, file.name));
  for (const { method } of methods) {
    let alone: number | undefined;
    for (const threads of new Set([1, context.threads])) {
      const out = await mkdtemp(join(context.scratch, 'database-'));
      setThreads(threads);
      const seconds = await timed(() => buildPatchDatabase({ out, patches, encoder, method }))();
      alone ??= seconds;
      context.print({
        name: `patches build of ${patches.length}, ${method}: ${threads} ${threads === 1 ? 'thread' : 'threads'}`,
        text: `${short(seconds)} s${threads > 1 ? `; ${short(alone / seconds)}× one thread` : ''}`,
        figures: { seconds, ratio: alone / seconds },
      });
    }
  }
};
