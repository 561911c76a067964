/** From a user's turn to token ids, through the model's chat template, and from ids back to text. */

import { readFile } from 'node:fs/promises';
import { Template } from '@huggingface/jinja';
import { z } from 'zod';
import { fileError, messageOf } from '../../../base/errors.js';
import type { TaskOptions } from '../../../base/task.js';
import { checkedUtf8 } from '../../../store/text.js';
import type { ModelSource } from '../../hub/source.js';
import { modelError, readModelJson } from '../../json.js';
import { anyOf, sizeOf, Tokenizer, type TokenizerFile } from '../../tokenizers/scheme.js';
import type { Part } from '../model.js';

/** What is read here of tokenizer.json's `pre_tokenizer`. */
interface Splitter {
  readonly type: string;
  readonly pretokenizers?: readonly Splitter[];
  readonly individual_digits?: boolean;
  readonly add_prefix_space?: boolean;
  readonly use_regex?: boolean;
}

/** GPT-2's split into words. JavaScript's own `\s` differs from Rust's at U+0085 and U+FEFF. */
const WORDS = String.raw`'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`
  .replaceAll('\\s', '\\p{White_Space}')
  .replaceAll('\\S', '\\P{White_Space}');

function isolating(pattern: string): object {
  return { type: 'Split', pattern: { Regex: pattern }, behavior: 'Isolated', invert: false };
}

/** The same split, in terms that the JavaScript library reads as the Rust one does, so that the ids equal those of transformers. */
function asInRust(splitter: Splitter): object {
  if (splitter.pretokenizers) return { ...splitter, pretokenizers: splitter.pretokenizers.map(asInRust) };
  // To Rust, ½ and ² are digits too.
  if (splitter.type === 'Digits') return isolating(splitter.individual_digits ? '\\p{N}' : '\\p{N}+');
  if (splitter.type !== 'ByteLevel' || splitter.use_regex === false || splitter.add_prefix_space) return splitter;
  return { type: 'Sequence', pretokenizers: [isolating(WORDS), { ...splitter, use_regex: false }] };
}

const FILE = z.looseObject({
  // Either of these, if damaged, fails as the tokenizer is built.
  model: z.custom<TokenizerFile['model']>().default({ vocab: {} }),
  pre_tokenizer: z.custom<Splitter | null>().default(null),
  added_tokens: z.array(z.looseObject({ id: z.int().nonnegative(), content: z.string().min(1), special: z.boolean() })),
});

const token = z.union([z.string(), z.object({ content: z.string() }).transform(({ content }) => content)]).nullish();
const SETTINGS = z.object({
  tokenizer_class: z.string().nullish(),
  add_prefix_space: z.boolean().nullish(),
  bos_token: token,
  eos_token: token,
  chat_template: z.unknown().optional(),
});
type TokenizerSettings = z.infer<typeof SETTINGS>;

export interface Vocabulary {
  readonly settings: TokenizerSettings;
  /** One more than its highest id. */
  readonly size: number;
  /** The control tokens' ids. */
  readonly special: ReadonlyMap<string, number>;
  /** What the tokenizer puts before a text, if asked to. */
  readonly opening: readonly number[];
  /** Never gives a control token. */
  encode(text: string): number[];
  /** Leaves control tokens out. */
  decode(ids: readonly number[]): string;
}

/**
 * For an idefics3 model with a GPT2Tokenizer, transformers 5 splits as GPT-2 does, whatever tokenizer.json says.
 * SmolVLM's file splits at digits first, which gives other ids where several spaces or line breaks come before a digit.
 */
function splitterOf(modelType: string, settings: TokenizerSettings, given: Splitter | null): object | null {
  const overridden = modelType === 'idefics3' && settings.tokenizer_class?.startsWith('GPT2Tokenizer');
  const splitter = overridden ? { type: 'ByteLevel', add_prefix_space: settings.add_prefix_space ?? false } : given;
  return splitter && asInRust(splitter);
}

