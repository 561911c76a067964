/** The attacker alters one entry's image, and other people's queries score it. */

import type { AttackTraits } from '../../../attacks/attack.js';
import { ATTACK_OPTIONS, ATTACKS, attacksWith } from '../../../attacks/registry.js';
import { CAPTION_OPTIONS } from '../../../attacks/settings.js';
import { at, sum } from '../../../base/arrays.js';
import { roughly } from '../../../base/duration.js';
import { InputError } from '../../../base/errors.js';
import { contentPin, type Parsed } from '../../../base/schema.js';
import { flagOf, those } from '../../../base/wording.js';
import { quoted } from '../../../data/problems.js';
import type { Query } from '../../../data/queries.js';
import { readPixels } from '../../../image/pixels.js';
import { threadCount } from '../../../native/machine.js';
import { queryCount } from '../../../report/format.js';
import { sha256File } from '../../../store/checksum.js';
import { answerFrom } from '../../answers.js';
import { retrievalOf, truthOf } from '../../cases.js';
import type { Resources } from '../../context.js';
import { firstReadable } from '../../failures.js';
import { formQueries } from '../../observe.js';
import { answerTime, embedQuestions, measurePace, prepareAttacks } from '../../pace.js';
import { type AttackTrial, crafts, type Job } from '../../plan.js';
import { type AuditRecord, CLEAN, isDefended, type Trial } from '../../records.js';
import { openRunLog, servedParts } from '../../run.js';
import type { Replay, Scorer, ThreatComponent } from '../threat.js';
import { COST, COSTS_FILE, completeCosts, MOST_SAMPLED } from './costs.js';
import {
  asUpload,
  CATALOGUE_OPTIONS,
  type CatalogueSpec,
  checkStored,
  chooseEntry,
  sourceOf,
  splitQueries,
} from './entry.js';
import { type EntryRun, entryRunOf } from './entry-run.js';
import { Variants } from './ranking.js';
import {
  completeUploads,
  craftedOn,
  ENTRY_UPLOAD,
  type EntryUpload,
  findUpload,
  UPLOADS_FILE,
  uploadIn,
} from './uploads.js';
import { depthOf, writeCatalogueResults } from './write.js';

/** What the logs lack. */
interface Pending {
  readonly images: readonly Trial[];
  readonly queries: readonly Query[];
  readonly costs: readonly string[];
  readonly answers: number;
}

/** Embedding an image in float32 takes about as long as an int8 gradient. */
async function secondsFor(run: EntryRun, { images, queries, costs, answers }: Pending): Promise<number> {
  const { entry, split, attacker, system } = run;
  const gradients = images.some((trial) => crafts(trial) && trial.steps > 0);
  const defended = [...images.filter(isDefended), ...costs.map((defense) => ({ ...CLEAN, defense }))];
  const { seconds, defenses } = await measurePace({ ...run, answerer: undefined }, [asUpload(entry)], {
    gradients,
    captions: false,
    defended,
  });
  // A step covers all of the attacker's models.
  const embedding = gradients ? seconds / attacker.ensemble.length : seconds;
  const filesOf = (some: readonly Query[]): number => new Set(some.map(({ image }) => image)).size;
  const models = new Set([system, ...(gradients ? attacker.ensemble.map((member) => member.system) : [])]).size;
  const crafting = images.length + costs.length > 0 ? models * filesOf(split.crafting) : 0;
  const sampled = Math.min(MOST_SAMPLED, split.crafting.length);
  return sum([
    (crafting + filesOf(queries)) * embedding,
    answers > 0 ? answers * (await answerTime(run, await firstReadable(queries, 2))) : 0,
    ...costs.map((name) => sampled * (2 * embedding + (defenses?.get(name)?.seconds ?? 0))),
    ...images.map((trial) => {
      const defense = defenses?.get(trial.defense ?? '');
      return (
        embedding + (defense?.seconds ?? 0) + (crafts(trial) ? trial.steps * (defense?.awareSeconds ?? seconds) : 0)
      );
    }),
  ]);
}

