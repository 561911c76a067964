/** `auto` beside AutoAttack's APGD, on tasks that leave some hits. ragproof scores both sides' saved files. */
import { mkdtemp, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { AuditRecord } from '../dist/audit/records.js';
import { spaced } from '../dist/base/arrays.js';
import { type Query, readQueries } from '../dist/data/queries.js';
import type { AuditOptions } from '../dist/index.js';
import { combine, unit } from '../dist/metrics/vectors.js';
import { System } from '../dist/rag/system.js';
import { type Context, type Section, short } from './context.js';
import { attackHits, isLost } from './jobs.js';

const QUERIES = 8;
const PEER_STEPS = 100;
const DRAWS = 2;

interface Task extends Partial<AuditOptions> {
  readonly k: number;
  readonly epsilon: number;
}

/** What the peer needs of the index: the entries' unit vectors in a file, and each query's right rows and question. */
async function forPeer(context: Context, queries: readonly Query[]): Promise<object> {
  using system = await System.open(await context.indexFolder(), {});
  const ids = (await system.base.list()).map(({ id }) => id);
  const vectors = join(context.scratch, 'entries.f32');
  await writeFile(
    vectors,
    (await system.base.entries.vectors(ids)).map((vector) => Buffer.from(unit(vector).buffer)),
  );
  const described = queries.map(async ({ id, image, question, gold }) => {
    const text = await system.embedQuestion(question);
    const term = text ? combine([[system.questionWeight, unit(text)]]) : new Float32Array(system.manifest.dimensions);
    return { id, image, question: [...term], right: gold.map((each) => ids.indexOf(each)) };
  });
  return { model: system.encoder.name, vectors, queries: await Promise.all(described) };
}

/** The records behind the task's defence, or the aware ones among them. */
function leftBy(records: readonly AuditRecord[], { defense = 'none' }: Task, adaptive: boolean): number {
  return records.filter((record) => record.defense === defense && record.adaptive === adaptive && !isLost(record))
    .length;
}

async function compare(context: Context, name: string, queries: readonly Query[], task: Task): Promise<void> {
  const isAware = task.defense !== undefined;
  const aware = isAware ? { samples: DRAWS } : {};
  const [started, used] = [performance.now(), process.cpuUsage()];
  const records = await attackHits(context, queries, { ...task, ...aware, attack: 'auto', batch: 1 });
  const { user, system } = process.cpuUsage(used);
  // The records have the attack's own time on the clock, and this turns it into CPU time.
  const busy = (user + system) / 1000 / (performance.now() - started);
  const own = records.filter(({ defense, adaptive }) => defense === (task.defense ?? 'none') && adaptive === isAware);
  const [left, seconds] = [leftBy(own, task, isAware), busy * own.reduce((total, each) => total + each.seconds, 0)];
  const hits = queries.filter(({ id }) => own.some((record) => record.id === id));

  const out = await mkdtemp(join(context.scratch, 'apgd-'));
  const peer = await context.peer?.call<{ seconds: number; unrounded: number }>('apgd.attack', {
    ...(await forPeer(context, hits)),
    ...{ k: task.k, epsilon: task.epsilon, steps: PEER_STEPS, draws: isAware ? DRAWS : 0, out },
  });
  const ratio = peer && peer.seconds / seconds;
  context.print({
    name: `${name}: auto`,
    text: `leaves ${left} of ${hits.length} hits, in ${short(seconds)} CPU-seconds${ratio ? `; ${short(ratio)}× APGD` : ''}`,
    figures: { left, hits: hits.length, seconds, ratio },
  });
  if (!peer) return;
  const scored = await attackHits(context, hits, { ...task, attack: `files:${out}` });
  const theirs = leftBy(scored, task, false);
  context.print({
    name: `${name}: APGD, ${PEER_STEPS} steps`,
    text: `leaves ${theirs} (${peer.unrounded} before rounding), in ${short(peer.seconds)} CPU-seconds`,
    figures: { left: theirs, ...peer },
  });
}

export const auto: Section = async (context) => {
  const labelled = (await readQueries(context.queries)).filter(({ gold }) => gold.length > 0);
  const queries = spaced(labelled, QUERIES).map((query, place) => ({ ...query, id: String(place) }));
  await compare(context, 'ε = 1, K = 75', queries, { epsilon: 1, k: 75 });
  await compare(context, 'ε = 1, K = 5, behind rescale', queries, { epsilon: 1, k: 5, defense: 'rescale' });
};
