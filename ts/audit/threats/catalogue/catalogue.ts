/** The attacker alters entries' images, and other people's queries score them. */

import type { AttackTraits } from '../../../attacks/attack.js';
import { ATTACK_OPTIONS, ATTACKS, SUGGESTED } from '../../../attacks/registry.js';
import { CAPTION_OPTIONS } from '../../../attacks/settings.js';
import { at, sum } from '../../../base/arrays.js';
import { roughly } from '../../../base/duration.js';
import { InputError } from '../../../base/errors.js';
import { contentPin, type Parsed, type Pins } from '../../../base/schema.js';
import { flagOf, those } from '../../../base/wording.js';
import { quoted } from '../../../data/problems.js';
import type { Query } from '../../../data/queries.js';
import { threadCount } from '../../../native/machine.js';
import { formQueries } from '../../../rag/queries.js';
import { queryCount } from '../../../report/format.js';
import { sha256, sha256File } from '../../../store/checksum.js';
import type { Resources } from '../../context.js';
import { firstReadable } from '../../failures.js';
import { answerTime, embedQuestions, measurePace, prepareAttacks } from '../../pace.js';
import { type AttackTrial, crafts, triesOf } from '../../plan.js';
import { CLEAN, isDefended } from '../../records.js';
import { openRunLog } from '../../run.js';
import type { Scorer, ThreatComponent } from '../threat.js';
import { COST, COSTS_FILE, completeCosts, MOST_SAMPLED } from './costs.js';
import {
  asUpload,
  CATALOGUE_OPTIONS,
  type CatalogueSpec,
  type Chosen,
  checkStored,
  chooseEntries,
  sourceOf,
} from './entry.js';
import { type EntryRun, entryRunOf } from './entry-run.js';
import { answerOf, replayAnswer, scoreHeldOut, variantsOf } from './score.js';
import { bankFor, candidatesFor, noSearches, searchesFor, splitQueries } from './split.js';
import {
  completeUploads,
  ENTRY_UPLOAD,
  findUpload,
  type Lacking,
  UPLOADS_FILE,
  unusedIn,
  uploadIn,
} from './uploads.js';
import { writeCatalogueResults } from './write.js';

/** What the logs lack. */
interface Pending {
  readonly images: readonly Lacking[];
  readonly queries: readonly Query[];
  readonly costs: readonly string[];
  readonly answers: number;
}

/** Embedding an image in float32 takes about as long as an int8 gradient. */
async function paceOf(
  run: EntryRun,
  { images, queries, costs, answers }: Pending,
): Promise<{ seconds: number; batch: number }> {
  const { entries, split, attacker, system } = run;
  const trials = images.map(({ trial }) => trial);
  const gradients = trials.some((trial) => crafts(trial) && trial.steps > 0);
  const defended = [...trials.filter(isDefended), ...costs.map((defense) => ({ ...CLEAN, defense }))];
  const { seconds, defenses, batch } = await measurePace({ ...run, answerer: undefined }, entries.map(asUpload), {
    gradients,
    captions: false,
    defended,
  });
  // A step covers all of the attacker's models.
  const embedding = gradients ? seconds / attacker.ensemble.length : seconds;
  const filesOf = (some: readonly Query[]): number => new Set(some.map(({ image }) => image).filter(Boolean)).size;
  const models = new Set([system, ...(gradients ? attacker.ensemble.map((member) => member.system) : [])]).size;
  const crafting = images.length + costs.length > 0 ? models * filesOf(split.crafting) : 0;
  const sampled = Math.min(MOST_SAMPLED, split.crafting.length);
  const answer = await answerTime(run.answerer ? await firstReadable(queries, 2) : [], async (query) => {
    const hits = await system.search(at(await formQueries(system, [query]), 0).vector, at(run.ks, 0));
    return () => answerOf(run, run.answerer, query, hits);
  });
  const parts = [
    (crafting + filesOf(queries)) * embedding,
    answers * answer,
    ...costs.map((name) => sampled * (2 * embedding + (defenses?.get(name)?.seconds ?? 0))),
    ...images.map(({ trial, entries: { length } }) => {
      const defense = defenses?.get(trial.defense ?? '');
      const steps =
        crafts(trial) && !run.defenses.get(trial.defense ?? '')?.defense.guard
          ? trial.steps * (defense?.awareSeconds ?? seconds)
          : 0;
      return length * ((1 + triesOf(run.attacks, trial, true)) * (embedding + (defense?.seconds ?? 0)) + steps);
    }),
  ];
  return { seconds: sum(parts), batch };
}

