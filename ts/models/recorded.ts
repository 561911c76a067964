/** Finds the model that an index, a database or a threshold was made with, after its branch on the hub has moved. */
import { InputError } from '../base/errors.js';
import type { TaskOptions } from '../base/task.js';
import { atCommit, cachedSources, type ModelSource, openModelSource } from './hub/source.js';
import { openSurrogate } from './surrogate.js';
import type { ImageEncoder } from './tower.js';

/** What a manifest says of its model. */
interface RecordedModel {
  readonly name: string;
  readonly fingerprint: string;
  /** Only a hub model has one, and not every manifest records it. */
  readonly commit?: string | undefined;
}

/** By name and fingerprint: the models of the built-in patch database and noise threshold, and so of users' copies of those. */
const BUILT_IN_COMMITS = new Map([
  [
    'facebook/dinov2-small cd946f890e6c441979b2d0173846543c18363b16c6575622d0d37694724c478e',
    'ed25f3a31f01632728cabb09d1542f84ab7b0056',
  ],
  [
    'google/siglip-base-patch16-224 929d20e2f06b832075b73ed78211397f85b14399f13c1d56f01d537cab2ec374',
    '7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed',
  ],
]);

export function commitOf({ name, fingerprint, commit }: RecordedModel): string | undefined {
  return commit ?? BUILT_IN_COMMITS.get(`${name} ${fingerprint}`);
}

type Open<T> = (source: ModelSource, task: TaskOptions) => Promise<T>;

function passOver(error: unknown): undefined {
  if (!(error instanceof InputError)) throw error;
}

/** An encoder holds no memory until it is used, so those that do not fit are only dropped. */
async function findCached<T extends ImageEncoder>(
  { name, fingerprint }: RecordedModel,
  open: Open<T>,
  task: TaskOptions,
): Promise<T | undefined> {
  for (const source of await cachedSources(name)) {
    const encoder = await open(source, task).catch(passOver);
    if ((await encoder?.fingerprint().catch(passOver)) === fingerprint) return encoder;
  }
  return undefined;
}

/** The recorded model: from the cache, or else at its commit, or else whatever its name gives now, which the caller checks. */
export async function loadRecorded<T extends ImageEncoder>(
  recorded: RecordedModel,
  open: Open<T>,
  task: TaskOptions,
): Promise<T> {
  const { name } = recorded;
  const cached = await findCached(recorded, open, task);
  if (cached) return cached;
  const commit = commitOf(recorded);
  // A mirror may hold only main, and a repository's history may have been squashed.
  const pinned = commit && (await openModelSource(atCommit(name, commit), task).catch(passOver));
  return open(pinned ? { ...pinned, name } : await openModelSource(name, task), task);
}

/** What a user types to get the recorded model: `id@commit`, where the commit is recorded or the cache holds it. */
export async function exactName(recorded: RecordedModel): Promise<string> {
  const commit = commitOf(recorded) ?? (await findCached(recorded, openSurrogate, {}))?.source.commit;
  return commit ? atCommit(recorded.name, commit) : recorded.name;
}
