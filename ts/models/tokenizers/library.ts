import * as untyped from '@huggingface/tokenizers';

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