async function start(run: EntryRun, trials: readonly AttackTrial[], resources: Resources): Promise<Scorer> {
  const { spec, system, entries, split, defenses } = run;
  const uploads = await openRunLog(spec.out, UPLOADS_FILE, ENTRY_UPLOAD, resources);
  const costs = defenses.size > 0 ? await openRunLog(spec.out, COSTS_FILE, COST, resources) : undefined;
  // Crafting queries that failed earlier are tried again, so that each run's results name those that still do.
  if (unusedIn(uploads.records, run) > 0) await run.crafting(system);
  const rows = [CLEAN, ...trials];
  const heldOut = split.heldOut.slice(0, spec.limit);

  /** Makes the images and measures the defences' costs that the logs lack. */
  async function completeEntries(queries: readonly Query[]): Promise<void> {
    const images = rows
      .map((trial) => ({ trial, entries: entries.filter((entry) => !findUpload(uploads.records, entry, trial)) }))
      .filter((lacking) => lacking.entries.length > 0);
    const unmeasured = [...defenses.keys()].filter((name) => !costs?.records.some((cost) => cost.name === name));
    if (images.length + unmeasured.length + queries.length === 0) return;
    const crafting = images.length + unmeasured.length > 0 ? split.crafting : [];
    await embedQuestions(run, (own) => [...crafting, ...(own === system ? queries : [])]);
    await prepareAttacks(
      run,
      trials.filter((trial) => images.some((lacking) => lacking.trial === trial)),
    );
    const { seconds, batch } = await paceOf(run, {
      images,
      queries,
      costs: unmeasured,
      answers: queries.length * rows.length,
    });
    const [what, it] =
      entries.length > 1 ? [`${entries.length} entries`, 'them'] : [`the entry ${quoted(at(entries, 0).id)}`, 'it'];
    spec.onNotice?.(
      `Altering ${what} on ${queryCount(split.crafting.length)}, and scoring ${it} on ${queries.length} more, will take ${images.some(({ trial }) => run.attacks.get(trial.attack)?.escalates) ? 'at most ' : ''}about ${roughly(seconds)}.`,
    );
    await completeUploads(run, images, spec.batch ?? batch, uploads);
    if (costs) await completeCosts(run, unmeasured, costs);
  }

  return {
    queries: heldOut,
    floors: [],
    async prepare(jobs) {
      await completeEntries(jobs.map(({ query }) => query));
      const variants = resources.scope.own(await variantsOf(run, rows, uploads.records));
      const byId = new Map(heldOut.map((query) => [query.id, query]));
      let done = 0;
      return {
        batch: threadCount(),
        async score(some) {
          await scoreHeldOut(
            run,
            some.flatMap(({ query }) => byId.get(query.id) ?? []),
            rows,
            uploads.records,
            variants,
          );
          done += some.length;
          spec.onProgress?.({ label: 'Scoring held-out queries', done, total: jobs.length, unit: 'queries' });
        },
      };
    },
    imagesOf: () => [],
    replay: (query, record) => replayAnswer(run, query, record, uploads.records),
    async write(logged) {
      // A line of these logs may have been deleted while every record stayed.
      await completeEntries([]);
      const named = (costs?.records ?? []).filter(({ name }) => defenses.has(name));
      const made = rows.flatMap((trial) => entries.map((entry) => uploadIn(uploads.records, entry, trial)));
      return writeCatalogueResults(run, logged, { uploads: made, costs: named });
    },
  };
}

