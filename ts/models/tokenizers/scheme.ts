/** How one family of models turns text into ids, short of cutting and padding. */
export interface Scheme {
  /** The ids that come before the text's. */
  readonly opening: readonly number[];
  readonly end: number;
  readonly pad: number;
  /** The text's own ids. It may stop once it has `wanted` of them. */
  ids(text: string, wanted: number): number[];
}

/** What is read here of tokenizer.json. */
export interface TokenizerFile {
  readonly added_tokens?: readonly object[];
  readonly model:
    | { readonly type: 'Unigram'; readonly unk_id: number; readonly vocab: [piece: string, score: number][] }
    | { readonly type?: 'BPE' };
}

/** What is read here of tokenizer_config.json. */
export interface TokenizerConfig {
  readonly pad_token?: string | { readonly content: string } | null;
  readonly do_lower_case?: boolean;
}

/** Tokens average far fewer characters than this, so `wanted` times as many always hold enough of them. */
export const CHARACTERS_PER_TOKEN = 32;

export function padToken({ pad_token: token }: TokenizerConfig): string | undefined {
  return typeof token === 'string' ? token : token?.content;
}

export function requireId(id: number | undefined, token: string): number {
  if (id === undefined) throw new Error(`it has no ${token} token`);
  return id;
}