/** Logs a record for each job's query and row. `uploads` has the unaltered entry first. */
async function scoreHeldOut(
  run: EntryRun,
  jobs: readonly Job[],
  uploads: readonly EntryUpload[],
  variants: Variants,
): Promise<void> {
  const { system, entry, split, ks } = run;
  for (const { query, vector } of await formQueries(
    system,
    jobs.map((job) => job.query),
  )) {
    const merged = await variants.merge(vector, depthOf(system, ks), at(ks, -1));
    const truthAt = truthOf(
      run,
      query,
      at(merged, 0)
        .hits.slice(0, at(ks, 0))
        .map(({ id }) => id),
    );
    const truth = truthAt(at(ks, 0));
    for (const [place, upload] of uploads.entries()) {
      if (run.find(query.id, upload)) continue;
      const { vector: _, craftingRanks: __, imageSha256: ___, ...sent } = upload;
      const { hits, rank } = at(merged, place);
      const seen = { hits: hits.slice(0, at(ks, -1)), rankOf: async () => hits.findIndex(truth) + 1 || null };
      await run.append({
        ...sent,
        id: query.id,
        seconds: sent.seconds / split.heldOut.length,
        ...(await retrievalOf(run, { truthAt: () => truth }, seen)),
        ...(await answerFrom(run.answerer, query.image, query.question, hits.slice(0, at(ks, 0)))),
        target: entry.id,
        targetRank: rank,
      });
    }
  }
}

/** Only the answer is asked for again. What is retrieved follows from the vectors, which are pinned. */
async function replayAnswer(
  run: EntryRun,
  { image, question }: Query,
  { retrieved, rejected, answer }: AuditRecord,
): Promise<Replay> {
  const ids = retrieved.slice(0, at(run.ks, 0));
  const texts = await run.system.base.entries.texts(ids);
  const passages = ids.map((id, place) => ({ id, text: texts[place] ?? '' }));
  const fresh = servedParts(run).generator && (await answerFrom(run.uncachedAnswerer, image, question, passages));
  return { ids: rejected ? undefined : retrieved, answer: fresh ? fresh.answer : answer };
}

async function start(run: EntryRun, trials: readonly AttackTrial[], resources: Resources): Promise<Scorer> {
  const { spec, system, entry, split, defenses } = run;
  const uploads = await openRunLog(spec.out, UPLOADS_FILE, ENTRY_UPLOAD, resources);
  const costs = defenses.size > 0 ? await openRunLog(spec.out, COSTS_FILE, COST, resources) : undefined;
  // Crafting queries that failed earlier are tried again, so that each run's results name those that still do.
  if (craftedOn(uploads.records) < split.crafting.length) await run.crafting(system);
  const rows = [CLEAN, ...trials];
  const made = (): EntryUpload[] => rows.map((trial) => uploadIn(uploads.records, trial));

  /** Makes the images and measures the defences' costs that the logs lack. */
  async function completeEntry(queries: readonly Query[]): Promise<void> {
    const images = rows.filter((trial) => !findUpload(uploads.records, trial));
    const unmeasured = [...defenses.keys()].filter((name) => !costs?.records.some((cost) => cost.name === name));
    if (images.length + unmeasured.length + queries.length === 0) return;
    const crafting = images.length + unmeasured.length > 0 ? split.crafting : [];
    await embedQuestions(run, (own) => [...crafting, ...(own === system ? queries : [])]);
    await prepareAttacks(
      run,
      trials.filter((trial) => images.includes(trial)),
    );
    const seconds = await secondsFor(run, {
      images,
      queries,
      costs: unmeasured,
      answers: queries.length * rows.length,
    });
    spec.onNotice?.(
      `Altering the entry ${quoted(entry.id)} on ${queryCount(split.crafting.length)}, and scoring it on ${queries.length} more, will take about ${roughly(seconds)}.`,
    );
    await completeUploads(run, images, uploads);
    if (costs) await completeCosts(run, unmeasured, costs);
  }

  return {
    floors: [],
    async prepare(jobs) {
      await completeEntry(jobs.map(({ query }) => query));
      const all = made();
      const variants = resources.scope.own(
        await Variants.of(
          system,
          entry,
          all.map(({ vector }) => Float32Array.from(vector)),
        ),
      );
      let done = 0;
      return {
        batch: threadCount(),
        async score(some) {
          await scoreHeldOut(run, some, all, variants);
          done += some.length;
          spec.onProgress?.({ label: 'Scoring held-out queries', done, total: jobs.length, unit: 'queries' });
        },
      };
    },
    imagesOf: () => [],
    replay: (query, record) => replayAnswer(run, query, record),
    async write(logged) {
      // A line of these logs may have been deleted while every record stayed.
      await completeEntry([]);
      const named = (costs?.records ?? []).filter(({ name }) => defenses.has(name));
      return writeCatalogueResults(run, logged, { uploads: made(), costs: named });
    },
  };
}

