import { type Credentials, credentialsFrom } from '../../models/vlm/endpoint/credentials.js';
import type { Fault } from '../../models/vlm/endpoint/fault.js';
import type { TargetRequest } from './target.js';

export const TOKEN_VARIABLE = 'RAGPROOF_TARGET_TOKEN';

/** One call. It gives the reply unchecked, or throws a `Fault`. */
export type Call = (request: TargetRequest & { readonly signal: AbortSignal }) => Promise<unknown>;

/** A way to reach a target. The limits, the checks and the cache are the same for all, and lie outside it. */
export interface Service {
  readonly name: string;
  readonly identity: string;
  readonly credentials: Credentials;
  /** Makes no call. */
  load(notice: (message: string) => void): Promise<Call>;
  canPass(fault: Fault): boolean;
  diagnose(fault: Fault): readonly [cause: string, remedy: string];
}

/** ragproof sends no token for a module, but the module may, and its errors may quote it. */
export function tokenOnly(): Credentials {
  return credentialsFrom([TOKEN_VARIABLE], undefined, []);
}