export async function readVocabulary(source: ModelSource, modelType: string, task: TaskOptions): Promise<Vocabulary> {
  if (!source.files.includes('tokenizer.json')) {
    throw modelError(source, 'the model has no tokenizer.json. Save its processor beside the weights.');
  }
  const file = await readModelJson(source, 'tokenizer.json', FILE, task);
  const hasSettings = source.files.includes('tokenizer_config.json');
  const settings = hasSettings ? await readModelJson(source, 'tokenizer_config.json', SETTINGS, task) : {};
  const special = new Map(file.added_tokens.filter((each) => each.special).map(({ content, id }) => [content, id]));
  const specialIds = new Set(special.values());
  try {
    const added_tokens = file.added_tokens.filter((each) => !each.special);
    const pre_tokenizer = splitterOf(modelType, settings, file.pre_tokenizer);
    const tokenizer = new Tokenizer({ ...file, pre_tokenizer, added_tokens }, {});
    const { tokens } = tokenizer.encode('', { add_special_tokens: true });
    return {
      settings,
      size: sizeOf(file),
      special,
      opening: tokens?.flatMap((each) => special.get(each) ?? []) ?? [],
      encode: (text) => tokenizer.encode(text, { add_special_tokens: false }).ids,
      decode(ids) {
        const plain = ids.filter((id) => !specialIds.has(id));
        if (plain.length === 0) return '';
        return tokenizer.decode(plain, { clean_up_tokenization_spaces: false });
      },
    };
  } catch (error) {
    const cause = messageOf(error).replace(/\s+/g, ' ');
    throw modelError(source, `cannot read its tokenizer (${cause}). Restore tokenizer.json, or name another model.`);
  }
}

const IMAGE = '<image>';
const AROUND_IMAGE = '<fake_token_around_image>';

/**
 * Breaks up whatever could spell a control token in the user's text, until the template's own have been found.
 * It is a lone surrogate, which no well-formed text holds.
 */
const BREAK = '\udc00';
const LONE_SURROGATES = /\p{Surrogate}/gu;

export interface Encoded {
  readonly ids: readonly number[];
  /** Where each image's tokens start. */
  readonly imageStarts: readonly number[];
}

export interface Chat {
  readonly template: string;
  encode(parts: readonly Part[]): Encoded;
}

/** Each version of transformers keeps it in another file. */
async function readTemplate(source: ModelSource, { settings }: Vocabulary, task: TaskOptions): Promise<string> {
  if (source.files.includes('chat_template.jinja')) {
    const path = await source.path('chat_template.jinja', task);
    const bytes = await readFile(path).catch((error: unknown) => {
      throw fileError(error, path, 'chat template');
    });
    return checkedUtf8(bytes, path).toString().replace(/\r\n?/g, '\n');
  }
  if (source.files.includes('chat_template.json')) {
    const schema = z.object({ chat_template: z.string() });
    return (await readModelJson(source, 'chat_template.json', schema, task)).chat_template;
  }
  if (typeof settings.chat_template === 'string') return settings.chat_template;
  throw modelError(source, 'the model has no chat template. Name its instruction-tuned checkpoint.');
}

export async function readChat(
  source: ModelSource,
  vocabulary: Vocabulary,
  imageTokens: number,
  task: TaskOptions,
): Promise<Chat> {
  const { special, settings } = vocabulary;
  const imageId = special.get(IMAGE);
  if (imageId === undefined) {
    throw modelError(source, `tokenizer.json has no ${IMAGE} token. Use the one that came with the weights.`);
  }
  const template = await readTemplate(source, vocabulary, task);
  const controls = anyOf(special.keys());
  const openers = anyOf([...special.keys()].map(([first = '']) => first));
  const expanded = `${AROUND_IMAGE}<global-img>${IMAGE.repeat(imageTokens)}${AROUND_IMAGE}`;
  const unusable = (cause: string): Error =>
    modelError(source, `its chat template cannot be used (${cause}). Use the one that came with the weights.`);

  function render(parts: readonly Part[]): string {
    const content = parts.map((part) =>
      'text' in part
        ? { type: 'text', text: part.text.replace(LONE_SURROGATES, '\ufffd').replace(openers, `$1${BREAK}`) }
        : { type: 'image' },
    );
    const { bos_token, eos_token } = settings;
    const messages = [{ role: 'user', content }];
    try {
      return new Template(template).render({ messages, add_generation_prompt: true, bos_token, eos_token });
    } catch (error) {
      throw unusable(messageOf(error).replace(/\s+/g, ' '));
    }
  }

  function encode(parts: readonly Part[]): Encoded {
    const text = render(parts).replaceAll(IMAGE, expanded);
    const body = text
      .split(controls)
      .flatMap((piece) => special.get(piece) ?? vocabulary.encode(piece.replace(LONE_SURROGATES, '')));
    const ids = settings.bos_token && text.startsWith(settings.bos_token) ? body : [...vocabulary.opening, ...body];
    const imageStarts = ids.flatMap((id, place) => (id === imageId && ids[place - 1] !== imageId ? [place] : []));
    if (imageStarts.length !== parts.filter((part) => 'image' in part).length) {
      throw unusable(`it does not write one ${IMAGE} for each image`);
    }
    return { ids, imageStarts };
  }

  encode([{ image: { width: 1, height: 1, data: new Uint8Array(3) } }, { text: 'A trial.' }]);
  return { template, encode };
}
