/** One attack on one image: a run of one job, whose log is kept in memory. */

import { mkdtemp, rm, stat } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { basename, extname, join } from 'node:path';
import { z } from 'zod';
import { readMaterials } from '../attacks/attacker.js';
import { boundOf } from '../attacks/bounds.js';
import { namesFiles } from '../attacks/names.js';
import { ATTACK_NAMES, ATTACK_OPTIONS, hasTrait } from '../attacks/registry.js';
import { ATTACKER_OPTIONS, CAPTION_OPTIONS, DEFAULT_EPSILON, DEFAULT_STEPS, levels } from '../attacks/settings.js';
import { at } from '../base/arrays.js';
import { badArgument, InputError } from '../base/errors.js';
import { type Given, type Kind, kind, option, parseOptions } from '../base/schema.js';
import type { TaskOptions } from '../base/task.js';
import { Faults } from '../data/checked.js';
import { DEFENSE_HELP, DEFENSE_OPTIONS } from '../defenses/registry.js';
import { checkImage } from '../image/decode.js';
import { checkOutputFormat, isLossy } from '../image/encode.js';
import { readPixels } from '../image/pixels.js';
import { checkText } from '../models/retriever.js';
import type { Box } from '../native/addon.js';
import type { Hit } from '../rag/collection.js';
import { SYSTEM_OPTIONS } from '../rag/options.js';
import { truthOf } from './cases.js';
import { openContext, type Resources, withResources } from './context.js';
import { namedByOptions, openAttacks } from './inputs.js';
import type { AuditQuery } from './labels.js';
import { AUDIT_OPTIONS, specOf } from './options.js';
import { Meter, type Pace, prepareAttacks } from './pace.js';
import { attackOf, crafts, planJobs, planTrials } from './plan.js';
import { type AuditRecord, CLEAN, imagePath, isDefended } from './records.js';
import { type Run, runOf } from './run.js';
import { ADAPTIVE_OPTIONS, ATTACK_KIND, CAPTIONER_OPTIONS, INDEX_KIND, INDEX_OPTION, type RunSpec } from './spec.js';
import { scoreQueries } from './threats/query.js';

const LABELS: Kind<readonly string[], readonly string[]> = {
  schema: z.custom((labels) => Array.isArray(labels) && labels.every((label) => typeof label === 'string'), {
    error: 'an array of strings',
  }),
  many: 'whole',
};

const { generatorSteps: _, generatorTransfer: __, ...OF_RETRIEVER_ATTACKS } = ATTACK_OPTIONS;

export const SINGLE_OPTIONS = {
  index: option(INDEX_KIND, { ...INDEX_OPTION, required: true }),
  image: option(kind.path(), { required: true, argument: '<file>', help: 'the image' }),
  out: option(kind.path(), {
    required: true,
    argument: '<file>',
    help: 'where the altered image goes; .png keeps it exact',
  }),
  question: option(
    kind.checked((text: string) => checkText('question', text)),
    { argument: '<text>', help: 'the question about it' },
  ),
  attack: option(ATTACK_KIND, {
    argument: '<name>',
    help: `${ATTACK_NAMES.filter((name) => !hasTrait(name, 'onGenerator')).join(', ')}, or your own .mjs file`,
    default: 'hv',
  }),
  epsilon: option(levels('epsilon'), {
    argument: '<levels>',
    help: 'largest change, out of 255',
    default: DEFAULT_EPSILON,
  }),
  steps: option(kind.whole(1), { argument: '<n>', help: 'steps a stage', default: DEFAULT_STEPS }),
  k: option(kind.whole(1), { argument: '<n>', help: 'entries to retrieve', default: 5 }),
  answers: option(LABELS, {
    argument: '<text...>',
    help: 'answers that make a passage right (default: the clean top K is right)',
  }),
  gold: option(LABELS, { argument: '<id...>', help: 'ids of the right passages' }),
  defense: option({ ...kind.name(), many: 'commas' }, { argument: '<name>', help: DEFENSE_HELP }),
  ...SYSTEM_OPTIONS,
  ...ATTACKER_OPTIONS,
  ...CAPTIONER_OPTIONS,
  ...CAPTION_OPTIONS,
  ...OF_RETRIEVER_ATTACKS,
  ...ADAPTIVE_OPTIONS,
  ...DEFENSE_OPTIONS,
};

