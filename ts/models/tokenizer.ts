import { readFile } from 'node:fs/promises';
import { at } from '../base/arrays.js';
import { badArgument, EnvironmentError, fileError, InputError, messageOf } from '../base/errors.js';
import type { TaskOptions } from '../base/task.js';
import { sha256 } from '../store/checksum.js';
import { type ModelSource, openRepository, parseHubName } from './hub/source.js';
import { modelError } from './json.js';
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

export interface Tokens {
  /** Exactly `length` ids, padded as the model was trained. */
  readonly ids: Int32Array;
  /** The position of the first end token, which CLIP pools. */
  readonly end: number;
  /** Whether some of the text did not fit. */
  readonly cut: boolean;
}

/** It is built on first use, since Gemma's takes over a second and 300 MB, and images need none. */
export interface TextTokenizer {
  /** The model's own files that hold its vocabulary. */
  readonly files: readonly string[];
  /** Set for a model that has none, whose `encode` says so. */
  readonly absent?: true;
  encode(text: string): Tokens;
  /** Covers what tokenizer_config.json decides: the padding, and the case of letters. */
  digest(): string;
}

/** What a text tower takes. */
export interface TextInput {
  readonly tokenizer: TokenizerKind;
  readonly textLength: number;
  /** The rows of its embedding table, where they are known. */
  readonly vocabulary?: number;
  /** The id that it pools at, where the config names one. */
  readonly endToken?: number | undefined;
}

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

function formIn(source: ModelSource, { fallback }: TokenizerKind): TokenizerForm | undefined {
  return [TOKENIZER_JSON, fallback].find((form) => form?.files.every((file) => source.files.includes(file)));
}

/** `why` is what kept the lender's tokenizer from being used. */
function absent(source: ModelSource, kind: TokenizerKind, why = ''): TextTokenizer {
  const older = kind.fallback ? ` (nor ${kind.fallback.files.join(' with ')})` : '';
  const encode = (): never => {
    throw modelError(
      source,
      `the model has no tokenizer.json${older}. Copy tokenizer.json and ${CONFIG} beside its config, from the model that it was trained from, such as ${kind.example}.${why}`,
    );
  };
  return { files: [], absent: true, encode, digest: () => sha256(kind.settings?.({}) ?? '') };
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

async function readTokenizer(
  source: ModelSource,
  form: TokenizerForm,
  { tokenizer: kind, textLength: length, vocabulary, endToken }: TextInput,
  task: TaskOptions,
): Promise<TextTokenizer> {
  const { files } = form;
  const textIn = async (file: string): Promise<string> =>
    source.files.includes(file) ? textOf(await readContent(source, file, task), `${source.name}: ${file}`) : '{}';
  const configText = await textIn(CONFIG);
  const addedText = form === TOKENIZER_JSON ? '{}' : await textIn(ADDED);
  const contents = await Promise.all(files.map((file) => readContent(source, file, task)));

  function reading<T>(read: () => T): T {
    try {
      return read();
    } catch (error) {
      throw new InputError(
        `${source.name}: cannot read its tokenizer (${messageOf(error).replace(/\s+/g, ' ')}). ` +
          `Restore ${files.join(', ')} and ${CONFIG}, or name another model.`,
        { cause: error },
      );
    }
  }

  const config = reading((): TokenizerConfig => ({ ...JSON.parse(configText) }));
  const build = (): Scheme => {
    const [scheme, size] = reading(() => {
      const whole = withAddedTokens(form.parse(...contents), config, JSON.parse(addedText));
      const file = kind.adapt?.(whole) ?? whole;
      return [kind.scheme(file, config), sizeOf(file)] as const;
    });
    if (vocabulary !== undefined) checkVocabulary(source, at(files, 0), size, vocabulary);
    if (endToken === undefined || endToken === scheme.end) return scheme;
    throw modelError(
      source,
      `config.json's eos_token_id is ${endToken}, and ${files[0]} ends a text with ${scheme.end}. Mend config.json, or use the tokenizer that came with it.`,
    );
  };
  let scheme: Scheme | undefined;
  const tokenize = (text: string): Tokens => {
    scheme ??= build();
    return encode(scheme, text, length);
  };
  // For CLIP and the first SigLIP, stored indexes hold the digest of a sample's ids.
  return { files, encode: tokenize, digest: () => sha256(kind.settings?.(config) ?? tokenize('A a').ids.join()) };
}

/** A tokenizer whose ids equal those of transformers with `padding="max_length", truncation=True`. */
export async function loadTokenizer(
  source: ModelSource,
  text: TextInput,
  task: TaskOptions = {},
): Promise<TextTokenizer> {
  const { tokenizer: kind, textLength: length } = text;
  if (!Number.isInteger(length) || length < 2) throw badArgument('length', 'a whole number of 2 or more', length);
  const form = formIn(source, kind);
  if (form) return readTokenizer(source, form, text, task);
  const lender = kind.lender && !source.sealed ? parseHubName(kind.lender) : undefined;
  if (!lender) return absent(source, kind);
  try {
    const lent = await openRepository(lender.id, lender.revision, task, TOKENIZER_JSON.files);
    // Its files stay out of the fingerprint, which must not depend on whether the hub can be reached.
    return { ...(await readTokenizer(lent, TOKENIZER_JSON, text, task)), files: [] };
  } catch (error) {
    if (!(error instanceof InputError || error instanceof EnvironmentError)) throw error;
    return absent(source, kind, ` It could not be downloaded (${error.message})`);
  }
}
