/** The user's own service: an image and a question go in, and ids and an answer come back. */

export interface TargetRequest {
  /** The file that a user would upload. */
  readonly image: Uint8Array;
  readonly mediaType: string;
  readonly question: string;
  /** How many ids are wanted. */
  readonly k: number;
  readonly signal?: AbortSignal | undefined;
}

export interface TargetReply {
  /** What was retrieved, best first. None is a miss, unless `refused` is set. */
  readonly ids: readonly (string | number)[];
  readonly answer?: string | null | undefined;
  /** One for each id. */
  readonly texts?: readonly string[] | undefined;
  readonly scores?: readonly number[] | undefined;
  /** `true`, with no ids: the upload was turned away, so an attack on it was blocked. */
  readonly refused?: boolean | undefined;
}

/** A module's default export, or the API's `target`. */
export type TargetFunction = (request: TargetRequest) => TargetReply | Promise<TargetReply>;

export interface TargetOptions {
  /** The service to score in place of a local retriever: a URL, a module's path, or a function. */
  readonly target?: string | TargetFunction | undefined;
  /** The most calls to it in a second. */
  readonly rate?: number | undefined;
  readonly concurrency?: number | undefined;
  /** In seconds. */
  readonly timeout?: number | undefined;
}

/** A reply, checked: at most `k` ids, none twice. */
export interface Served {
  readonly ids: readonly string[];
  /** Absent: the service gives no answers. `null`: this one was empty, and so is undetermined. */
  readonly answer?: string | null | undefined;
  readonly texts?: readonly string[] | undefined;
  readonly scores?: readonly number[] | undefined;
  readonly refused?: true | undefined;
}

export interface Target {
  /** For reports. It holds no secret. */
  readonly name: string;
  /** Differs for another service, so it keys the cache and is pinned in a run. It holds no secret. */
  readonly identity: string;
  /** The most calls a second. */
  readonly rate: number;
  /** May be called many times at once. A request with another `turn` is sent anew, and cached apart. */
  ask(request: TargetRequest, turn?: number): Promise<Served>;
  /** Sends the request whatever the cache holds, and keeps nothing. */
  probe(request: TargetRequest): Promise<Served>;
  /** Gives up the calls in flight, and closes the cache. */
  close(): Promise<void>;
}
