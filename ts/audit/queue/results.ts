/** What a worker may send for a job. Both sides derive the paths, and the coordinator checks all before it is stored. */

import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { sameBound } from '../../attacks/bounds.js';
import { at, range, sum } from '../../base/arrays.js';
import { limits } from '../../base/limits.js';
import type { Query } from '../../data/queries.js';
import { sniffFormat } from '../../image/format.js';
import { writeWhole } from '../../store/write.js';
import { FLOORS, floorImage, REPEAT } from '../floors.js';
import { crafts } from '../plan.js';
import {
  type AuditRecord,
  CLEAN,
  generatorTrial,
  imagePath,
  keyOf,
  RECORD,
  type Trial,
  UNDEFENDED,
} from '../records.js';
import type { Run } from '../run.js';
import { marginImageOf, probeOf } from '../smallest.js';
import type { FileServer } from './files.js';
import { type Attempt, Refusal, type Ticket, type Upload } from './protocol.js';

/** The clean image, a trial or a floor. */
type JobTrial = Trial & { readonly findsSmallest?: boolean; readonly findsMargin?: true | undefined };

const STRICT_RECORD = RECORD.strict();

function imageOf(id: string, row: JobTrial): string {
  return FLOORS.includes(row) ? floorImage(id, row) : imagePath(id, row);
}

/** The images that work on the row may leave, relative to the run's folder. */
export function imagesOf(id: string, row: JobTrial): string[] {
  const probes = range(row.findsSmallest ? row.epsilon : 0).map((epsilon) => imagePath(id, probeOf(row, epsilon)));
  // A stored perturbation is the same for an aware attacker.
  const generators = [generatorTrial({ epsilon: row.epsilon }), ...(row.adaptive ? [generatorTrial(row)] : [])];
  return [
    ...(crafts(row) && row !== REPEAT ? [imageOf(id, row)] : []),
    ...(row.attack === CLEAN.attack || FLOORS.includes(row) ? [] : generators.map((own) => imagePath(id, own))),
    ...probes,
    ...(row.findsMargin ? [marginImageOf(id, row)] : []),
  ];
}

export function isOfRow(record: AuditRecord, row: JobTrial): boolean {
  const { attack, steps, defense = UNDEFENDED, adaptive = false } = row;
  const wanted = { attack, steps, defense, adaptive };
  return (
    sameBound(record, row) &&
    Object.entries(wanted).every(([name, value]) => record[name as keyof typeof wanted] === value)
  );
}

function isRecord(given: unknown): given is AuditRecord {
  return STRICT_RECORD.safeParse(given).success;
}

/** Why a record cannot be that of its row, if it cannot. `sent`: the images that have come for its query. */
function flawOf(record: AuditRecord, row: JobTrial, k: number, sent: ReadonlySet<string>): string | undefined {
  const { id, image, generatorImage, smallestImage, marginImage, retrieved, scores, positive, distance } = record;
  const own = imagesOf(id, row);
  const named = [image, generatorImage, smallestImage, marginImage].filter((path) => path !== undefined);
  const allowed = [imageOf(id, row), imagePath(id, CLEAN), ...own];
  if (image !== imageOf(id, row) || named.some((path) => !allowed.includes(path))) return "names another's image";
  if (crafts(row) && named.some((path) => own.includes(path) && !sent.has(path))) return 'came without its image';
  if (distance > row.epsilon && !FLOORS.includes(row)) return 'lies outside its ε';
  const sound = retrieved.length <= k && [scores, positive].every(({ length }) => length === retrieved.length);
  return sound ? undefined : 'has lists of the wrong length';
}

/** A PNG of noise is a little larger than its levels. */
const MOST_BYTES_A_PIXEL = 4;

/** Whether the work on `row` opens the image of the logged `trial`. */
function opens(row: JobTrial, trial: Trial): boolean {
  if (trial === CLEAN) return row === REPEAT;
  return !crafts(row) && row.attack !== CLEAN.attack && keyOf('', { ...row, defense: undefined }) === keyOf('', trial);
}

