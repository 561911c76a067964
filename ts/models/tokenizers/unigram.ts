import { Unigram } from './library.js';

type Piece = [text: string, score: number];

/**
 * Splits words into a Unigram model's pieces. The library builds a trie of its whole vocabulary, which takes a
 * tenth of a second at every start. So it is given only the pieces that occur in the word at hand.
 */
export class Splitter {
  readonly ids = new Map<string, number>();
  readonly #longest: number;
  /** The unknown piece, and the least likely one, from whose score the library sets the other's. */
  readonly #always: Piece[];

  constructor(
    private readonly vocabulary: readonly Piece[],
    unknown: number,
  ) {
    let [longest, lowest] = [0, 0];
    for (const [id, [text, score]] of vocabulary.entries()) {
      if (text !== '') this.ids.set(text, id);
      longest = Math.max(longest, text.length);
      lowest = Math.min(lowest, score);
    }
    this.#longest = longest;
    this.#always = [vocabulary[unknown] ?? ['', 0], ['', lowest]];
  }

  split(word: string): string[] {
    const pieces = new Set(this.#always);
    for (let start = 0; start < word.length; start++) {
      for (let end = Math.min(word.length, start + this.#longest); end > start; end--) {
        const piece = this.vocabulary[this.ids.get(word.slice(start, end)) ?? -1];
        if (piece) pieces.add(piece);
      }
    }
    return new Unigram({ unk_id: 0, vocab: [...pieces] }, '').tokenize(word);
  }
}
