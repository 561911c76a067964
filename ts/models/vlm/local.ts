/** SmolVLM and other Idefics3 checkpoints, run in this process. Replies are those of transformers in float32, but for a near tie. */
import pLimit from 'p-limit';
import { at, sum } from '../../base/arrays.js';
import { badArgument, InputError } from '../../base/errors.js';
import { wholeNumber } from '../../base/options.js';
import { Scope } from '../../base/scope.js';
import type { TaskOptions } from '../../base/task.js';
import type { RawImage } from '../../image/image.js';
import { sha256 } from '../../store/checksum.js';
import { adapterError } from '../adapter.js';
import { Checkpoint } from '../checkpoint.js';
import { type ModelSource, openModelSource } from '../hub/source.js';
import { modelError } from '../json.js';
import { checkVocabulary } from '../tokenizer.js';
import type { Part, Prompt, Reply, VisionLanguageModel, VisionTower } from './model.js';
import { type Config, checkMemory, readConfig } from './smolvlm/config.js';
import { readProcessing } from './smolvlm/images.js';
import { Network } from './smolvlm/network.js';
import { type Chat, type Encoded, readChat, readVocabulary, type Vocabulary } from './smolvlm/tokenizer.js';

export const DEFAULT_GENERATOR = 'HuggingFaceTB/SmolVLM-256M-Instruct';

/** Tokens average far fewer characters. A longer text is refused unread, as reading it would stall the event loop. */
const MOST_CHARACTERS_PER_TOKEN = 32;

function imagesOf(parts: readonly Part[]): RawImage[] {
  return parts.flatMap((part) => ('image' in part ? [part.image] : []));
}

function checkPrompt({ parts, maxTokens }: Prompt): void {
  wholeNumber('maxTokens', maxTokens, 1);
  if (parts.length === 0) throw badArgument('parts', 'at least one text or image', parts);
  for (const { width, height, data } of imagesOf(parts)) {
    const levels = 3 * wholeNumber("an image's width", width, 1) * wholeNumber("an image's height", height, 1);
    if (data.length !== levels) throw badArgument(`a ${width}×${height} RGB image`, `${levels} levels`, data.length);
  }
}

class LocalModel implements VisionLanguageModel {
  /** One answer keeps every thread busy, so a second at once would only take more memory. */
  readonly #queue = pLimit(1);
  readonly #closing = new AbortController();

  constructor(
    private readonly source: ModelSource,
    readonly identity: string,
    private readonly config: Config,
    private readonly vocabulary: Vocabulary,
    private readonly chat: Chat,
    private readonly network: Network,
  ) {}

  get name(): string {
    return this.source.name;
  }

  get commit(): string | undefined {
    return this.source.commit;
  }

  get vision(): VisionTower {
    return this.network.vision;
  }

  async ask(prompt: Prompt, signal?: AbortSignal): Promise<Reply> {
    checkPrompt(prompt);
    const check = (): void => {
      signal?.throwIfAborted();
      this.#closing.signal.throwIfAborted();
    };
    check();
    return this.#queue(() => this.#answer(prompt, check));
  }

  #encode(parts: readonly Part[]): Encoded {
    const { max_position_embeddings: context, vocab_size: words } = this.config.text;
    const tooLong = (size: string): InputError =>
      new InputError(
        `${this.name}: the prompt has ${size}, and the model's context holds ${context} tokens with the answer. Use fewer or shorter passages, or fewer images.`,
      );
    const characters = sum(parts.map((part) => ('text' in part ? part.text.length : 0)));
    if (characters > context * MOST_CHARACTERS_PER_TOKEN) throw tooLong(`${characters} characters`);
    const encoded = this.chat.encode(parts);
    if (encoded.ids.length >= context) throw tooLong(`${encoded.ids.length} tokens`);
    if (encoded.ids.some((id) => !(id < words))) {
      throw modelError(this.source, 'tokenizer.json does not fit the weights. Use the one that came with them.');
    }
    return encoded;
  }

  /** `check` throws once the answer is no longer wanted. */
  async #answer({ parts, maxTokens, yesOrNo }: Prompt, check: () => void): Promise<Reply> {
    check();
    const { network, config } = this;
    const { ids, imageStarts } = this.#encode(parts);
    // A judge's threshold is set on the chance of yes, whose fourth decimal needs float32.
    const precision = yesOrNo ? 'float32' : 'int16';
    let embedded = await network.embedTokens(ids);
    for (const [index, image] of imagesOf(parts).entries()) {
      check();
      embedded.set(await network.embedImage(image, precision), at(imageStarts, index) * config.text.hidden_size);
    }

    using scope = new Scope();
    const most = Math.min(maxTokens, config.text.max_position_embeddings - ids.length);
    const sequence = network.start(ids.length + most, precision, scope);
    const written: number[] = [];
    let yes: number | undefined;
    while (written.length < most) {
      const logits = await network.read(sequence, embedded, check);
      const token = likeliest(penalised(logits, [...ids, ...written], config));
      if (token === undefined) {
        throw modelError(this.source, 'the model gave a score that is not a number. Fetch or copy its weights again.');
      }
      if (yesOrNo && written.length === 0) yes = chanceOfYes(this.vocabulary, logits);
      if (config.stopTokens.includes(token)) break;
      written.push(token);
      embedded = await network.embedTokens([token]);
    }
    const text = this.vocabulary.decode(written).trim();
    if (text === '') return { text: null, undetermined: 'the reply was empty' };
    return yes === undefined ? { text } : { text, yes };
  }

  [Symbol.dispose](): void {
    this.#closing.abort(modelError(this.source, 'the model has been disposed. Load it again.'));
    // An answer in flight stops at its next token, and the memory goes after that.
    const free = (): void => this.network[Symbol.dispose]();
    if (this.#queue.activeCount + this.#queue.pendingCount === 0) free();
    else void this.#queue(free);
  }
}

