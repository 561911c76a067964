import { z } from 'zod';
import { messageOf } from '../../../base/errors.js';
import type { TaskOptions } from '../../../base/task.js';
import type { ModelSource } from '../../hub/source.js';
import { modelError, readModelJson } from '../../json.js';
import { Tokenizer } from '../../tokenizers/library.js';
import { sizeOf, type TokenizerFile } from '../../tokenizers/scheme.js';
import { asInRust, type Splitter } from './splitting.js';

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
export type TokenizerSettings = z.infer<typeof SETTINGS>;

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
