/**
 * What lies in Redis. A BullMQ job only says that a query has work left. The worker that takes it calls the coordinator
 * for the rest, so whatever Redis loses or repeats, the run's log alone decides what is done.
 */

import { z } from 'zod';
import { RECORD } from '../records.js';

export const PREFIX = 'ragproof';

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
  /** One session of the coordinator. */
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

/** The latest claim of a job holds it, and calls under an earlier one change nothing. */
const LEASE = z.object({ job: z.string(), lease: TOKEN });
export type Lease = z.infer<typeof LEASE>;

export const CALL = z.discriminatedUnion('ask', [
  z.object({ ask: z.literal('file'), file: HANDLE, offset: COUNT }),
  z.object({ ask: z.literal('entry'), id: z.string() }),
  LEASE.extend({ ask: z.literal('claim'), fit: z.string() }),
  /** `row` is a record's key, and `picture` a place among those that it may have. No path travels. */
  LEASE.extend({ ask: z.literal('picture'), row: z.string(), picture: COUNT, offset: COUNT, size: COUNT }),
  LEASE.extend({ ask: z.literal('record'), record: z.unknown() }),
  LEASE.extend({ ask: z.literal('finish'), fault: FAULT.optional() }),
]);
export type Call = z.infer<typeof CALL>;

/** What is left of one query's work. */
const TICKET = z.object({
  query: z.object({
    id: z.string(),
    question: z.string(),
    answers: z.array(z.string()).readonly(),
    gold: z.array(z.string()).readonly(),
    target: z.string().optional(),
  }),
  image: HANDLE,
  /** With its image, where the work needs that. */
  logged: z.array(z.object({ record: RECORD, picture: HANDLE.optional() })),
  /** By name. A job with none is for the attacks. */
  floors: z.array(z.string()),
});
export type Ticket = z.infer<typeof TICKET>;

export const REPLY = z.object({
  /** Of the whole file. Absent: it cannot be read. */
  size: COUNT.optional(),
  file: HANDLE.optional(),
  ticket: TICKET.optional(),
  /** The job is done, or another worker has claimed it since. */
  stale: z.boolean().optional(),
  refusal: z.string().optional(),
});
export type Reply = z.infer<typeof REPLY> & { readonly bytes?: Buffer };

/** This worker cannot serve this run. */
export class Refusal extends Error {
  override readonly name = 'Refusal';
}
