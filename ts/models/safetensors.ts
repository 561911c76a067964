import { open } from 'node:fs/promises';
import { z } from 'zod';
import { fileError, InputError } from '../base/errors.js';
import type { StoredRun } from '../native/session.js';
import { countOf, excerptOf, firstOverlap, MOST_AXES, type Stretch } from '../store/claims.js';
import { checkNesting } from './json.js';

/** Room for about 100,000 tensors. The format allows 100 MB, which would take many seconds to refuse. */
const LONGEST_HEADER = 16 * 2 ** 20;
const PREFIX = 8;

const ENCODINGS = new Map<string, StoredRun['encoding']>([
  ['F32', 'float32'],
  ['F16', 'float16'],
  ['BF16', 'bfloat16'],
]);
/** The types that anything here reads, with their bits. */
const NUMERIC = /^(?:[FIU]|BF)(8|16|32|64)$/;

const count = z.int().nonnegative();
const ENTRY = z.object({
  dtype: z.string().regex(/^\w{1,32}$/),
  shape: z.array(count),
  data_offsets: z.tuple([count, count]),
});

/** Its offset is from the start of the file. */
export interface StoredTensor extends Stretch {
  readonly shape: readonly number[];
  readonly dtype: string;
  /** Absent when the tensor is not of a floating-point type that can be read. */
  readonly run?: StoredRun;
}

function damaged(path: string, cause: string): InputError {
  return new InputError(`${path}: not a whole safetensors file (${cause}). Fetch or copy it again.`);
}

/** Where the header ends, given the file's first bytes. */
function dataStart(head: Buffer, size: number, path: string): number {
  const length = head.length < PREFIX ? size : Number(head.readBigUInt64LE());
  if (PREFIX + length > size) throw damaged(path, 'its header is longer than the file');
  if (length > LONGEST_HEADER) throw damaged(path, `its header is longer than ${LONGEST_HEADER >> 20} MiB`);
  return PREFIX + length;
}

function entriesOf(text: Buffer, path: string): [string, unknown][] {
  checkNesting(text, path);
  try {
    const header: unknown = JSON.parse(text.toString());
    if (header instanceof Object && !Array.isArray(header)) return Object.entries(header);
  } catch {
    // The same fault as JSON that is no object.
  }
  throw damaged(path, 'its header cannot be read');
}

function tensorOf(name: string, entry: unknown, start: number, size: number, path: string): StoredTensor {
  // Each wrong item of a list costs an issue, so a long list is refused before it is looked into.
  const fields = Object.values(entry instanceof Object ? entry : {});
  const parsed = fields.some((field) => Array.isArray(field) && field.length > MOST_AXES)
    ? undefined
    : ENTRY.safeParse(entry).data;
  if (!parsed) throw damaged(path, 'its header cannot be read');
  const {
    dtype,
    shape,
    data_offsets: [from, to],
  } = parsed;
  if (start + to > size) throw damaged(path, `it ends before the tensor ${excerptOf(name)} does`);
  const [values, bits] = [countOf(shape), NUMERIC.exec(dtype)?.[1]];
  if (values === undefined || to < from || (bits && to - from !== (values * Number(bits)) / 8)) {
    throw damaged(path, `the size of ${excerptOf(name)} does not fit its shape`);
  }
  const [offset, encoding] = [start + from, ENCODINGS.get(dtype)];
  return {
    shape,
    dtype,
    offset,
    length: to - from,
    ...(encoding && { run: { path, offset, count: values, encoding } }),
  };
}

type Named = Stretch & { readonly name: string };

/** The one sound reason to name bytes twice: a language model's head that is its token embeddings. */
function isTiedHead(head: Named, all: readonly Named[]): boolean {
  if (head.name !== 'lm_head.weight') return false;
  return all.some((other) => other !== head && other.offset === head.offset && other.length === head.length);
}

/** Where each tensor lies. `head` is at least the header of a file of `size` bytes. */
export function parseSafetensorsHeader(head: Buffer, size: number, path: string): Map<string, StoredTensor> {
  const start = dataStart(head, size, path);
  const tensors = entriesOf(head.subarray(PREFIX, start), path)
    .filter(([name]) => name !== '__metadata__')
    .map(([name, entry]): [string, StoredTensor] => [name, tensorOf(name, entry, start, size, path)]);
  const stretches = tensors.map(([name, { offset, length }]) => ({ name, offset, length }));
  const shared = firstOverlap(stretches.filter((stretch) => !isTiedHead(stretch, stretches)));
  if (shared) throw damaged(path, `the tensors ${shared.map(({ name }) => excerptOf(name)).join(' and ')} overlap`);
  return new Map(tensors);
}

/** Reads only a file's header. The numbers are read later, natively. */
export async function readSafetensors(path: string): Promise<Map<string, StoredTensor>> {
  const fail = (error: unknown): never => {
    throw fileError(error, path, 'weights file');
  };
  const file = await open(path).catch(fail);
  const first = async (length: number): Promise<Buffer> =>
    (await file.read(Buffer.alloc(length), 0, length, 0).catch(fail)).buffer;
  try {
    const { size } = await file.stat();
    return parseSafetensorsHeader(await first(dataStart(await first(PREFIX), size, path)), size, path);
  } finally {
    await file.close();
  }
}

/** A tensor's name without what torch.compile, DDP, FSDP and activation checkpointing put into it. */
export function withoutWrappers(name: string): string {
  return name.replace(/(?<=^|\.)(?:_orig_mod|module|_fsdp_wrapped_module|_checkpoint_wrapped_module)\./g, '');
}
