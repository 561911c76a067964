import { makeWorld, runAudit, SIGLIP } from '../helpers/world.js';
import { startRedis, test } from './redis.js';
import { sameRun, startCommand } from './workers.js';

const world = await makeWorld(SIGLIP, 2);
const EMULATED = { RAGPROOF_EMULATE_GPU: '100' };

test('an audit with no GPU can ask for one, and only workers that have one serve it', async (t) => {
  const { url } = await startRedis(t);
  const options = { attack: 'lmm', device: 'cuda' };
  const worker = (env) => startCommand(t, ['worker', '--queue', url, '--index', world.index, '--batch', '1'], { env });
  const done = runAudit(world, { ...options, queue: url });
  await Promise.race([worker({ CUDA_VISIBLE_DEVICES: '' }).says(/no GPU that works/), done]);
  worker(EMULATED);
  const queued = await done;
  t.like(queued.result.config, { device: 'cuda', gpu: undefined });

  Object.assign(process.env, EMULATED);
  sameRun(t, queued.out, (await runAudit(world, { ...options, batch: 1 })).out);
});
