/** Runs the pipeline that a tokenizer.json describes, and types the tokenizers' files. */
import * as untyped from '@huggingface/tokenizers';
import { checkedUtf8 } from '../../store/text.js';

// The package's declarations import without file extensions, which `nodenext` cannot resolve: its classes would be
// untyped or missing. This types the part in use.
interface Library {
  Tokenizer: new (
    file: object,
    config: object,
  ) => {
    encode(text: string, options: { add_special_tokens: boolean }): { ids: number[]; tokens?: string[] };
    decode(ids: number[], options: { clean_up_tokenization_spaces: boolean }): string;
    token_to_id(token: string): number | undefined;
  };
  Unigram: new (
    model: { unk_id: number; vocab: [string, number][] },
    endToken: string,
  ) => {
    tokenize(text: string): string[];
  };
  /** SentencePiece's `nmt_nfkc` rules, which the library has built in. */
  PrecompiledNormalizer: new (
    config: object,
  ) => { normalize(text: string): string };
}

export const { PrecompiledNormalizer, Tokenizer, Unigram } = untyped as unknown as Library;

/** How one tokenizer turns text into ids, short of cutting and padding. */
export interface Scheme {
  /** The ids that come before the text's. */
  readonly opening: readonly number[];
  readonly end: number;
  readonly pad: number;
  /** The text's own ids. It may stop once it has `wanted` of them. */
  ids(text: string, wanted: number): number[];
}

interface AddedToken {
  readonly id: number;
  readonly content: string;
  readonly special?: boolean;
  readonly normalized?: boolean;
}

/** What is read here of tokenizer.json. */
export interface TokenizerFile {
  readonly added_tokens?: readonly AddedToken[];
  readonly normalizer?: object | null;
  readonly pre_tokenizer?: object | null;
  readonly post_processor?: object | null;
  readonly decoder?: object | null;
  readonly model:
    | { readonly type: 'Unigram'; readonly unk_id: number; readonly vocab: [piece: string, score: number][] }
    | { readonly type?: 'BPE'; readonly vocab: Readonly<Record<string, number>> };
}

/** What is read here of tokenizer_config.json. */
export interface TokenizerConfig {
  readonly pad_token?: string | { readonly content: string } | null;
  readonly do_lower_case?: boolean;
  readonly tokenizer_class?: string;
  readonly added_tokens_decoder?: Readonly<Record<string, Omit<AddedToken, 'id'>>>;
}

/** Tokens average far fewer characters than this, so `wanted` times as many always hold enough of them. */
export const CHARACTERS_PER_TOKEN = 32;

export const ASCII_PUNCTUATION = /[!-/:-@[-`{-~]+/g;
// biome-ignore lint/suspicious/noControlCharactersInRegex: Python counts these four separators as white space.
export const PYTHON_SPACE = /[\p{White_Space}\x1c-\x1f]+/gu;

/** One more than the highest id. */
export function sizeOf({ model, added_tokens: added = [] }: TokenizerFile): number {
  const ids = model.type === 'Unigram' ? [model.vocab.length - 1] : Object.values(model.vocab);
  return [...ids, ...added.map(({ id }) => id)].reduce((most, id) => Math.max(most, id), -1) + 1;
}

/** Matches and captures any of the texts, the longest first. */
export function anyOf(texts: Iterable<string>): RegExp {
  const longestFirst = [...new Set(texts)].sort((a, b) => b.length - a.length);
  return new RegExp(`(${longestFirst.map((text) => text.replace(/[$()*+./?[\\\]^{|}]/g, '\\$&')).join('|')})`, 'gu');
}

export function padToken({ pad_token: token }: TokenizerConfig): string | undefined {
  return typeof token === 'string' ? token : token?.content;
}

export function requireId(id: number | undefined, token: string): number {
  if (id === undefined) throw new Error(`it has no ${token} token`);
  return id;
}

const LOWERCASE = { type: 'Lowercase' };

function lowercases({ normalizer }: TokenizerFile): boolean {
  return JSON.stringify(normalizer ?? null).includes(JSON.stringify(LOWERCASE));
}

/** The file's own pipeline, on the library. `clean` is applied to a text first. */
export function pipelineScheme(
  given: TokenizerFile,
  config: TokenizerConfig,
  clean: (text: string) => string = (text) => text,
): Scheme {
  // SigLIP 2 was trained on lower case, which only its tokenizer_config.json says.
  const lowered = { type: 'Sequence', normalizers: [LOWERCASE, given.normalizer ?? []].flat() };
  const file = config.do_lower_case && !lowercases(given) ? { ...given, normalizer: lowered } : given;
  const tokenizer = new Tokenizer(file, config);
  const frame = tokenizer.encode('', { add_special_tokens: true }).ids;
  const [opening, end] = [frame.slice(0, -1), requireId(frame.at(-1), 'end')];
  const pad = padToken(config);
  // JavaScript lowers a word's last Σ to ς, where the Rust tokenizer gives σ.
  const sigma = lowercases(file) ? 'σ' : 'Σ';
  return {
    opening,
    end,
    pad: pad === undefined ? end : requireId(tokenizer.token_to_id(pad), pad),
    ids(text, wanted) {
      const head = clean(text).slice(0, wanted * CHARACTERS_PER_TOKEN);
      return tokenizer.encode(head.replaceAll('Σ', sigma), { add_special_tokens: false }).ids;
    },
  };
}

/** `save_pretrained` writes a vocabulary in one of several forms. Each is read into what tokenizer.json would hold. */
export interface TokenizerForm {
  readonly files: readonly string[];
  /** Takes the content of each of `files`. */
  parse(...contents: Buffer[]): TokenizerFile;
}

export function textOf(content: Buffer, file: string): string {
  return checkedUtf8(content, file).toString();
}

// No schema checks the tens of thousands of entries: a damaged file fails as the scheme is built.
export const TOKENIZER_JSON: TokenizerForm = {
  files: ['tokenizer.json'],
  parse: (content) => JSON.parse(textOf(content, 'tokenizer.json')),
};

export interface TokenizerKind {
  /** A published model that has this tokenizer. */
  readonly example: string;
  /** The form that is read where there is no tokenizer.json. */
  readonly fallback?: TokenizerForm;
  /** The model on the hub whose tokenizer is used for one that has none. */
  readonly lender?: string;
  /** Changes the file before it is checked against the weights. */
  adapt?(file: TokenizerFile): TokenizerFile;
  scheme(file: TokenizerFile, config: TokenizerConfig): Scheme;
  /** All that `scheme` takes from the config, where that can be said without building it. */
  settings?(config: TokenizerConfig): string | undefined;
}
