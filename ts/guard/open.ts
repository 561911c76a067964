/** A stored guard at work: on an index, on new entries, and in a service. */

import { at, chunks } from '../base/arrays.js';
import { badArgument, InputError } from '../base/errors.js';
import { lazy } from '../base/lazy.js';
import { nonEmpty } from '../base/options.js';
import { type Given, type Parsed, parseOptions } from '../base/schema.js';
import { Scope } from '../base/scope.js';
import type { TaskOptions } from '../base/task.js';
import { readCheckedCorpus } from '../data/checked.js';
import type { Entry } from '../data/corpus.js';
import type { ImageInput } from '../image/pixels.js';
import { isUsable, type Vector } from '../metrics/vectors.js';
import { embedImages, embedTexts } from '../models/embed.js';
import { Encoder } from '../models/encoder.js';
import { exactName } from '../models/recorded.js';
import { checkImageInput, checkText } from '../models/retriever.js';
import { threadCount } from '../native/machine.js';
import { findIndexManifest } from '../rag/folder/format.js';
import { fuse } from '../rag/fusion.js';
import { checkSource, folderOf, type Source } from '../rag/stores/registry.js';
import { System } from '../rag/system.js';
import { Jobs } from '../screen/concurrency.js';
import type { Search } from './bank.js';
import { checkGuardable, entriesOf, type GuardSummary, sellersAmong, summaryOf } from './build.js';
import { type GuardManifest, readGuard, type StoredGuard } from './format.js';
import { Guard, type GuardVerdict, type Judged } from './guard.js';
import { CHECK_OPTIONS, OPEN_OPTIONS } from './options.js';
import { type Standing, Survey } from './survey.js';

type Opening = Parsed<typeof OPEN_OPTIONS> & TaskOptions;

/** A K-th score that is lower by more than this has fallen, and has not only been rounded otherwise. */
const FALLEN = 1e-4;
/** An index that has grown this many times over would set a much lower limit. */
const OUTGROWN = 2;

async function checkModel(folder: string, { model }: GuardManifest, encoder: Encoder): Promise<Encoder> {
  if ((await encoder.fingerprint()) === model.fingerprint && encoder.tokenizerDigest() === model.tokenizer)
    return encoder;
  throw new InputError(
    `${folder}: this guard is stale. It was made with ${await exactName(model)} (${model.fingerprint.slice(0, 8)}), and the model is now ${encoder.name} (${(await encoder.fingerprint()).slice(0, 8)}). Make it again with "ragproof guard build".`,
  );
}

/** The index as it is now, against the guard's bank and limits. It says so where the stored guard no longer fits. */
export async function standingOf(
  folder: string,
  { manifest, bank, tops }: StoredGuard,
  system: System,
  sellers: ReadonlyMap<string, string> | undefined,
  task: TaskOptions,
): Promise<Standing> {
  const { k, limits, index, fusion, textWeight } = manifest;
  await checkModel(folder, manifest, system.encoder);
  if (system.manifest.fusion !== fusion || system.manifest.textWeight !== textWeight) {
    throw new InputError(
      `${folder}: this guard is stale, since the index now adds an entry's image and text in another way. Make it again with "ragproof guard build".`,
    );
  }
  checkGuardable(system, k);
  const standing = await new Survey(system.base.entries, bank.vectors, k, task).standing(
    limits,
    sellers && ((id) => sellers.get(id)),
  );
  const fallen = standing.tops.filter(
    (top, place) => (top[k - 1]?.[1] ?? -1) < (tops[place]?.[k - 1]?.[1] ?? -1) - FALLEN,
  ).length;
  const again = 'These verdicts are on the index as it is now. Make the guard again for those that use it alone.';
  if (fallen > 0) {
    task.onNotice?.(
      `Warning: ${folder} is stale. Entries have gone, so ${fallen} of its ${tops.length} searches are easier to enter than it knows. ${again}`,
    );
  } else if (system.manifest.entries > OUTGROWN * index.entries) {
    task.onNotice?.(
      `Warning: ${folder} is stale. The index has grown from ${index.entries} entries to ${system.manifest.entries}, so a new guard would have a lower limit.`,
    );
  }
  return standing;
}

/** The guard's own index, if that is a folder that has changed since. */
async function changedIndex(
  folder: string,
  { index }: GuardManifest,
  { onNotice }: TaskOptions,
): Promise<string | undefined> {
  const now = index.isFolder ? await findIndexManifest(index.name) : undefined;
  if (!now)
    onNotice?.(
      `${folder} is taken to fit its index. If entries have been removed or replaced since it was made, name the index with --index.`,
    );
  return now && now.corpus !== index.corpus ? index.name : undefined;
}

