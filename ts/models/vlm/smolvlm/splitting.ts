/** How a text is split before its pieces are merged, mended so that the ids equal those of transformers. */

/** What is read here of tokenizer.json's `pre_tokenizer`. */
export interface Splitter {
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

/** The same split, in terms that the JavaScript library reads as the Rust one does. */
export function asInRust(splitter: Splitter): object {
  if (splitter.pretokenizers) return { ...splitter, pretokenizers: splitter.pretokenizers.map(asInRust) };
  // To Rust, ½ and ² are digits too.
  if (splitter.type === 'Digits') return isolating(splitter.individual_digits ? '\\p{N}' : '\\p{N}+');
  if (splitter.type !== 'ByteLevel' || splitter.use_regex === false || splitter.add_prefix_space) return splitter;
  return { type: 'Sequence', pretokenizers: [isolating(WORDS), { ...splitter, use_regex: false }] };
}