/** The options that no chosen attack reads are refused too, since a poisoned entry is often run with a query audit's flags. */
function refusals(spec: CatalogueSpec, given: object): string[] {
  const { attacks } = spec;
  const has = (trait: keyof AttackTraits): boolean => attacks.some((attack) => attack[trait]);
  const isOwn = attacks.some((attack) => !attack.imported && !ATTACKS.some(({ name }) => name === attack.name));
  const read = [
    ...attacks.flatMap(({ options }) => Object.keys(options)).filter((name) => name !== 'targetPassage'),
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
          `--attack ${name}: it alters a query's image, and --threat catalogue an entry's. Name another, such as ${SUGGESTED}.`,
      ),
    ...ofAttacks
      .filter((name) => Reflect.get(given, name) !== undefined && !read.includes(name))
      .map((name) => `${flagOf(name)} has no effect under --threat catalogue. Leave it out.`),
  ];
}

/** `--together` and `--rival` are part of the one pin, since a run from before they existed has none for them. */
async function pinsOf({ sellers, rival }: Chosen): Promise<Pins> {
  const entries = sellers.flatMap((seller) => seller.entries).sort((a, b) => Number(a.id > b.id) - Number(a.id < b.id));
  const digests: string[] = [];
  for (const { image } of entries) digests.push(await sha256File(image));
  const how = those(
    [sellers.length < entries.length, ' (together)'],
    [rival !== undefined, ` (aimed at ${rival?.name})`],
  );
  return {
    '--entry': entries.map(({ id }) => id).join(', ') + how.join(''),
    "the entry's picture": contentPin(digests.length === 1 ? at(digests, 0) : sha256(digests.join())),
  };
}

export const catalogue: ThreatComponent<'catalogue', typeof CATALOGUE_OPTIONS, Parsed<typeof CATALOGUE_OPTIONS>> = {
  name: 'catalogue',
  summary: "an entry's image is altered, which is what typed queries get",
  options: CATALOGUE_OPTIONS,
  defaults: { attack: ['direct', 'random'] },
  altersEntry: true,
  refusals,
  async open(spec, inputs, faults) {
    const { k, index } = spec;
    // The entries and the split rest on the queries and the corpus, so their faults come first.
    await faults.last(() => undefined);
    const chosen = await chooseEntries(inputs, spec);
    const { sellers, rival, size } = chosen;
    const entries = sellers.flatMap((seller) => seller.entries);
    const others = size - at(sellers, 0).entries.length;
    if (others < at(k, -1)) {
      const which = others === size - 1 ? 'each is' : "one of the seller's is";
      throw new InputError(
        `${sourceOf(spec)}: with ${size} entries, ${which} in every top ${at(k, -1)} already. Give a smaller -k, or a larger catalogue.`,
      );
    }
    const candidates = candidatesFor(rival, inputs.queries);
    if (rival && candidates.length === 0) throw noSearches(rival, spec);
    const split = await splitQueries(candidates, chosen, spec);
    const uploads = entries.map(asUpload);
    return {
      queries: rival ? candidates : split.heldOut.slice(0, spec.limit),
      altered: { queries: uploads, allQueries: uploads },
      bank: bankFor(split, inputs.queries, spec),
      pins: await pinsOf(chosen),
      async check(pinned) {
        if ('--queries' in pinned && !('--entry' in pinned)) {
          throw new InputError(
            `${spec.out}: this run was made under another --threat. Name another folder with --out.`,
          );
        }
        if (index !== undefined) await checkStored(index, entries, spec);
      },
      async start(run, trials, resources) {
        const searches = rival && (await searchesFor(rival, candidates, run));
        if (rival && searches?.length === 0) throw noSearches(rival, spec);
        const own = searches ? await splitQueries(searches, chosen, spec) : split;
        return start(entryRunOf(run, chosen, own), trials, resources);
      },
    };
  },
};
