/** Whole jobs. Each is long, and so is run once. */

import { mkdtemp, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { type AuditRecord, RECORD } from '../dist/audit/records.js';
import { at, range, sum } from '../dist/base/arrays.js';
import { packagePath } from '../dist/base/package.js';
import { type Query, readQueries } from '../dist/data/queries.js';
import { type AuditOptions, audit, buildIndex } from '../dist/index.js';
import { instructionSets } from '../dist/native/machine.js';
import { type Context, percent, type Section, short } from './context.js';
import { photoFiles } from './photos.js';
import { inProcess, node } from './process.js';
import { race, timed } from './race.js';

interface Cost {
  readonly seconds: number;
  readonly bytes: number;
}

/** What the peer's recipe reports. */
interface Recipe extends Cost {
  readonly attacking: number;
  readonly retrieved: string[][];
}

async function optionsFor(
  context: Context,
  queries: readonly Query[],
  options: Partial<AuditOptions>,
): Promise<AuditOptions> {
  const folder = await mkdtemp(join(context.scratch, 'run-'));
  const file = join(folder, 'queries.json');
  // Gold passages alone count where there are any, since the peer matches no answers.
  await writeFile(
    file,
    JSON.stringify(
      queries.map(({ place: _, ...query }) => ({ ...query, answers: query.gold.length > 0 ? [] : query.answers })),
    ),
  );
  return {
    index: options.index ?? (await context.indexFolder()),
    queries: file,
    out: join(folder, 'out'),
    smallestEpsilon: false,
    ...options,
  };
}

/** `working` leaves out the loading: it runs from the first query to the written report. */
export async function costOf(
  context: Context,
  queries: readonly Query[],
  options: Partial<AuditOptions>,
): Promise<Cost & { readonly working: number }> {
  return inProcess('audit-process.js', {
    ...(await optionsFor(context, queries, options)),
    threads: context.threads,
    isa: instructionSets().active,
  });
}

/** The records of the queries that had a clean hit, after one attack. */
export async function attackHits(
  context: Context,
  queries: readonly Query[],
  options: Partial<AuditOptions>,
): Promise<AuditRecord[]> {
  const all = await optionsFor(context, queries, options);
  await audit({ ...all, device: 'cpu' });
  const lines = (await readFile(join(all.out, 'records.jsonl'), 'utf8')).trim().split('\n');
  const records = lines.map((line) => RECORD.parse(JSON.parse(line)));
  const hits = new Set(records.filter((record) => record.attack === 'none' && !isLost(record)).map(({ id }) => id));
  if (hits.size === 0) throw new Error('No query has a clean hit to take away. Give --queries that fit --index.');
  return records.filter((record) => record.attack !== 'none' && hits.has(record.id));
}

export function isLost(record: AuditRecord): boolean {
  return !record.positive.includes(true);
}

async function peerRecipe(
  context: Context,
  queries: readonly Query[],
  pool: readonly Query[],
  steps: number,
): Promise<Recipe | undefined> {
  using peer = context.peer?.fresh();
  const out = await mkdtemp(join(context.scratch, 'peer-'));
  const index = await context.indexFolder();
  return await peer?.call<Recipe>('recipe.audit', {
    model: context.retriever,
    index,
    queries,
    pool: pool.map(({ image }) => image),
    steps,
    batch: context.threads,
    out,
  });
}

const describe = ({ seconds, bytes }: Cost): string => `${short(seconds)} s, ${short(bytes / 1e6)} MB at the peak`;

function compareAudits(context: Context, name: string, ours: Cost, theirs: Cost | undefined): void {
  const ratios = theirs && { speed: theirs.seconds / ours.seconds, memory: ours.bytes / theirs.bytes };
  const compared = ratios ? `; ${short(ratios.speed)}× PyTorch, in ${percent(ratios.memory)} of its memory` : '';
  context.print({ name: `${name}: ragproof`, text: describe(ours) + compared, figures: { ...ours, ratios } });
  if (theirs)
    context.print({
      name: `${name}: PyTorch`,
      text: describe(theirs),
      figures: { seconds: theirs.seconds, bytes: theirs.bytes },
    });
}

/** From loading the model to the last saved image scored. Ours writes its report as well. */
export const wholeAudit: Section = async (context) => {
  const steps = 10;
  const queries = (await readQueries(context.queries)).slice(0, 8);
  const ours = await costOf(context, queries, { attack: 'hv', steps });
  const theirs = await peerRecipe(context, queries, queries, steps);
  compareAudits(context, `hv audit, ${queries.length} queries, ${steps} steps a stage`, ours, theirs);
};

/**
 * Seconds to attack a query that had a hit, save the image, and score the file. Ours is what `direct` adds to an audit,
 * its part of the report included. `hv` costs the same on every query, so the peer takes one batch.
 */
export const timeToWin: Section = async (context) => {
  const queries = (await readQueries(context.queries)).slice(0, 24);
  const records = await attackHits(context, queries, { attack: 'direct' });
  const hits = queries.filter(({ id }) => records.some((record) => record.id === id));
  const working = async (attack: AuditOptions['attack']): Promise<number> =>
    (await costOf(context, hits, { attack })).working;
  const seconds = ((await working(['random', 'direct'])) - (await working(['random']))) / hits.length;
  const gradients = sum(records.map((record) => record.gradients)) / records.length;
  const sample = hits.slice(0, context.threads);
  const theirs = await peerRecipe(context, sample, queries, 50);
  const ratio = theirs && theirs.attacking / sample.length / seconds;
  const lost = records.filter(isLost).length;
  context.print({
    name: 'taking the hit away at ε = 8: direct',
    text: `${short(seconds)} s and ${short(gradients)} gradients a query, ${lost} of ${records.length} lost${ratio ? `; ${short(ratio)}× PyTorch` : ''}`,
    figures: { seconds, gradients, lost, hits: records.length, ratio },
  });
  if (!theirs) return;
  const theyLost = sample.filter(
    ({ gold }, place) => !at(theirs.retrieved, place).some((id) => gold.includes(id)),
  ).length;
  context.print({
    name: 'taking the hit away at ε = 8: hv as published, PyTorch',
    text: `${short(theirs.attacking / sample.length)} s and 100 gradients a query, ${theyLost} of ${sample.length} lost`,
    figures: { seconds: theirs.attacking / sample.length, lost: theyLost, hits: sample.length },
  });
  // The peer's run was a whole audit too. All the queries' images are the pool of references.
  const ours = await costOf(context, [...new Set([...sample, ...queries])], { attack: 'hv', limit: sample.length });
  compareAudits(context, `hv audit, ${sample.length} queries, 50 steps a stage`, ours, theirs);
};

/** At ε = 1, where a rougher gradient would show. */
export const strength: Section = async (context) => {
  const queries = (await readQueries(context.queries)).slice(0, 100);
  for (const precision of ['int8', 'float32'] as const) {
    const records = await attackHits(context, queries, { attack: 'direct', epsilon: 1, steps: 6, precision });
    const lost = records.filter(isLost).length;
    const text = `${lost} of ${records.length} hits lost (${percent(lost / records.length)})`;
    context.print({
      name: `strength of direct at ε = 1, 6 steps: ${precision}`,
      text,
      figures: { lost, hits: records.length },
    });
  }
};

/** On a tiny model, so that 2,000 queries are quick, and what grows with them is not hidden under the weights. */
export const growth: Section = async (context) => {
  const index = join(context.scratch, 'tiny-index');
  await buildIndex({
    corpus: packagePath('demo', 'passages.jsonl'),
    out: index,
    retriever: packagePath('test', 'fixtures', 'models', 'tiny-siglip'),
  });
  const files = await photoFiles(context, 2000);
  for (const count of [200, 2000]) {
    const queries = range(count).map((id) => ({
      id: String(id),
      image: at(files, id),
      question: `Question ${id}?`,
      answers: [],
      gold: [],
      place: '',
    }));
    const cost = await costOf(context, queries, { index, attack: 'hv', steps: 1 });
    context.print({ name: `hv audit on a tiny model, ${count} queries`, text: describe(cost), figures: cost });
  }
};

/** The whole command, from starting Node to the answer. */
export const searchCommand: Section = async (context) => {
  const { image, question } = at(await readQueries(context.queries), 0);
  const args = [
    'search',
    '--index',
    await context.indexFolder(),
    '--image',
    image,
    '--question',
    question,
    '--threads',
    String(context.threads),
  ];
  await race(context, {
    name: 'search command',
    items: 1,
    unit: 'runs',
    ours: { warm: timed(() => node(packagePath('dist', 'cli', 'main.js'), ...args)) },
  });
};
