/** A generator that is the caller's own code. */
import pLimit from 'p-limit';
import { withinTime } from '../../base/abort.js';
import { badArgument, EnvironmentError, InputError } from '../../base/errors.js';
import { wordsWithCause } from '../../base/quote.js';
import { encodePng } from '../../image/encode.js';
import { credentialsFrom } from '../../remote/credentials.js';
import { sha256 } from '../../store/checksum.js';
import { KEY_VARIABLES } from './endpoint/settings.js';
import type { Prompt, Reply, VisionLanguageModel } from './model.js';

export interface GeneratorRequest {
  /** A PNG file of the image, after any defence and the upload path. Empty for a typed search. */
  readonly image: Uint8Array;
  /** For a typed search: PNG files of the retrieved entries that have no text, best first. */
  readonly entryImages: readonly Uint8Array[];
  readonly question: string;
  /** What was retrieved at the smallest K, best first. */
  readonly passages: readonly { readonly id: string; readonly text: string }[];
  /** The audit's `prompt`, with the question and the passages filled in. */
  readonly prompt: string;
  readonly maxTokens: number;
  /** Aborts on a time-out, and when the audit is stopped. */
  readonly signal: AbortSignal;
}

export interface CustomGenerator {
  /** For reports. A run is pinned to it, and to the source text of `answer`. */
  readonly name: string;
  /** `null` or a blank text is undetermined: neither right nor wrong. */
  answer(request: GeneratorRequest): string | null | Promise<string | null>;
}

/** A run's results give these in place of a generator's name. */
const RESERVED = ['none', 'the service'];

export function checkCustom(option: string, given: unknown): CustomGenerator {
  const { name, answer } = Object(given) as Partial<CustomGenerator>;
  if (typeof answer !== 'function') {
    // What came is not quoted: an SDK's client holds its key.
    throw new InputError(`Expected local, a hub id, a folder, a URL or { name, answer(request) } for ${option}.`);
  }
  if (typeof name !== 'string' || !/^\S(.{0,98}\S)?$/.test(name) || /\p{C}/u.test(name) || RESERVED.includes(name)) {
    throw badArgument(`${option}.name`, 'a line of up to 100 characters, other than "none" or "the service"', name);
  }
  return given as CustomGenerator;
}

/** `timeout` is for one call, in seconds, from its turn on. */
export function customModel(custom: CustomGenerator, concurrency: number, timeout: number): VisionLanguageModel {
  const { name } = custom;
  const turns = pLimit(concurrency);
  // ragproof sends no key for it, but its code may, and its errors may quote that.
  const { hideInFault, hideInReply } = credentialsFrom(KEY_VARIABLES, undefined, []);

  const late = (): Error =>
    new EnvironmentError(`${name}: no answer within ${timeout} s. Raise timeout, or lower concurrency.`);

  async function call(request: GeneratorRequest): Promise<unknown> {
    try {
      return await custom.answer(request);
    } catch (error) {
      const words = wordsWithCause(error, hideInFault);
      throw new EnvironmentError(`${name}: answer() threw (${words}). Check the code and the model behind it.`);
    }
  }

  async function ask({ parts, maxTokens, grounds }: Prompt, signal: AbortSignal | undefined): Promise<Reply> {
    signal?.throwIfAborted();
    const files = await Promise.all(parts.flatMap((part) => ('image' in part ? encodePng(part.image) : [])));
    const [image, ...entryImages] = grounds?.typed ? [new Uint8Array(), ...files] : files;
    if (!image || (!grounds?.typed && entryImages.length > 0)) throw new Error(`${name} takes one image a prompt.`);
    const prompt = parts.map((part) => ('text' in part ? part.text : '')).join('');
    signal?.throwIfAborted();
    // A captioner is asked its prompt alone.
    const { question, passages } = grounds ?? { question: prompt, passages: [] };
    const reply = await withinTime(timeout, late, signal, (own) =>
      call({ image, entryImages, question, passages, prompt, maxTokens, signal: own }),
    );
    if (reply !== null && typeof reply !== 'string') {
      throw new InputError(
        `${name}: answer() gave a value of type ${typeof reply}. Return a string, or null for none.`,
      );
    }
    const text = hideInReply(reply ?? '').trim();
    return text === '' ? { text: null, undetermined: 'the generator gave no answer' } : { text };
  }

  return {
    name,
    identity: `function ${name} ${sha256(String(custom.answer))}`,
    readsGrounds: true,
    ask: (prompt, signal) => turns(() => ask(prompt, signal)),
    [Symbol.dispose]() {},
  };
}