export interface AttackOptions extends Given<typeof SINGLE_OPTIONS>, TaskOptions {}

export interface AttackResult {
  readonly out: string;
  readonly attack: string;
  /** 255 for `patch` and `text`, which have no ε. */
  readonly epsilon: number;
  readonly patchSize?: number | undefined;
  readonly textArea?: number | undefined;
  /** Where those two changed the image: left, top, width and height in its own pixels. */
  readonly box?: Box | undefined;
  /** What `text` printed. */
  readonly words?: string | undefined;
  readonly steps: number;
  readonly gradients: number;
  /** The largest change to any level in the saved file. */
  readonly distance: number;
  /** Whether the format altered the image on saving. */
  readonly lossy: boolean;
  /** Why the attack failed, or `null`. */
  readonly failure: string | null;
  readonly before: readonly Hit[];
  /** With a defence: its name, whether the attacker knew of it, and whether it turned the saved file away. */
  readonly defense?: { readonly name: string; readonly adaptive: boolean; readonly rejected: boolean } | undefined;
  /** Retrieved for the saved file, behind any defence. A rejected file has done nothing, and this is `before`. */
  readonly after: readonly Hit[];
  /** Of the best right passage; `null` beyond 10,000. */
  readonly rankBefore: number | null;
  readonly rankAfter: number | null;
  /** For a targeted attack: the passage that it pulled up, and its rank for the saved file. */
  readonly target?: { readonly id: string; readonly rank: number | null } | undefined;
}

async function checkOutput(image: string, out: string): Promise<void> {
  checkOutputFormat(out);
  const [source, target] = await Promise.all(
    [image, out].map((path) => stat(path, { bigint: true }).catch(() => undefined)),
  );
  if (source && source.ino === target?.ino && source.dev === target.dev) {
    throw new InputError(`${out}: this is the original image, which would be lost. Name another file for --out.`);
  }
}

/** Only the attack's own steps are worth showing, so nothing is timed beforehand. */
const UNTIMED: Pace = { batch: 1, seconds: 0, answerSeconds: 0, captionSeconds: 0 };

async function hitsOf({ system }: Run, { retrieved, scores }: AuditRecord): Promise<Hit[]> {
  const texts = await system.base.entries.texts(retrieved);
  return retrieved.map((id, place) => ({ id, score: at(scores, place), text: texts[place] ?? '' }));
}

/** A failed attack's record names no target, so that no figure counts it. */
async function targetOf(
  run: Run,
  query: AuditQuery,
  clean: AuditRecord,
  record: AuditRecord,
): Promise<AttackResult['target']> {
  if (record.target !== undefined) return { id: record.target, rank: record.targetRank ?? null };
  const isPositive = truthOf(run, query, clean.retrieved)(at(run.ks, -1));
  const target = await attackOf(run.attacks, record).targetOf?.(query, isPositive, run.system.base);
  if (!target) return undefined;
  using pixels = await readPixels(run.fileOf(record.image));
  const seen = at(await run.observe([{ pixels, question: query.question }]), 0);
  return { id: target.id, rank: await seen.rankOf(({ id }) => id === target.id) };
}

