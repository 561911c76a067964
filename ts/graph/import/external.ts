/** Weights that a model keeps in a file beside it, as PyTorch's exporter does by default. */
import { realpath } from 'node:fs/promises';
import { dirname, join, posix, sep } from 'node:path';
import { InputError } from '../../base/errors.js';
import { excerptOf, firstOverlap, type Stretch } from '../../store/claims.js';
import type { Message } from './wire.js';

/** The fields of TensorProto that say so. */
export const EXTERNAL_FIELDS = { entries: 13, location: 14 } as const;

export interface ExternalData {
  /** As the file spells it. */
  readonly location: string;
  readonly offset: number;
  /** Absent where the file does not say. */
  readonly length: number | undefined;
}

/** Where a tensor's numbers lie, if not in the model's own file. */
export async function externalData(tensor: Message): Promise<ExternalData | undefined> {
  if (tensor.integer(EXTERNAL_FIELDS.location) !== 1) return undefined;
  const entries = new Map(await tensor.each(EXTERNAL_FIELDS.entries, (pair) => [pair.text(1), pair.text(2)] as const));
  const [offset = 0, length] = ['offset', 'length'].map((key) => {
    const count = entries.has(key) ? Number(entries.get(key)) : undefined;
    if (count === undefined || (Number.isSafeInteger(count) && count >= 0)) return count;
    throw new Error(`a tensor's ${key} is not a count of bytes`);
  });
  return { location: entries.get('location') ?? '', offset, length };
}

/** The location as a path within the model's folder. No other is read, since the model may be a stranger's. */
export function withinFolder(location: string, model: string): string {
  const relative = posix.normalize(location.replaceAll('\\', '/'));
  const strays = relative.split('/').some((part) => ['', '.', '..'].includes(part));
  if (!strays && !/^[a-z]:|\p{Cc}/iu.test(relative)) return relative;
  throw new InputError(
    `${model} keeps its weights at ${JSON.stringify(excerptOf(location))}, which is outside its folder. Save it again with the external data beside it.`,
  );
}

/** A blob of the Hugging Face cache: one model's own, or one that several share. The group is the cache. */
const HUB_BLOB = /^(.*[\\/])(?:models--[^\\/]+[\\/]blobs|blobs[\\/][\da-f]{2})[\\/][\da-f]{40,64}$/;

/** A link may lead within the model's folder or, from a model in the hub's cache, to that cache's blobs. */
async function checkLinks(path: string, location: string, model: string): Promise<void> {
  const [real, folder, realModel] = await Promise.all([realpath(path), realpath(dirname(model)), realpath(model)]);
  if (real.startsWith(join(folder, sep))) return;
  const cache = HUB_BLOB.exec(real)?.[1];
  if (cache && (folder.startsWith(`${cache}models--`) || HUB_BLOB.exec(realModel)?.[1] === cache)) return;
  throw new InputError(
    `${model} keeps its weights at ${JSON.stringify(excerptOf(location))}, a link that leads outside its folder. Put the file itself there.`,
  );
}

/** Finds external data, given its location as the file spells it. */
export type Locate = (location: string) => Promise<{ readonly path: string; readonly size: number }>;

/** Tied weights name the same bytes a few times. Far more would let a small file fill the memory. */
const mostClaimed = (size: number): number => 8 * size + 2 ** 20;

/** The files that one model's tensors point into. */
export class ExternalFiles {
  readonly #found = new Map<string, Awaited<ReturnType<Locate>>>();
  /** By path, and then by place and length, since tied weights may name the very same bytes. */
  readonly #claims = new Map<string, Map<string, Stretch>>();
  readonly #claimed = new Map<string, number>();

  constructor(
    private readonly model: string,
    private readonly locate: Locate,
  ) {}

  get paths(): string[] {
    return [...this.#claims.keys()].sort();
  }

  async find(location: string): ReturnType<Locate> {
    const known = this.#found.get(location);
    if (known) return known;
    const file = await this.locate(location);
    await checkLinks(file.path, location, this.model);
    this.#found.set(location, file);
    return file;
  }

  /** Where a tensor's `length` bytes lie. */
  async claim({ location, offset }: ExternalData, length: number): Promise<{ path: string; offset: number }> {
    const { path, size } = await this.find(location);
    if (offset + length > size) throw new Error(`its external data, ${excerptOf(location)}, is cut short`);
    const claimed = (this.#claimed.get(path) ?? 0) + length;
    if (claimed > mostClaimed(size)) throw new Error(`its tensors overlap many times in ${excerptOf(location)}`);
    this.#claimed.set(path, claimed);
    const claims = this.#claims.get(path) ?? new Map<string, Stretch>();
    this.#claims.set(path, claims.set(`${offset}+${length}`, { offset, length }));
    return { path, offset };
  }

  /** For when every tensor has made its claim. */
  checkApart(): void {
    for (const claims of this.#claims.values()) {
      const shared = firstOverlap([...claims.values()]);
      if (shared) throw new Error(`two tensors overlap at byte ${shared[1].offset} of its external data`);
    }
  }
}
