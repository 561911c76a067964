import { fixture, scratch } from '../helpers/files.js';
import { testWith } from '../helpers/needs.js';
import { runAudit, SIGLIP, thumbnails } from '../helpers/world.js';
import { KINDS, stopServers } from '../rag/stores/kinds.js';
import { hasServers } from '../rag/stores/servers.js';
import { hasRedis, startRedis } from './redis.js';
import { sameRun, startWorker } from './workers.js';

const test = testWith(hasRedis && hasServers, "Redis or the stores' servers (see .ci/servers)");
process.env.XDG_CACHE_HOME = scratch();

test("workers search LanceDB, Chroma and Qdrant under the audit's --where", async (t) => {
  t.teardown(stopServers);
  const queries = (await thumbnails(1)).map((image) => ({ id: 'q', image }));
  for (const [name, table] of Object.entries({ LanceDB: 'langchain_images', Chroma: 'llamaindex', Qdrant: 'shop' })) {
    const [redis, [index, own]] = [await startRedis(t), await KINDS[name].at(table)];
    const store = { ...own, retriever: SIGLIP, imageRoot: fixture('stores') };
    const options = { ...store, where: 'tenant=acme', attack: 'hv', steps: 1, groupBy: 'year' };
    startWorker(t, { ...store, index, queue: redis.url });
    const queued = await runAudit({ index, queries }, { ...options, queue: redis.url });
    sameRun(t, queued.out, (await runAudit({ index, queries }, options)).out);
  }
});
