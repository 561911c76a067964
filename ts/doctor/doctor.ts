/** What ragproof finds of the machine that it is on. It writes nothing, and contacts only a server that is named. */
import { packageFacts } from '../base/package.js';
import type { TaskOptions } from '../base/task.js';
import { type Installation, installation } from '../native/platform.js';
import { type CacheFacts, examineCache } from './cache.js';
import { checkEndpoint, chooseEndpoint, type EndpointFacts, type EndpointOptions } from './endpoint.js';
import { type Failure, orFailure } from './failure.js';
import { findGpus, type GpuFacts } from './gpu.js';
import { type AddonFacts, examineAddon, examineMachine, type MachineFacts, optionalPackages } from './machine.js';

export interface DoctorOptions extends EndpointOptions, TaskOptions {}

export interface Diagnosis extends Installation, MachineFacts {
  readonly version: string;
  readonly node: string;
  readonly addon: AddonFacts | Failure;
  readonly gpu: GpuFacts;
  /** Each one's version, or `null` if it is not installed. */
  readonly optional: Readonly<Record<string, string | null>>;
  readonly cache: CacheFacts | Failure;
  /** `null` unless one was named. */
  readonly endpoint: EndpointFacts | Failure | null;
  /** The errors above, each with its remedy. */
  readonly problems: readonly string[];
}

export async function doctor(options: DoctorOptions = {}): Promise<Diagnosis> {
  const { signal } = options;
  const choice = chooseEndpoint(options);
  const [addon, gpu, cache, endpoint] = await Promise.all([
    orFailure(examineAddon(), signal),
    findGpus(signal),
    orFailure(examineCache(), signal),
    choice ? orFailure(checkEndpoint(choice, options), signal) : null,
  ]);
  signal?.throwIfAborted();
  return {
    version: packageFacts().version,
    node: process.versions.node,
    ...installation(),
    ...(await examineMachine()),
    addon,
    gpu,
    optional: await optionalPackages(),
    cache,
    endpoint,
    problems: [addon, cache, endpoint].flatMap((part) => (part && 'error' in part ? [part.error] : [])),
  };
}
