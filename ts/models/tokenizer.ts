import { readFile } from 'node:fs/promises';
import { badArgument, fileError, InputError, messageOf } from '../base/errors.js';
import type { TaskOptions } from '../base/task.js';
import type { ModelSource } from './hub/source.js';
import { modelError } from './json.js';
import { clipScheme } from './tokenizers/clip.js';
import { TOKENIZER_FORMS, type TokenizerForm, textOf, withAddedTokens } from './tokenizers/files.js';
import { type Scheme, sizeOf, type TokenizerConfig } from './tokenizers/scheme.js';
import { siglipScheme } from './tokenizers/siglip.js';

export interface Tokens {
  /** Exactly `length` ids, padded as the model was trained. */
  readonly ids: Int32Array;
  /** The position of the first end token, which CLIP pools. */
  readonly end: number;
  /** Whether some of the text did not fit. */
  readonly cut: boolean;
}

export interface TextTokenizer {
  /** The files that hold its vocabulary. */
  readonly files: readonly string[];
  /** One more than its highest id. */
  readonly size: number;
  encode(text: string): Tokens;
}

const SCHEMES = { siglip: siglipScheme, clip: clipScheme };
type Family = keyof typeof SCHEMES;

/** A published model of each family. The family's other English models have the same tokenizer. */
const BASE_MODELS = { siglip: 'google/siglip-base-patch16-224', clip: 'openai/clip-vit-base-patch32' };
const CONFIG = 'tokenizer_config.json';
const ADDED = 'added_tokens.json';

/** Tokens to read past the limit, so that a word split by the reading window is never among those kept. */
const SPARE_TOKENS = 32;
const FIRST_WINDOW = 2048;

const MOST_SPARE_SHARE = 0.05;
const LARGEST_PADDING = 1024;

/** The ids of the text's beginning, more than `room` if it has more. The rest of a long text is never read. */
function leadingIds(scheme: Scheme, text: string, room: number): number[] {
  const wanted = room + SPARE_TOKENS;
  for (let window = FIRST_WINDOW; ; window *= 8) {
    const ids = scheme.ids(text.slice(0, window), wanted);
    if (ids.length >= wanted || window >= text.length) return ids;
  }
}

function encode(scheme: Scheme, text: string, length: number): Tokens {
  const room = length - scheme.opening.length - 1;
  const content = leadingIds(scheme, text, room);
  const ids = new Int32Array(length).fill(scheme.pad);
  ids.set([...scheme.opening, ...content.slice(0, room), scheme.end]);
  return { ids, end: ids.indexOf(scheme.end), cut: content.length > room };
}

async function readContent(source: ModelSource, file: string, task: TaskOptions): Promise<Buffer> {
  const path = await source.path(file, task);
  return readFile(path).catch((error: unknown) => {
    throw fileError(error, path, 'tokenizer');
  });
}

function formOf(source: ModelSource, family: Family): TokenizerForm {
  const forms = TOKENIZER_FORMS[family];
  const form = forms.find(({ files }) => files.every((file) => source.files.includes(file)));
  if (form) return form;
  throw modelError(
    source,
    `the model has no tokenizer.json (nor ${forms[1].files.join(' with ')}). Copy tokenizer.json and ${CONFIG} beside its config.json, from the model that it was trained from, such as ${BASE_MODELS[family]}.`,
  );
}

/**
 * Refuses a tokenizer of `size` ids that is not the one for an embedding table of `rows`. A table may have spare rows:
 * a few, or enough to reach a multiple of a power of two, which makes a GPU's products faster.
 */
export function checkVocabulary(source: ModelSource, file: string, size: number, rows: number): void {
  const spare = rows - size;
  const multiple = Math.min(rows & -rows, LARGEST_PADDING);
  if (spare >= 0 && (spare <= rows * MOST_SPARE_SHARE || spare < multiple)) return;
  throw modelError(
    source,
    `${file} has ${spare < 0 ? 'more' : 'far fewer'} tokens than the weights (${size}, where vocab_size is ${rows}). Use the tokenizer that came with them.`,
  );
}

/** A tokenizer whose ids equal those of transformers with `padding="max_length", truncation=True`. */
export async function loadTokenizer(
  source: ModelSource,
  family: Family,
  length: number,
  task: TaskOptions = {},
): Promise<TextTokenizer> {
  if (!Number.isInteger(length) || length < 2) throw badArgument('length', 'a whole number of 2 or more', length);
  const { files, parse } = formOf(source, family);
  const contents = await Promise.all(files.map((file) => readContent(source, file, task)));
  const textIn = async (file: string): Promise<string> =>
    source.files.includes(file) ? textOf(await readContent(source, file, task)) : '{}';
  const configText = await textIn(CONFIG);
  const addedText = files.includes('tokenizer.json') ? '{}' : await textIn(ADDED);
  try {
    const config: TokenizerConfig = JSON.parse(configText);
    const file = withAddedTokens(parse(...contents), config, JSON.parse(addedText));
    const scheme = SCHEMES[family](file, config);
    return { files, size: sizeOf(file), encode: (text) => encode(scheme, text, length) };
  } catch (error) {
    throw new InputError(
      `${source.name}: cannot read its ${family} tokenizer (${messageOf(error).replace(/\s+/g, ' ')}). ` +
        `Restore ${files.join(', ')} and ${CONFIG}, or name another model.`,
      { cause: error },
    );
  }
}
