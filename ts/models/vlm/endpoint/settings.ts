import type { Address } from './address.js';
import type { EndpointCredentials } from './credentials.js';

/** A checked choice of endpoint. */
export interface EndpointSettings {
  readonly address: Address;
  readonly credentials: EndpointCredentials;
  readonly modelName: string | undefined;
  readonly concurrency: number;
  /** In seconds. */
  readonly timeout: number;
  /** The one that named the address, such as `--generator`. */
  readonly flag: string;
}
