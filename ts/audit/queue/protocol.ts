/**
 * What lies in Redis. A BullMQ job's data is a ticket, and its progress and its return value are a report. Files do not
 * fit in a job, and cross in pieces by RPC. Whatever Redis loses or repeats, the run's log alone decides what is done.
 */

import { z } from 'zod';
import { RECORD } from '../records.js';

export const PREFIX = 'ragproof';

/** Workers of other releases use these to be refused, so their spelling must stay. */
export const KEYS = {
  runs: `${PREFIX}:runs`,
  notice: (run: string): string => `${PREFIX}:notice:${run}`,
  heartbeats: (session: string): string => `${PREFIX}:roster:${session}`,
  callers: (session: string): string => `${PREFIX}:bell:${session}`,
  call: (caller: string): string => `${PREFIX}:call:${caller}`,
  reply: (caller: string): string => `${PREFIX}:reply:${caller}`,
};

/** Files cross Redis a piece at a time, and a worker has one piece under way. */
export const PIECE_BYTES = 4 * 2 ** 20;

export const TOKEN = z.string().regex(/^[0-9a-f]{16}$/);
/** The number that the coordinator gave one of its files. */
export const HANDLE = z.int().nonnegative();
const COUNT = z.int().nonnegative();

/** How often each side shows that it is alive. */
export function beatMs(lockMs: number): number {
  return Math.min(lockMs / 4, 500);
}

/** Nothing, for a text that is not such JSON. */
export function parsed<T>(schema: z.ZodType<T>, text: string | null | undefined): T | undefined {
  try {
    return schema.parse(JSON.parse(text ?? ''));
  } catch {
    return undefined;
  }
}

/** A coordinator's sign of life. Other releases read this and `HEARTBEAT` to be refused, so both may only gain optional fields. */
export const NOTICE = z.object({
  version: z.string(),
  /** New each time that the run is started or resumed. */
  session: TOKEN,
  /** The name of the run's folder. */
  title: z.string(),
  started: z.number(),
  lockMs: z.int().positive(),
  /** The most jobs that a worker should take, so that the last few are spread. */
  share: z.int().positive(),
  over: z.boolean(),
});
export type Notice = z.infer<typeof NOTICE>;

/** A worker's sign of life. It counts beats, so no two clocks need agree. */
export const HEARTBEAT = z.object({
  name: z.string(),
  beat: COUNT,
  instructionSet: z.string(),
  batch: COUNT,
  refusal: z.string().optional(),
});
export type Heartbeat = z.infer<typeof HEARTBEAT>;

const FAULT = z.object({
  message: z.string(),
  kind: z.enum(['input', 'environment', 'other']),
  /** Whether it is of the run's own files, and ends the run. */
  ending: z.boolean(),
});
export type Fault = z.infer<typeof FAULT>;

/** A job's data: what is left of one query's work. The coordinator renews it whenever it logs a record. */
export const TICKET = z.object({
  query: z.object({
    id: z.string(),
    question: z.string(),
    answers: z.array(z.string()).readonly(),
    gold: z.array(z.string()).readonly(),
    target: z.string().optional(),
  }),
  image: HANDLE,
  /** Each with its image, where the work needs that. */
  logged: z.array(z.object({ record: RECORD, image: HANDLE.optional() })),
  /** The generator's own images that the work needs, and that the run has already. */
  shown: z.array(z.object({ path: RECORD.shape.image, image: HANDLE })),
  /** By name. A job with none is for the attacks. */
  floors: z.array(z.string()),
  /** How many records are still to be made. */
  left: COUNT,
});
export type Ticket = z.infer<typeof TICKET>;

/** One worker's try at one job. */
const ATTEMPT = z.object({
  /** That of BullMQ's lock. */
  token: z.string(),
  /** As in the ticket that the worker took. */
  left: COUNT,
  /** The digest of the spec that the worker opened. */
  digest: z.string(),
});
export type Attempt = z.infer<typeof ATTEMPT>;

/** A job's progress, and its return value. Each holds all the attempt's records so far, so a lost one loses nothing. */
export const REPORT = z.object({
  worker: TOKEN,
  attempt: ATTEMPT,
  records: z.array(z.unknown()),
  fault: FAULT.optional(),
});
export type Report = z.infer<typeof REPORT>;

/** A piece of an image. `row` is a record's key, and `image` a place among those that it may have. No path travels. */
const UPLOAD = z.object({
  ask: z.literal('upload'),
  job: z.string(),
  attempt: ATTEMPT,
  row: z.string(),
  image: COUNT,
  offset: COUNT,
  size: COUNT,
});
export type Upload = z.infer<typeof UPLOAD>;

export const CALL = z.discriminatedUnion('ask', [
  z.object({ ask: z.literal('file'), file: HANDLE, offset: COUNT }),
  z.object({ ask: z.literal('entry'), id: z.string() }),
  UPLOAD,
]);
export type Call = z.infer<typeof CALL>;

export const REPLY = z.object({
  /** Of the whole file. Absent: it cannot be read. */
  size: COUNT.optional(),
  file: HANDLE.optional(),
  /** The job is done, or has passed to another worker. */
  stale: z.boolean().optional(),
  refusal: z.string().optional(),
});
export type Reply = z.infer<typeof REPLY> & { readonly bytes?: Buffer };

/** This worker cannot serve this run. */
export class Refusal extends Error {
  override readonly name = 'Refusal';
}
