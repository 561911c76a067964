/** A worker's calls for files, through Redis. Each is sent until it is answered, and has its effect once. */

import type { Redis } from 'ioredis';
import pLimit from 'p-limit';
import { z } from 'zod';
import { ending } from '../failures.js';
import type { Connection } from './connection.js';
import { beatMs, CALL, type Call, KEYS, type Notice, parsed, REPLY, Refusal, type Reply, TOKEN } from './protocol.js';

const HEAD = z.object({ turn: z.int().positive(), body: z.unknown() });
type Message = z.infer<typeof HEAD> & { readonly bytes: Buffer };

/** A call that was lost is sent again after this long, or after the lock time if that is shorter. */
const PATIENCE_MS = 5000;

function pack(turn: number, body: object, bytes: Uint8Array = Buffer.alloc(0)): Buffer {
  return Buffer.concat([Buffer.from(`${JSON.stringify({ turn, body })}\n`), bytes]);
}

function unpack(packed: Buffer | null | undefined): Message | undefined {
  const end = packed?.indexOf('\n') ?? -1;
  const head = parsed(HEAD, packed?.toString('utf8', 0, end));
  return packed && head ? { ...head, bytes: packed.subarray(end + 1) } : undefined;
}

export class RpcClient {
  readonly #inTurn = pLimit(1);
  #turn = 0;

  constructor(
    private readonly connection: Connection,
    private readonly listener: Redis,
    private readonly id: string,
    private readonly notice: Pick<Notice, 'session' | 'lockMs'>,
    private readonly signal: AbortSignal,
  ) {}

  async call(call: Call, bytes?: Uint8Array): Promise<Reply> {
    const reply = await this.#inTurn(() => this.#exchange(call, bytes));
    const body = REPLY.safeParse(reply.body).data ?? { refusal: "the audit's reply is of an unknown form." };
    if (body.refusal !== undefined) throw ending(new Refusal(body.refusal));
    return { ...body, bytes: reply.bytes };
  }

  async #exchange(call: Call, bytes: Uint8Array | undefined): Promise<Message> {
    const { connection, listener, id, signal } = this;
    const { session, lockMs } = this.notice;
    const turn = ++this.#turn;
    const packed = pack(turn, call, bytes);
    for (;;) {
      signal.throwIfAborted();
      await connection.transaction(
        [
          ['set', KEYS.call(id), packed, 'PX', lockMs],
          ['rpush', KEYS.callers(session), id],
          ['pexpire', KEYS.callers(session), lockMs],
        ],
        signal,
      );
      for (const until = performance.now() + Math.min(lockMs, PATIENCE_MS); performance.now() < until; ) {
        const popped = await connection.wait(listener.blpopBuffer(KEYS.reply(id), beatMs(lockMs) / 1000), signal);
        const reply = unpack(popped?.[1]);
        if (reply?.turn === turn) return reply;
      }
    }
  }
}

/** `call` is absent where what came was none. */
export type Handler = (caller: string, call: Call | undefined, bytes: Buffer) => Promise<Reply>;

/** The coordinator's side. */
export class RpcServer {
  readonly #latest = new Map<string, { readonly turn: number; readonly packed: Buffer }>();
  readonly #listener: Redis;

  constructor(
    private readonly connection: Connection,
    private readonly notice: Pick<Notice, 'session' | 'lockMs'>,
    private readonly signal: AbortSignal | undefined,
  ) {
    this.#listener = connection.another();
  }

  /** Ends the wait of `answerOne`, by queuing a caller that is nobody. */
  wake(): void {
    const key = KEYS.callers(this.notice.session);
    // If it fails, the wait ends within a beat.
    this.connection.redis
      .multi()
      .rpush(key, '')
      .pexpire(key, this.notice.lockMs)
      .exec()
      .catch(() => {});
  }

  /** Answers the next call, if one comes within a beat. */
  async answerOne(answer: Handler): Promise<void> {
    const { connection, signal } = this;
    const { session, lockMs } = this.notice;
    const popped = await connection.wait(this.#listener.blpop(KEYS.callers(session), beatMs(lockMs) / 1000), signal);
    const caller = TOKEN.safeParse(popped?.[1]).data;
    const message = caller && unpack(await connection.wait(connection.redis.getdelBuffer(KEYS.call(caller)), signal));
    if (!caller || !message) return;
    let latest = this.#latest.get(caller);
    if (!latest || latest.turn < message.turn) {
      const { bytes, ...body } = await answer(caller, CALL.safeParse(message.body).data, message.bytes);
      latest = { turn: message.turn, packed: pack(message.turn, body, bytes) };
      this.#latest.set(caller, latest);
    }
    const key = KEYS.reply(caller);
    await connection.transaction(
      [
        ['del', key],
        ['rpush', key, latest.packed],
        ['pexpire', key, lockMs],
      ],
      signal,
    );
  }
}
