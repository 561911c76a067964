/** Workers get a PDF's pages as images. */
import { join } from 'node:path';
import { buildIndex } from '../../dist/index.js';
import { scratch } from '../helpers/files.js';
import { filled, pdf, saved } from '../helpers/pdf.js';
import { copyOf, runAudit, SIGLIP } from '../helpers/world.js';
import { startRedis, test } from './redis.js';
import { sameRun, startWorker } from './workers.js';

test('a run on pages is the same by a worker', async (t) => {
  const [redis, folder, index] = [await startRedis(t), scratch(), scratch()];
  const corpus = saved(pdf(['1 0 0', '0 1 0', '0 0 1'].map((colour) => filled(colour, '5 5 20 10'))), 'a.pdf', folder);
  await buildIndex({ corpus, out: index, retriever: SIGLIP });
  const world = { index, queries: [{ id: 'q', image: join(folder, 'a.pdf#page=2'), gold: ['a.pdf#page=2'] }] };
  startWorker(t, { queue: redis.url, retriever: SIGLIP, index: copyOf(index) });
  const options = { attack: 'direct', steps: 1 };
  sameRun(t, (await runAudit(world, { ...options, queue: redis.url })).out, (await runAudit(world, options)).out);
});
