/** The coordinator's files, as workers get them: by number, and only those that it has offered. */

import { readFile, rm } from 'node:fs/promises';
import { join, sep } from 'node:path';
import { EnvironmentError, InputError, messageOf } from '../../base/errors.js';
import { withSource } from '../../image/decode.js';
import { sha256 } from '../../store/checksum.js';
import { writeWhole } from '../../store/write.js';
import { type Fault, PIECE_BYTES, type Reply, type Upload } from './protocol.js';
import type { RpcClient } from './rpc.js';

/** The number of the run's spec, which no file has. */
export const SPEC_FILE = 0;

const KINDS = { input: InputError, environment: EnvironmentError, other: Error };

export class FileServer {
  readonly #paths: string[] = [''];
  readonly #handles = new Map<string, number>();
  #spec = Buffer.alloc(0);
  /** Of the spec. */
  digest = '';

  constructor(private readonly out: string) {}

  offerSpec(text: string): void {
    [this.#spec, this.digest] = [Buffer.from(text), sha256(text)];
  }

  offer(path: string): number {
    const handle = this.#handles.get(path) ?? this.#paths.push(path) - 1;
    this.#handles.set(path, handle);
    return handle;
  }

  /** A file that cannot be read is left for the worker to miss, as this process would have. */
  async piece(handle: number, offset: number): Promise<Reply> {
    const spec = this.#spec;
    if (handle === SPEC_FILE) return { size: spec.length, bytes: spec.subarray(offset, offset + PIECE_BYTES) };
    // A page of a PDF goes as a PNG, so a worker gets neither the whole file nor other pixels.
    return await withSource(this.#paths[handle] ?? '', async (source) => {
      const { size } = source;
      const start = Math.min(offset, size);
      return { size, bytes: await source.read(start, Math.min(PIECE_BYTES, size - start)) };
    }).catch(() => ({}));
  }

  /** Puts this machine's paths in a worker's words. */
  restore(message: string): string {
    return message.replace(/\{(?:run|file (\d+))\}/g, (mark, handle?: string) =>
      handle === undefined ? join(this.out) : (this.#paths[Number(handle)] ?? mark),
    );
  }

  errorOf({ kind, message }: Fault): Error {
    return new KINDS[kind](this.restore(message));
  }
}

/** A worker's copies, in a temporary folder. */
export class FileClient {
  readonly #copies = { run: new Map<number, Promise<void>>(), batch: new Map<number, Promise<void>>() };
  /** Stands for the run's folder during one batch. */
  readonly run: string;

  constructor(
    private readonly rpc: RpcClient,
    readonly folder: string,
  ) {
    this.run = join(folder, 'batch', 'run');
  }

  async *#pieces(file: number, first: Reply): AsyncIterable<Buffer> {
    for (let [reply, offset] = [first, 0]; reply.bytes?.length; ) {
      yield reply.bytes;
      offset += reply.bytes.length;
      if (offset >= (reply.size ?? 0)) return;
      reply = await this.rpc.call({ ask: 'file', file, offset });
    }
  }

  async text(file: number): Promise<string> {
    const first = await this.rpc.call({ ask: 'file', file, offset: 0 });
    const pieces: Buffer[] = [];
    for await (const piece of this.#pieces(file, first)) pieces.push(piece);
    return Buffer.concat(pieces).toString();
  }

  /** Writes nothing if the coordinator cannot read the file. */
  async copy(file: number, path: string): Promise<void> {
    const first = await this.rpc.call({ ask: 'file', file, offset: 0 });
    if (first.size !== undefined) await writeWhole(path, this.#pieces(file, first));
  }

  pathOf(file: number, lifetime: 'run' | 'batch' = 'run'): string {
    return join(this.folder, lifetime, String(file));
  }

  /** The path of a copy that is kept for the whole `run`, or for this `batch`. */
  async fetch(file: number, lifetime: 'run' | 'batch' = 'run'): Promise<string> {
    const path = this.pathOf(file, lifetime);
    const copied = this.#copies[lifetime].get(file) ?? this.copy(file, path);
    this.#copies[lifetime].set(file, copied);
    await copied;
    return path;
  }

  /** An index holds only the path of an entry's image, and that is a path on the coordinator's machine. */
  async entryImage(id: string): Promise<string> {
    const { file } = await this.rpc.call({ ask: 'entry', id });
    if (file === undefined) throw new Error(`The entry "${id}" has no image.`);
    return this.fetch(file);
  }

  async upload(path: string, call: Omit<Upload, 'ask' | 'offset' | 'size'>): Promise<void> {
    const bytes = await readFile(path);
    for (let offset = 0; offset < bytes.length; offset += PIECE_BYTES) {
      const piece = bytes.subarray(offset, offset + PIECE_BYTES);
      const { stale } = await this.rpc.call({ ask: 'upload', ...call, offset, size: bytes.length }, piece);
      if (stale) return;
    }
  }

  async endBatch(): Promise<void> {
    this.#copies.batch.clear();
    await rm(join(this.folder, 'batch'), { recursive: true, force: true });
  }

  /** With marks in place of the copies' paths, which `FileServer.restore` fills in. */
  faultOf(error: unknown, ending = false): Fault {
    const message = messageOf(error)
      .replaceAll(this.run, '{run}')
      .replaceAll(`${this.folder}${sep}`, '{copy}')
      .replace(/\{copy\}(?:(?:run|batch).(\d+))?/g, (_, handle?: string) => (handle ? `{file ${handle}}` : ''));
    const kind = error instanceof InputError ? 'input' : error instanceof EnvironmentError ? 'environment' : 'other';
    return { message, kind, ending };
  }
}
