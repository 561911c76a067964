/**
 * Reads single entries from an index's JSON Lines. Its lookup table holds where each line starts and where the last
 * ends, as float64, and then a hash table: pairs of uint32, an id's hash and its row plus one.
 */
import { type FileHandle, open } from 'node:fs/promises';
import { setImmediate } from 'node:timers/promises';
import { LRUCache } from 'lru-cache';
import { fileError } from '../../base/errors.js';
import { KEPT_TEXT, LONG_TEXT } from '../../base/long-texts.js';
import type { Entry } from '../../data/corpus.js';
import type { Item } from '../collection.js';
import { damagedPart } from './format.js';

const CELL = 8;

export function entryLine({ id, text, image, fields }: Entry): string {
  return `${JSON.stringify({ id, text, image, fields })}\n`;
}

/** FNV-1a, over UTF-16 code units. */
function hashOf(id: string): number {
  let hash = 0x811c9dc5;
  for (let i = 0; i < id.length; i++) hash = Math.imul(hash ^ id.charCodeAt(i), 0x01000193);
  return hash >>> 0;
}

/** Twice as many as the entries, so that an id is within a few of its place. */
const placesFor = (count: number): number => 2 * count + 1;

export function lookupBytes(count: number): number {
  return CELL * (count + 1 + placesFor(count));
}

export async function lookupTable(entries: readonly Entry[], signal?: AbortSignal): Promise<Uint8Array[]> {
  const places = placesFor(entries.length);
  const [starts, table] = [new Float64Array(entries.length + 1), new Uint32Array(2 * places)];
  let end = 0;
  for (const [row, entry] of entries.entries()) {
    if (row % 4096 === 0) await setImmediate();
    signal?.throwIfAborted();
    end += Buffer.byteLength(entryLine(entry));
    starts[row + 1] = end;
    const hash = hashOf(entry.id);
    let place = hash % places;
    while (table[2 * place + 1] !== 0) place = (place + 1) % places;
    table.set([hash, row + 1], 2 * place);
  }
  return [new Uint8Array(starts.buffer), new Uint8Array(table.buffer)];
}

/** A collection's items, by row and by id. */
export interface Items {
  readonly size: number;
  at(row: number): Promise<Item>;
  find(id: string): Promise<{ readonly row: number; readonly text: string } | undefined>;
}

/** It stays open, so that a rebuild of the index does not take it away. */
class HeldFile {
  private constructor(
    readonly path: string,
    private readonly size: number,
    readonly handle: FileHandle,
  ) {}

  static async open(path: string): Promise<HeldFile> {
    const handle = await open(path, 'r').catch((error: unknown) => Promise.reject(fileError(error, path, 'index')));
    return new HeldFile(path, (await handle.stat()).size, handle);
  }

  async read(start: number, end: number): Promise<Buffer> {
    const fits = Number.isInteger(start) && Number.isInteger(end) && start >= 0 && start < end && end <= this.size;
    const read = fits && (await this.handle.read(Buffer.alloc(end - start), 0, end - start, start));
    if (!read || read.bytesRead < end - start) throw damagedPart(this.path, 'does not match the manifest');
    return read.buffer;
  }

  close(): void {
    this.handle.close().catch(() => {});
  }
}

export class EntryFile implements Items, Disposable {
  /** By row. A long entry near the top would otherwise be read and parsed at every step of an attack. */
  readonly #long = new LRUCache<number, Promise<Entry>>({ maxSize: KEPT_TEXT });

  private constructor(
    private readonly lines: HeldFile,
    private readonly lookup: HeldFile,
    readonly size: number,
  ) {}

  static async open(lines: string, lookup: string, size: number): Promise<EntryFile> {
    const first = await HeldFile.open(lines);
    try {
      return new EntryFile(first, await HeldFile.open(lookup), size);
    } catch (error) {
      first.close();
      throw error;
    }
  }

  async at(row: number): Promise<Entry> {
    const bounds = await this.lookup.read(CELL * row, CELL * (row + 2));
    const [start, end] = [bounds.readDoubleLE(0), bounds.readDoubleLE(CELL)];
    const entry = this.#long.get(row) ?? this.#parse(start, end);
    // A damaged table may hold any number, which the read then refuses.
    if (Number.isInteger(end - start) && end - start >= LONG_TEXT) this.#long.set(row, entry, { size: end - start });
    return entry;
  }

  async #parse(start: number, end: number): Promise<Entry> {
    const line = await this.lines.read(start, end);
    try {
      return JSON.parse(line.toString()) as Entry;
    } catch {
      throw damagedPart(this.lines.path, 'does not match the manifest');
    }
  }

  async find(id: string): Promise<{ row: number; text: string } | undefined> {
    const [hash, places] = [hashOf(id), placesFor(this.size)];
    for (let tried = 0; tried < places; tried++) {
      const start = CELL * (this.size + 1 + ((hash + tried) % places));
      const cell = await this.lookup.read(start, start + CELL);
      const row = cell.readUInt32LE(4) - 1;
      if (row < 0) break;
      const entry = cell.readUInt32LE(0) === hash ? await this.at(row) : undefined;
      if (entry?.id === id) return { row, text: entry.text };
    }
    return undefined;
  }

  [Symbol.dispose](): void {
    this.lines.close();
    this.lookup.close();
  }
}
