/** Reads and checks what an audit of one entry needs, before any slow work. */
import type { ChosenAttack } from '../../attacks/catalogue.js';
import { InputError } from '../../base/errors.js';
import type { Entry } from '../../data/corpus.js';
import { quoted } from '../../data/problems.js';
import { readIndexManifest } from '../../rag/index-format.js';
import { readEntries } from '../../rag/knowledge-base.js';
import { folderOf, openStore, type Source } from '../../rag/stores/source.js';
import { sha256File } from '../../store/checksum.js';
import { type Inputs, readInputs } from '../inputs.js';
import type { AuditOptions, Choices } from '../options.js';
import { checkPinned, content } from '../pins.js';
import { asUpload, checkStored, chooseEntry, inSeededOrder, type Pictured, sourceOf } from './entry.js';
import { type Split, splitQueries } from './split.js';

const DRAWN_AT_ONCE = 1024;

/** Its `queries` are the held-out ones within the limit. */
export interface Brief extends Inputs {
  readonly entry: Pictured;
  readonly split: Split;
}

interface Chosen {
  readonly entry: Pictured;
  /** The entries that stand for the same thing. */
  readonly group: readonly Entry[];
  readonly size: number;
}

/** Of a store, only the entries that could be chosen are kept. */
async function chooseInStore(
  index: Source,
  { grouping }: Inputs,
  options: AuditOptions,
  seed: number,
): Promise<Chosen> {
  using store = await openStore(index, { ...options, onNotice: undefined });
  const named: Entry[] = [];
  let drawn: Entry[] = [];
  let size = 0;
  for await (const each of store.list()) {
    size++;
    if (each.id === options.entry) named.push(each);
    else if (each.image !== undefined && drawn.push(each) === DRAWN_AT_ONCE)
      drawn = inSeededOrder(drawn, seed, ({ id }) => id).slice(0, 1);
  }
  const entry = await chooseEntry([...named, ...drawn], options, seed);
  return { entry, group: [...(await store.get(grouping?.widen([entry.id]) ?? [])).values()], size };
}

async function choose(inputs: Inputs, options: AuditOptions, seed: number): Promise<Chosen> {
  const { index } = options;
  const folder = index === undefined ? '' : folderOf(index);
  if (folder === undefined) return chooseInStore(index ?? '', inputs, options, seed);
  const entries = inputs.corpus ?? (await readEntries(folder, await readIndexManifest(folder)));
  const entry = await chooseEntry(entries, options, seed);
  const ids = new Set(inputs.grouping?.widen([entry.id]));
  return { entry, group: entries.filter(({ id }) => ids.has(id)), size: entries.length };
}

async function inspected(
  { attacks, settings }: Choices,
  entry: Pictured,
  options: AuditOptions,
): Promise<Map<string, ChosenAttack>> {
  const uploads = [asUpload(entry)];
  const checked = new Map<string, ChosenAttack>();
  for (const [name, attack] of attacks) {
    const own = await attack.inspect?.(uploads, uploads, settings.epsilons, options).catch((error: unknown) => {
      if (!(error instanceof InputError)) throw error;
      throw new InputError(`${error.message} Under --threat catalogue, the entry ${quoted(entry.id)} is that query.`);
    });
    checked.set(name, own ?? attack);
  }
  return checked;
}

export async function readBrief(options: AuditOptions, choices: Choices): Promise<Brief> {
  const { settings } = choices;
  const { seed, limit, k } = settings;
  const all = await readInputs(options, {
    ...choices,
    attacks: new Map(),
    settings: { ...settings, limit: undefined },
  });
  const { entry, group, size } = await choose(all, options, seed);
  if (size <= Math.max(...k)) {
    throw new InputError(
      `${sourceOf(options)}: with ${size} entries, each is in every top ${Math.max(...k)} already. Give a smaller -k, or a larger catalogue.`,
    );
  }
  const split = await splitQueries(all.queries, [entry, ...group], seed, options);
  const pinned = {
    ...all.pinned,
    '--threat': settings.threat,
    '--entry': entry.id,
    "the entry's picture": content(await sha256File(entry.image)),
    '--craft-on': options.craftOn ?? 'the default',
  };
  const attacks = await inspected(choices, entry, options);
  return { ...all, queries: split.heldOut.slice(0, limit), attacks, pinned, entry, split };
}

/** The checks that need the run's folder or the model. They come before anything is pinned, so a fault can be mended. */
export async function checkBrief(options: AuditOptions, { entry, pinned }: Brief): Promise<void> {
  const { out, index } = options;
  const before = await checkPinned(out, {});
  // Other audits pin their threat only with their first attack.
  if ('--queries' in before && !('--entry' in before)) {
    throw new InputError(`${out}: this run was made under another --threat. Name another folder with --out.`);
  }
  if (index !== undefined) await checkStored(index, entry, options);
  await checkPinned(out, pinned);
}
