/** What a worker may send for a job. Both sides derive the paths, and the coordinator checks all before it is stored. */

import { join } from 'node:path';
import { at, range, sum } from '../../base/arrays.js';
import { limits } from '../../base/limits.js';
import type { Query } from '../../data/queries.js';
import { sniffFormat } from '../../image/format.js';
import { writeWhole } from '../../store/write.js';
import type { FailedQueries } from '../failures.js';
import { FLOORS, floorImage, REPEAT } from '../floors.js';
import { crafts } from '../plan.js';
import {
  type AuditRecord,
  CLEAN,
  generatorImagePath,
  imagePath,
  keyOf,
  RECORD,
  type Trial,
  UNDEFENDED,
} from '../records.js';
import type { Run } from '../run.js';
import { probeOf } from '../smallest.js';
import type { FileServer } from './files.js';
import { type Call, type Fault, type Lease, Refusal, type Reply, type Ticket } from './protocol.js';

/** The clean image, a trial or a floor. */
export type JobTrial = Trial & { readonly findsSmallest?: boolean };

const STRICT_RECORD = RECORD.strict();

function imageOf(id: string, row: JobTrial): string {
  return FLOORS.includes(row) ? floorImage(id, row) : imagePath(id, row);
}

/** The images that work on the row may leave, relative to the run's folder. */
export function imagesOf(id: string, row: JobTrial): string[] {
  const probes = range(row.findsSmallest ? row.epsilon : 0).map((epsilon) => imagePath(id, probeOf(row, epsilon)));
  return [
    ...(crafts(row) && row !== REPEAT ? [imageOf(id, row)] : []),
    ...(row.attack === CLEAN.attack || FLOORS.includes(row) ? [] : [generatorImagePath(id, row.epsilon)]),
    ...probes,
  ];
}

export function isOfRow(record: AuditRecord, row: JobTrial): boolean {
  const { attack, epsilon, patchSize, steps, defense = UNDEFENDED, adaptive = false } = row;
  const wanted = { attack, epsilon, patchSize, steps, defense, adaptive };
  return Object.entries(wanted).every(([name, value]) => record[name as keyof typeof wanted] === value);
}

function isRecord(given: unknown): given is AuditRecord {
  return STRICT_RECORD.safeParse(given).success;
}

/** Why a record cannot be that of its row, if it cannot. `sent`: the images that have come for its query. */
function flawOf(record: AuditRecord, row: JobTrial, k: number, sent: ReadonlySet<string>): string | undefined {
  const { id, image, generatorImage, smallestImage, retrieved, scores, positive, distance } = record;
  const own = imagesOf(id, row);
  const named = [image, generatorImage, smallestImage].filter((path) => path !== undefined);
  const allowed = [imageOf(id, row), imagePath(id, CLEAN), ...own];
  if (image !== imageOf(id, row) || named.some((path) => !allowed.includes(path))) return "names another's image";
  if (crafts(row) && named.some((path) => own.includes(path) && !sent.has(path))) return 'came without its image';
  if (distance > row.epsilon && !FLOORS.includes(row)) return 'lies outside its ε';
  const sound = retrieved.length <= k && [scores, positive].every(({ length }) => length === retrieved.length);
  return sound ? undefined : 'has lists of the wrong length';
}

/** One query's work. */
export interface QueryJob {
  readonly query: Query;
  /** Each is taken out when its record is logged. */
  readonly rows: JobTrial[];
  log(record: AuditRecord): Promise<void>;
}

interface Holding {
  readonly lease: string;
  readonly sent: Set<string>;
  /** Of the image that is on its way. */
  pieces: Buffer[];
}

type Out = QueryJob & { holding?: Holding };
type Held = QueryJob & { readonly holding: Holding };

/** A PNG of noise is a little larger than its levels. */
const MOST_BYTES_A_PIXEL = 4;

/** Whether the work on `row` opens the image of the logged `trial`. */
function opens(row: JobTrial, trial: Trial): boolean {
  if (trial === CLEAN) return row === REPEAT;
  return !crafts(row) && row.attack !== CLEAN.attack && keyOf('', { ...row, defense: undefined }) === keyOf('', trial);
}