/** What has come from the one attempt that may add to a job. */
export interface Received {
  readonly token: string;
  readonly images: Set<string>;
  /** Of the image that is on its way. */
  readonly pieces: Buffer[];
  records: number;
}

/** One query's work, as the coordinator keeps it. */
export class QueryJob {
  #received: Received | undefined;

  constructor(
    private readonly run: Run,
    readonly query: Query,
    /** Each is taken out when its record is logged. */
    readonly rows: JobTrial[],
    private readonly log: (record: AuditRecord) => Promise<void>,
  ) {}

  /** It is made from the log as it is now, so a job that is taken up again does only what is left. */
  ticket(trials: readonly Trial[], files: FileServer): Ticket {
    const { run, query, rows } = this;
    const { id, question, answers, gold, target } = query;
    const logged = [CLEAN, ...trials].flatMap((trial) => {
      const record = run.find(id, trial);
      if (!record) return [];
      const needed = rows.some((row) => opens(row, trial));
      return { record, image: needed ? files.offer(join(run.folder, imagePath(id, trial))) : undefined };
    });
    const shown = [...new Set(rows.flatMap((row) => imagesOf(id, row)))]
      .filter((path) => run.hasShown(path) && existsSync(join(run.folder, path)))
      .map((path) => ({ path, image: files.offer(join(run.folder, path)) }));
    const floors = rows.filter((row) => FLOORS.includes(row)).map(({ attack }) => attack);
    return {
      query: { id, question, answers, gold, target },
      image: files.offer(query.image),
      logged,
      shown,
      floors,
      left: rows.length,
    };
  }

  /**
   * Nothing, if the attempt is stale. A new one takes the job over if it holds BullMQ's lock, and if nothing has been
   * logged since its ticket was made: its later records would rest on images that the run does not hold.
   */
  async admit({ token, left }: Attempt, holdsLock: () => Promise<boolean>): Promise<Received | undefined> {
    if (this.#received?.token === token) return this.#received;
    if (left !== this.rows.length || !(await holdsLock())) return undefined;
    this.#received = { token, images: new Set(), pieces: [], records: 0 };
    return this.#received;
  }

  async storePiece({ images, pieces }: Received, upload: Upload, bytes: Buffer): Promise<void> {
    const { id } = this.query;
    const row = this.rows.find((each) => keyOf(id, each) === upload.row);
    const path = row && imagesOf(id, row)[upload.image];
    if (path === undefined) throw new Refusal('it sent an image that was not asked for.');
    const [before, after] = [sum(pieces.map(({ length }) => length)), upload.offset + bytes.length];
    if (
      before !== upload.offset ||
      after > upload.size ||
      upload.size > MOST_BYTES_A_PIXEL * limits().maxPixels + 2 ** 20
    ) {
      throw new Refusal('it sent an image of the wrong size.');
    }
    pieces.push(bytes);
    if (after < upload.size) return;
    if (sniffFormat(at(pieces, 0)) !== (path.endsWith('.jpg') ? 'jpeg' : 'png')) {
      throw new Refusal('it sent an image in the wrong format.');
    }
    await writeWhole(join(this.run.folder, path), pieces.splice(0));
    images.add(path);
  }

  /** Each new record is logged as it came, since parsing would put its fields in another order than a local run's. */
  async logRecords(received: Received, records: readonly unknown[]): Promise<void> {
    const { rows } = this;
    for (const record of records.slice(received.records)) {
      if (!isRecord(record)) throw new Refusal('it sent a record of an unknown form.');
      const row = rows.find((each) => isOfRow(record, each));
      if (!row || record.id !== this.query.id) throw new Refusal('it sent a record that was not asked for.');
      const flaw = flawOf(record, row, at(this.run.ks, -1), received.images);
      if (flaw) throw new Refusal(`it sent a record that ${flaw}.`);
      await this.log(record);
      rows.splice(rows.indexOf(row), 1);
      received.records++;
    }
  }
}