interface Opened {
  readonly stored: StoredGuard;
  readonly guard: Guard;
  readonly by: string | undefined;
  /** Set where the index was read. */
  readonly surveyed?: {
    readonly entries: readonly Entry[];
    readonly sellers: ReadonlyMap<string, string> | undefined;
  } & Standing;
  /** As the index makes them. The model loads at the first call. */
  vectorsOf(
    entries: readonly { readonly text: string; readonly image?: ImageInput | undefined }[],
    task: TaskOptions,
  ): Promise<Vector[]>;
}

async function open(folder: string, options: Opening, scope: Scope): Promise<Opened> {
  const stored = await readGuard(folder);
  const { manifest, bank } = stored;
  const { precision, fusion, textWeight } = manifest;
  const by = options.by ?? manifest.by;
  checkSource(options.index, options);
  const index: Source | undefined = options.index ?? (await changedIndex(folder, manifest, options));
  let surveyed: Opened['surveyed'];
  if (index !== undefined) {
    const ofStore = folderOf(index) === undefined && {
      fusion,
      textWeight,
      retriever: options.retriever ?? manifest.model.name,
    };
    using system = await System.open(index, { ...options, ...ofStore, groupBy: by });
    const entries = await entriesOf(system);
    const sellers = by === undefined ? undefined : sellersAmong(entries, by);
    surveyed = { entries, sellers, ...(await standingOf(folder, stored, system, sellers, options)) };
  }
  const sellers = surveyed?.sellers ?? (by === undefined ? undefined : sellersAmong(stored.entries, by));
  const guard = scope.own(
    await Guard.of(manifest, bank.vectors, surveyed?.tops ?? stored.tops, (id) =>
      surveyed?.held.has(id) ? undefined : sellers?.get(id),
    ),
  );
  const encoder = lazy(async () =>
    checkModel(folder, manifest, scope.own(await Encoder.load(options.retriever ?? manifest.model.name, options))),
  );
  const vectorsOf: Opened['vectorsOf'] = async (entries, { signal }) => {
    const [model, task] = [await encoder(), { precision, signal, what: 'entries' }];
    const images = await embedImages(
      model,
      entries.flatMap(({ image }) => (image === undefined ? [] : [image])),
      task,
    );
    const { embeddings: texts } = await embedTexts(model, entries.map(({ text }) => text).filter(Boolean), task);
    return entries.map(({ text, image }) => {
      const [seen, words] = [image === undefined ? undefined : images.shift(), text === '' ? undefined : texts.shift()];
      return seen ? fuse(fusion, seen, words, textWeight).vector : (words ?? new Float32Array());
    });
  };
  return { stored, guard, by, vectorsOf, ...(surveyed && { surveyed }) };
}

export type GuardCheckOptions = Given<typeof CHECK_OPTIONS> & TaskOptions;

export interface HeldEntry {
  readonly entry: Entry;
  readonly verdict: GuardVerdict;
  readonly searches: readonly Search[];
}

export interface GuardCheck {
  /** Its `entries` and `held` are those that were checked. */
  readonly summary: GuardSummary;
  readonly verdicts: readonly GuardVerdict[];
  /** Those that capture most come first. */
  readonly held: readonly HeldEntry[];
}

async function judgeNew(
  { guard, by, vectorsOf }: Opened,
  entries: readonly Entry[],
  task: TaskOptions,
): Promise<Judged[]> {
  const sellers = by === undefined ? undefined : sellersAmong(entries, by);
  const judged: Judged[] = [];
  for (const some of chunks(entries, threadCount())) {
    const vectors = await vectorsOf(some, task);
    for (const [place, { id }] of some.entries())
      judged.push(await guard.judge(id, at(vectors, place), sellers?.get(id)));
    task.onProgress?.({ label: 'Checking', done: judged.length, total: entries.length, unit: 'entries' });
  }
  return judged;
}