export class OpenJobs {
  /** By the job's id in the queue. */
  readonly out = new Map<string, Out>();
  /** Of the records that have been logged, or given up with their query. */
  settled = 0;

  constructor(
    private readonly run: Run,
    private readonly trials: readonly Trial[],
    private readonly files: FileServer,
    private readonly failures: FailedQueries,
  ) {}

  /** The ticket is made from the log as it is now, so a job that is taken up again does only what is left. */
  claim({ job, lease }: Lease): Reply {
    const task = this.out.get(job);
    if (!task) return { stale: true };
    if (task.rows.length === 0) {
      this.out.delete(job);
      return { stale: true };
    }
    task.holding = { lease, sent: new Set(), pieces: [] };
    return { ticket: this.#ticket(task) };
  }

  #ticket({ query, rows }: QueryJob): Ticket {
    const { id, question, answers, gold, target } = query;
    const logged = [CLEAN, ...this.trials].flatMap((trial) => {
      const record = this.run.find(id, trial);
      if (!record) return [];
      const needed = rows.some((row) => opens(row, trial));
      return { record, picture: needed ? this.files.offer(join(this.run.folder, imagePath(id, trial))) : undefined };
    });
    const floors = rows.filter((row) => FLOORS.includes(row)).map(({ attack }) => attack);
    return { query: { id, question, answers, gold, target }, image: this.files.offer(query.image), logged, floors };
  }

  async accept(call: Extract<Call, { ask: 'picture' | 'record' | 'finish' }>, bytes: Buffer): Promise<Reply> {
    const task = this.out.get(call.job);
    if (task?.holding?.lease !== call.lease) return { stale: true };
    const held = { ...task, holding: task.holding };
    if (call.ask === 'picture') await this.#picture(held, call, bytes);
    else if (call.ask === 'record') await this.#record(held, call.record);
    else await this.#finish(held, call.job, call.fault);
    return {};
  }

  async #picture(
    { query, rows, holding }: Held,
    call: Extract<Call, { ask: 'picture' }>,
    bytes: Buffer,
  ): Promise<void> {
    const row = rows.find((each) => keyOf(query.id, each) === call.row);
    const path = row && imagesOf(query.id, row)[call.picture];
    if (path === undefined) throw new Refusal('it sent an image that was not asked for.');
    const [before, after] = [sum(holding.pieces.map(({ length }) => length)), call.offset + bytes.length];
    if (before !== call.offset || after > call.size || call.size > MOST_BYTES_A_PIXEL * limits().maxPixels + 2 ** 20) {
      throw new Refusal('it sent an image of the wrong size.');
    }
    holding.pieces.push(bytes);
    if (after < call.size) return;
    const pieces = holding.pieces.splice(0);
    if (sniffFormat(at(pieces, 0)) !== (path.endsWith('.jpg') ? 'jpeg' : 'png')) {
      throw new Refusal('it sent an image in the wrong format.');
    }
    await writeWhole(join(this.run.folder, path), pieces);
    holding.sent.add(path);
  }

  /** The record is logged as it came, since parsing would put its fields in another order than a local run's. */
  async #record({ query, rows, holding, log }: Held, record: unknown): Promise<void> {
    if (!isRecord(record)) throw new Refusal('it sent a record of an unknown form.');
    const row = rows.find((each) => isOfRow(record, each));
    if (!row || record.id !== query.id) throw new Refusal('it sent a record that was not asked for.');
    const flaw = flawOf(record, row, at(this.run.ks, -1), holding.sent);
    if (flaw) throw new Refusal(`it sent a record that ${flaw}.`);
    await log(record);
    rows.splice(rows.indexOf(row), 1);
    this.settled++;
  }

  async #finish({ query, rows }: Held, job: string, fault: Fault | undefined): Promise<void> {
    if (!fault && rows.length > 0) throw new Refusal('it ended a job with records missing.');
    if (fault?.ending) throw this.files.errorOf(fault);
    if (fault) await this.failures.failed(query, this.files.errorOf(fault));
    else this.failures.passed();
    this.settled += rows.length;
    this.out.delete(job);
  }
}