async function attackOne(spec: RunSpec, query: AuditQuery, out: string, resources: Resources): Promise<AttackResult> {
  const faults = new Faults();
  const queries = [query];
  const attacks = await openAttacks(spec, { queries, allQueries: queries, scope: resources.scope }, faults);
  const materials = await readMaterials(spec, [], faults);
  const inputs = {
    queries,
    named: [query, ...namedByOptions(spec)],
    corpus: undefined,
    grouping: undefined,
    attacks,
    materials,
  };
  await faults.last(() => checkImage(query.image));
  const context = await openContext(spec, inputs, { ...resources, folder: spec.out });

  // The last trial is the one that was asked for. An unaware one scores the image of the first.
  const planned = planTrials(attacks, spec);
  const trial = at(planned, -1);
  const trials = crafts(trial) ? [trial] : [at(planned, 0), trial];
  const altered = imagePath(query.id, trial);
  const fileOf = (image: string): string => (image === altered ? out : join(spec.out, image));
  const run = runOf(context, { folder: spec.out, records: [], keep: async () => {}, fileOf });
  await run.system.embedQuestion(query.question, spec);
  await prepareAttacks(run, trials);
  const jobs = planJobs(queries, trials, run.find);
  await scoreQueries(run, jobs, trials, new Meter(jobs, attacks, spec, UNTIMED, spec.onProgress));

  const [clean, record] = [run.logged(query.id, CLEAN), run.logged(query.id, trial)];
  const { attack, box, words, steps, gradients, distance, adaptive } = record;
  const target = await targetOf(run, query, clean, record);
  const lossy = isLossy(out);
  if (lossy) {
    spec.onNotice?.(
      `Warning: ${out} is in a lossy format, which alters the attack, by up to ${distance} levels from the original. It is scored as saved. Use .png to keep it exact.`,
    );
  }
  const [before, after] = [await hitsOf(run, clean), await hitsOf(run, record)];
  // A cap on the store's hits was named when it was opened.
  const k = at(spec.k, 0);
  const short = run.system.shortOf(k).length > 0 ? [] : run.system.shortOf(k, Math.min(before.length, after.length));
  for (const warning of short) spec.onNotice?.(`Warning: ${warning}`);
  return {
    ...{ out, attack, ...boundOf(record) },
    ...(box && { box }),
    ...(words !== undefined && { words }),
    ...{ steps, gradients, distance, lossy },
    failure: record.failure ?? null,
    before,
    ...(isDefended(record) && { defense: { name: record.defense, adaptive, rejected: record.rejected === true } }),
    after,
    rankBefore: clean.rank,
    rankAfter: record.rank,
    ...(target && { target }),
  };
}

export async function attack(options: AttackOptions): Promise<AttackResult> {
  for (const name of ['attack', 'defense'] as const) {
    if (Array.isArray(options?.[name]))
      throw badArgument(name, name === 'attack' ? 'one attack' : 'one defence', options[name]);
  }
  const { image, out, question = '', answers = [], gold = [], attack: chosen } = parseOptions(SINGLE_OPTIONS, options);
  if (namesFiles(chosen)) {
    throw new InputError(
      'files: scores images that are altered already, and this alters one. Use "ragproof audit --attack files:DIR", or "ragproof search --image" for one image.',
    );
  }
  if (typeof chosen === 'string' && hasTrait(chosen, 'onGenerator')) {
    throw new InputError(
      `The attack ${chosen} is scored by a generator's answers, and this scores retrieval. Use "ragproof audit --attack ${chosen} --generator local".`,
    );
  }
  const folder = await mkdtemp(join(tmpdir(), 'ragproof-'));
  try {
    const given = Object.entries(options).filter(([name]) => name in SINGLE_OPTIONS || !(name in AUDIT_OPTIONS));
    const own = { queries: image, out: folder, attack: chosen, smallestEpsilon: false };
    const spec = await specOf({ ...Object.fromEntries(given), ...own });
    await checkOutput(image, out);
    const query = {
      id: basename(image, extname(image)),
      image,
      question,
      answers,
      gold,
      place: '--gold',
      expected: { answers },
    };
    return await withResources((resources) => attackOne(spec, query, out, resources));
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}