/** Opens a hub id or a folder. The weights are fetched now, and loaded at the first question. */
export async function loadLocalModel(model: string, task: TaskOptions = {}): Promise<VisionLanguageModel> {
  const source = await openModelSource(model, task);
  // The small files come first, so that a model that cannot be used is refused before its weights are fetched.
  const config = await readConfig(source, task);
  checkMemory(source.name, config);
  const processing = await readProcessing(source, config.vision.image_size, task);
  const vocabulary = await readVocabulary(source, config.modelType, task);
  checkVocabulary(source, 'tokenizer.json', vocabulary.size, config.text.vocab_size);
  const chat = await readChat(source, vocabulary, config.imageTokens, task);
  const weights = await Checkpoint.open(source, task);
  // Unmerged, such an adapter changes one of the two, and merged it changes both.
  const shared = config.tied && weights.adapted.find((name) => /(embed_tokens|lm_head)\.weight$/.test(name));
  if (shared) throw adapterError(source, `it changes ${shared}, and the model's head is tied to its token embeddings`);
  const digests = [...(await weights.digests()), await source.digest('tokenizer.json')];
  const identity = sha256(JSON.stringify([config, processing, vocabulary.settings, chat.template, digests]));
  return new LocalModel(source, identity, config, vocabulary, chat, new Network(weights, config, processing, task));
}

/** The first of the largest, or `undefined` if any logit is not a finite number. */
function likeliest(logits: Float32Array): number | undefined {
  let [best, most] = [0, Number.NEGATIVE_INFINITY];
  for (let id = 0; id < logits.length; id++) {
    const logit = logits[id] ?? Number.NaN;
    if (!Number.isFinite(logit)) return undefined;
    if (logit > most) [best, most] = [id, logit];
  }
  return best;
}

/** The lowest float32, since `likeliest` takes an infinity for a fault. */
const BANNED = -3.4e38;

/** The logits under the model's rules against repetition. As in transformers, `history` includes the prompt. */
function penalised(logits: Float32Array, history: readonly number[], config: Config): Float32Array {
  const { repetitionPenalty: penalty = 1, noRepeatNgramSize: size = 0 } = config;
  if (penalty === 1 && size === 0) return logits;
  const scores = logits.slice();
  for (const id of history) scores[id] = at(logits, id) < 0 ? at(logits, id) * penalty : at(logits, id) / penalty;
  const begun = history.slice(history.length - size + 1);
  for (let start = 0; size > 0 && start + size <= history.length; start++) {
    if (begun.every((id, place) => id === history[start + place])) scores[at(history, start + size - 1)] = BANNED;
  }
  return scores;
}

/** The spellings of a word that are one token: in three cases, with and without a space before. */
function spellings(vocabulary: Vocabulary, word: string): number[] {
  const cases = [word, word.replace(/^./, (first) => first.toUpperCase()), word.toUpperCase()];
  const encoded = cases.flatMap((each) => [each, ` ${each}`]).map((each) => vocabulary.encode(each));
  return [...new Set(encoded.filter((ids) => ids.length === 1).flat())];
}

/** The probability that the next token is "yes", given that it is "yes" or "no". */
function chanceOfYes(vocabulary: Vocabulary, logits: Float32Array): number | undefined {
  const logitsOf = (word: string): number[] => spellings(vocabulary, word).map((id) => at(logits, id));
  const [yes, no] = [logitsOf('yes'), logitsOf('no')];
  if (yes.length === 0 || no.length === 0) return undefined;
  const most = Math.max(...yes, ...no);
  const weight = (values: number[]): number => sum(values.map((logit) => Math.exp(logit - most)));
  return weight(yes) / (weight(yes) + weight(no));
}
