/** What a camera's 12 megapixels cost an audit, behind an upload path. */
import { join } from 'node:path';
import sharp from 'sharp';
import { packagePath } from '../dist/base/package.js';
import { type Query, readQueries } from '../dist/data/queries.js';
import type { AuditOptions } from '../dist/index.js';
import { type Section, short } from './context.js';
import { costOf } from './jobs.js';

const SIZES = { small: [640, 480], large: [4000, 3000] } as const;
const JOBS: Record<string, Partial<AuditOptions>> = {
  'the default audit': { smallestEpsilon: true },
  'direct alone': { attack: 'direct' },
};

export const camera: Section = async (context) => {
  const originals = (await readQueries(context.queries)).slice(0, 4);
  const at = (size: keyof typeof SIZES): Promise<Query[]> =>
    Promise.all(
      originals.map(async (query, place) => {
        const image = join(context.scratch, `${size}-${place}.jpg`);
        const [width, height] = SIZES[size];
        await sharp(query.image).resize(width, height).jpeg({ quality: 90 }).toFile(image);
        return { ...query, image };
      }),
    );
  const [few, many] = [await at('small'), await at('large')];
  for (const [name, job] of Object.entries(JOBS)) {
    const options = { ...job, preprocess: 'resize:1024,jpeg:80', references: packagePath('demo', 'photos') };
    const [small, large] = [await costOf(context, few, options), await costOf(context, many, options)];
    const ratios = { time: large.working / small.working, memory: large.bytes / small.bytes };
    context.print({
      name: `12 megapixels against 640×480: ${name}`,
      text: `${short(large.working / many.length)} s a query, ${short(ratios.time)}×; ${short(large.bytes / 1e6)} MB at the peak, ${short(ratios.memory)}×`,
      figures: { small, large, ratios },
    });
  }
};
