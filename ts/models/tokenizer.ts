import { readFile } from 'node:fs/promises';
import { badArgument, fileError, InputError, messageOf } from '../base/errors.js';
import type { TaskOptions } from '../base/task.js';
import type { ModelSource } from './hub/source.js';
import { modelError } from './json.js';
import { CLIP_TOKENIZER } from './tokenizers/clip.js';
import {
  type Scheme,
  sizeOf,
  TOKENIZER_JSON,
  type TokenizerConfig,
  type TokenizerFile,
  type TokenizerForm,
  type TokenizerKind,
  textOf,
} from './tokenizers/scheme.js';
import { SIGLIP_TOKENIZER } from './tokenizers/siglip.js';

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

const TOKENIZERS = { siglip: SIGLIP_TOKENIZER, clip: CLIP_TOKENIZER };
export type TokenizerName = keyof typeof TOKENIZERS;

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

/** Adds the tokens that `add_tokens` left outside the vocabulary's own files. `older` is added_tokens.json. */
function withAddedTokens(
  file: TokenizerFile,
  config: TokenizerConfig,
  older: Readonly<Record<string, number>>,
): TokenizerFile {
  const own = file.added_tokens ?? [];
  const outside = config.added_tokens_decoder
    ? Object.entries(config.added_tokens_decoder).map(([id, token]) => ({ ...token, id: Number(id) }))
    : Object.entries(older).map(([content, id]) => ({ id, content, special: false, normalized: true }));
  const known = new Set(own.map(({ content }) => content));
  return { ...file, added_tokens: [...own, ...outside.filter(({ content }) => !known.has(content))] };
}

function formOf(source: ModelSource, { fallback, example }: TokenizerKind): TokenizerForm {
  const form = [TOKENIZER_JSON, fallback].find(({ files }) => files.every((file) => source.files.includes(file)));
  if (form) return form;
  throw modelError(
    source,
    `the model has no tokenizer.json (nor ${fallback.files.join(' with ')}). Copy tokenizer.json and ${CONFIG} beside its config.json, from the model that it was trained from, such as ${example}.`,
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
  name: TokenizerName,
  length: number,
  task: TaskOptions = {},
): Promise<TextTokenizer> {
  if (!Number.isInteger(length) || length < 2) throw badArgument('length', 'a whole number of 2 or more', length);
  const { files, parse } = formOf(source, TOKENIZERS[name]);
  const contents = await Promise.all(files.map((file) => readContent(source, file, task)));
  const textIn = async (file: string): Promise<string> =>
    source.files.includes(file) ? textOf(await readContent(source, file, task), `${source.name}: ${file}`) : '{}';
  const configText = await textIn(CONFIG);
  const addedText = files.includes('tokenizer.json') ? '{}' : await textIn(ADDED);
  try {
    const config: TokenizerConfig = JSON.parse(configText);
    const file = withAddedTokens(parse(...contents), config, JSON.parse(addedText));
    const scheme = TOKENIZERS[name].scheme(file, config);
    return { files, size: sizeOf(file), encode: (text) => encode(scheme, text, length) };
  } catch (error) {
    throw new InputError(
      `${source.name}: cannot read its ${name} tokenizer (${messageOf(error).replace(/\s+/g, ' ')}). ` +
        `Restore ${files.join(', ')} and ${CONFIG}, or name another model.`,
      { cause: error },
    );
  }
}