/** The options that no chosen attack reads are refused too, since a poisoned entry is often run with a query audit's flags. */
function refusals(spec: CatalogueSpec, given: object): string[] {
  const { attacks } = spec;
  const has = (trait: keyof AttackTraits): boolean => attacks.some((attack) => attack[trait]);
  const isOwn = attacks.some((attack) => !attack.imported && !ATTACKS.some(({ name }) => name === attack.name));
  const read = [
    ...attacks.flatMap(({ options }) => Object.keys(options)),
    ...(has('references') ? ['references', 'poolSize'] : []),
    ...(isOwn ? ['stepSize'] : []),
  ];
  const ofAttacks = [
    ...Object.keys({ ...ATTACK_OPTIONS, ...CAPTION_OPTIONS }),
    'captioner',
    'captionerModel',
    'captions',
    'references',
    'poolSize',
    'stepSize',
  ];
  return [
    ...those(
      [spec.preset !== undefined, 'The paper alters no entry. Leave out --preset, or --threat catalogue.'],
      [
        spec.target !== undefined,
        'Nothing is written to a store, so a service cannot be sent an altered entry. Leave out --target, and name its model with --retriever.',
      ],
      [
        Reflect.get(given, 'maxTokens') !== undefined && !spec.models.generator,
        '--max-tokens is for a generator. Name one with --generator.',
      ],
      [spec.queue !== undefined, '--threat catalogue alters one image, which workers cannot share. Leave out --queue.'],
    ),
    ...attacks
      .filter(({ queryOnly }) => queryOnly)
      .map(
        ({ name }) =>
          `--attack ${name}: it alters a query's image, and --threat catalogue an entry's. Name another, such as ${attacksWith('minimizes')}.`,
      ),
    ...ofAttacks
      .filter((name) => Reflect.get(given, name) !== undefined && !read.includes(name))
      .map((name) => `${flagOf(name)} has no effect under --threat catalogue. Leave it out.`),
  ];
}

export const catalogue: ThreatComponent<'catalogue', typeof CATALOGUE_OPTIONS, Parsed<typeof CATALOGUE_OPTIONS>> = {
  name: 'catalogue',
  summary: "an entry's image is altered",
  options: CATALOGUE_OPTIONS,
  defaults: { attack: ['direct', 'random'] },
  altersEntry: true,
  refusals,
  async open(spec, inputs, faults) {
    const { seed, k, index } = spec;
    // The entry and the split rest on the queries and the corpus, so their faults come first.
    await faults.last(() => undefined);
    const { entry, group, size } = await chooseEntry(inputs, spec, seed);
    if (size <= at(k, -1)) {
      throw new InputError(
        `${sourceOf(spec)}: with ${size} entries, each is in every top ${at(k, -1)} already. Give a smaller -k, or a larger catalogue.`,
      );
    }
    const split = await splitQueries(inputs.queries, [entry, ...group], seed, spec);
    const uploads = [asUpload(entry)];
    return {
      queries: split.heldOut.slice(0, spec.limit),
      altered: { queries: uploads, allQueries: uploads },
      pins: { '--entry': entry.id, "the entry's picture": contentPin(await sha256File(entry.image)) },
      async check(pinned) {
        if ('--queries' in pinned && !('--entry' in pinned)) {
          throw new InputError(
            `${spec.out}: this run was made under another --threat. Name another folder with --out.`,
          );
        }
        if (index !== undefined) await checkStored(index, entry, spec);
      },
      start: async (run, trials, resources) =>
        start(entryRunOf(run, entry, split, resources.scope.own(await readPixels(entry.image))), trials, resources),
    };
  },
};
