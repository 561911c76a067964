import { Tokenizer } from './library.js';
import {
  CHARACTERS_PER_TOKEN,
  padToken,
  requireId,
  type Scheme,
  type TokenizerConfig,
  type TokenizerFile,
} from './scheme.js';

export const START = '<|startoftext|>';
export const END = '<|endoftext|>';

/** CLIP's byte-level BPE, as tokenizer.json describes it. */
export function clipScheme(file: TokenizerFile, config: TokenizerConfig): Scheme {
  const tokenizer = new Tokenizer(file, config);
  const idOf = (token: string) => requireId(tokenizer.token_to_id(token), token);
  return {
    opening: [idOf(START)],
    end: idOf(END),
    pad: idOf(padToken(config) ?? END),
    ids(text, wanted) {
      // Only white space yields no tokens, so with that squeezed the text can be cut by its length.
      const head = text.replace(/\p{White_Space}{2,}/gu, ' ').slice(0, wanted * CHARACTERS_PER_TOKEN);
      // JavaScript lowers a word's last Σ to ς, where the Rust tokenizer gives σ.
      return tokenizer.encode(head.replaceAll('Σ', 'σ'), { add_special_tokens: false }).ids;
    },
  };
}
