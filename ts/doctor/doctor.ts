/** What ragproof finds of the machine that it is on. It writes nothing, and contacts only a server that is named. */
import { EnvironmentError, InputError, messageOf } from '../base/errors.js';
import { someText } from '../base/options.js';
import { packageFacts } from '../base/package.js';
import type { TaskOptions } from '../base/task.js';
import { parseAddress } from '../models/vlm/endpoint/settings.js';
import { checkModelChoice, type ModelChoice, openVisionLanguageModel } from '../models/vlm/open.js';
import { type Installation, installation } from '../native/platform.js';
import {
  type AddonFacts,
  type CacheFacts,
  examineAddon,
  examineCache,
  examineMachine,
  findGpus,
  type GpuFacts,
  type MachineFacts,
  optionalPackages,
} from './machine.js';

/** Stands in for a part that could not be examined. */
interface Failure {
  readonly error: string;
}

/** One part's failure must not keep the others from being shown. */
function orFailure<T>(examining: Promise<T>, signal: AbortSignal | undefined): Promise<T | Failure> {
  return examining.catch((error: unknown) => {
    signal?.throwIfAborted();
    return { error: messageOf(error) };
  });
}

interface EndpointOptions {
  /** An OpenAI-compatible server's URL. Without it, nothing is contacted. */
  readonly endpoint?: string | undefined;
  /** Which of its models. Not needed if it lists only one. */
  readonly endpointModel?: string | undefined;
  /** For the whole check, in seconds. Default: 60. */
  readonly timeout?: number | undefined;
}

interface EndpointFacts {
  /** The model and its address, with no secret. */
  readonly name: string;
  /** To a red square and `QUESTION`. `null` if it refused, or said nothing. */
  readonly reply: string | null;
  readonly seconds: number;
}

type Choice = ModelChoice & { readonly timeout: number };

const FLAG = '--endpoint';
const DEFAULT_SECONDS = 60;
const LONGEST_SECONDS = 86_400;
const QUESTION = 'What colour is this image? Answer in one word.';
const SIDE = 224;

function chooseEndpoint({ endpoint, endpointModel, timeout }: EndpointOptions): Choice | undefined {
  if (endpoint === undefined) {
    if (endpointModel === undefined && timeout === undefined) return undefined;
    throw new InputError(`${endpointModel === undefined ? '--timeout' : `${FLAG}-model`} needs ${FLAG}. Add it.`);
  }
  // Anything but a URL would be taken for a local model, and downloaded.
  parseAddress(someText('endpoint', endpoint), FLAG);
  const choice = { model: endpoint, modelName: endpointModel, timeout: timeout ?? DEFAULT_SECONDS, flag: FLAG };
  checkModelChoice(choice);
  return choice;
}

/** Through the client that an audit uses, so that what passes here works there. */
async function checkEndpoint(choice: Choice, task: TaskOptions): Promise<EndpointFacts> {
  // A busy server is otherwise tried again for minutes.
  const late = AbortSignal.timeout(Math.ceil(1000 * Math.min(choice.timeout, LONGEST_SECONDS)));
  const signal = AbortSignal.any([late, ...(task.signal ? [task.signal] : [])]);
  const image = { width: SIDE, height: SIDE, data: Buffer.alloc(SIDE * SIDE * 3, Buffer.of(255, 0, 0)) };
  try {
    using model = await openVisionLanguageModel(choice, { ...task, signal });
    const started = performance.now();
    const { text } = await model.ask({ parts: [{ image }, { text: QUESTION }], maxTokens: 16 }, signal);
    return { name: model.name, reply: text, seconds: (performance.now() - started) / 1000 };
  } catch (error) {
    if (!late.aborted) throw error;
    const { base } = parseAddress(choice.model, FLAG);
    throw new EnvironmentError(`${base}: no answer in ${choice.timeout} s. Check the server, or raise --timeout.`);
  }
}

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