/** Judges each entry of `corpus`, or else of `index`. */
export async function checkGuard(given: GuardCheckOptions): Promise<GuardCheck> {
  const { signal, onNotice, onProgress } = given ?? {};
  const options = { ...parseOptions(CHECK_OPTIONS, given), signal, onNotice, onProgress };
  if (options.corpus === undefined && options.index === undefined)
    throw new InputError('There is nothing to check. Give --index for its entries, or --corpus for new ones.');
  const fresh = options.corpus === undefined ? undefined : await readCheckedCorpus(options.corpus, options);
  using scope = new Scope();
  const opened = await open(options.guard, options, scope);
  const { guard, stored, surveyed } = opened;
  const entries = fresh ?? surveyed?.entries ?? [];
  const judged = fresh
    ? await judgeNew(opened, fresh, options)
    : entries.map(({ id }) => {
        const held = surveyed?.held.get(id);
        return guard.verdictOn(
          id,
          held ?? surveyed?.admitted.get(id) ?? [],
          surveyed?.sellers?.get(id),
          held !== undefined,
        );
      });
  const held = judged
    .flatMap(({ verdict, places }, row) =>
      verdict.verdict === 'held'
        ? { entry: at(entries, row), verdict, searches: places.map((place) => at(stored.bank.searches, place)) }
        : [],
    )
    .sort((a, b) => b.verdict.captured - a.verdict.captured);
  return {
    summary: summaryOf(guard.rules, entries.length, held.length),
    verdicts: judged.map(({ verdict }) => verdict),
    held,
  };
}

export type GuardOptions = Given<typeof OPEN_OPTIONS> & TaskOptions;

/** An entry that is about to go in. Give its `vector` if you have it, and otherwise its `image`, its `text` or both. */
export interface Submission {
  /** It replaces any entry with this id. */
  readonly id?: string | undefined;
  readonly vector?: ArrayLike<number> | undefined;
  readonly image?: ImageInput | undefined;
  readonly text?: string | undefined;
  /** Needed where sellers share a limit. */
  readonly seller?: string | undefined;
}

export interface OpenGuard {
  readonly summary: GuardSummary;
  /** The bound assumes that a submitter learns only `forSubmitter`. With the scores, one could steer an entry around the bank. */
  check(
    entry: Submission,
    task?: Pick<TaskOptions, 'signal'>,
  ): Promise<GuardVerdict & { readonly forSubmitter: Pick<GuardVerdict, 'id' | 'verdict'> }>;
  /** Frees the bank and the model. Calls in flight fail. */
  dispose(): void;
}

/** Any number of calls may be in flight. */
export async function openGuard(folder: string, given: GuardOptions = {}): Promise<OpenGuard> {
  const { signal, onNotice, onProgress } = given;
  const scope = new Scope();
  const free = (): void => scope[Symbol.dispose]();
  const options = { ...parseOptions(OPEN_OPTIONS, given), signal, onNotice, onProgress };
  const { guard, by, stored, surveyed, vectorsOf } = await open(nonEmpty('guard', folder), options, scope).catch(
    (error: unknown) => {
      free();
      throw error;
    },
  );
  const { dimensions, index } = stored.manifest;
  const jobs = new Jobs('The guard has been disposed. Open it again.', free);
  let unnamed = 0;

  async function vectorOf({ vector, image, text = '' }: Submission, task: TaskOptions): Promise<Vector> {
    if (vector === undefined) {
      if (image === undefined && text === '')
        throw new InputError('There is nothing to check. Give a vector, an image or a text.');
      return at(
        await vectorsOf(
          [{ text: checkText('text', text), image: image === undefined ? image : checkImageInput('image', image) }],
          task,
        ),
        0,
      );
    }
    const values = vector?.length === dimensions ? Float32Array.from(vector) : undefined;
    if (values && isUsable(values)) return values;
    throw new InputError(
      `Expected ${dimensions} finite numbers for vector, not all 0, as the guard's model gives them.`,
    );
  }

  return {
    summary: summaryOf(guard.rules, surveyed?.entries.length ?? index.entries, surveyed?.held.size ?? 0),
    check: (entry, task = {}) =>
      jobs.run(task.signal, async (either) => {
        if (typeof entry !== 'object' || entry === null) throw badArgument('the entry', 'an object', entry);
        const { id = '', seller } = entry;
        if (by !== undefined && typeof seller !== 'string')
          throw badArgument('seller', `the entry's ${by}, since sellers share a limit`, seller);
        // Entries with no id replace nothing, so each counts against its seller.
        const key = checkText('id', id) || `\0${unnamed++}`;
        const { verdict } = await guard.judge(key, await vectorOf(entry, { signal: either }), seller?.normalize());
        return { ...verdict, id, forSubmitter: { id, verdict: verdict.verdict } };
      }),
    dispose: () => void jobs.close(),
  };
}
