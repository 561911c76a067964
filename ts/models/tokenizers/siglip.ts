/** SigLIP's SentencePiece tokenizer. */
import protobuf from 'protobufjs/minimal.js';
import {
  ASCII_PUNCTUATION,
  anyOf,
  CHARACTERS_PER_TOKEN,
  PrecompiledNormalizer,
  PYTHON_SPACE,
  padToken,
  pipelineScheme,
  requireId,
  type Scheme,
  type TokenizerConfig,
  type TokenizerFile,
  type TokenizerForm,
  type TokenizerKind,
  Unigram,
} from './scheme.js';

type Piece = [text: string, score: number];

/**
 * Splits words into a Unigram model's pieces. The library builds a trie of its whole vocabulary, which takes a
 * tenth of a second at every start. So it is given only the pieces that occur in the word at hand.
 */
class Splitter {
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

/** The tags and the piece type are those of sentencepiece_model.proto. */
const TAGS = { piece: 0x0a, text: 0x0a, score: 0x15, type: 0x18 } as const;
const UNKNOWN_PIECE = 2;

function readPiece(bytes: Uint8Array): { text: string; score: number; type: number } {
  const reader = protobuf.Reader.create(bytes);
  const piece = { text: '', score: 0, type: 1 };
  while (reader.pos < reader.len) {
    const tag = reader.uint32();
    if (tag === TAGS.text) piece.text = reader.string();
    else if (tag === TAGS.score) piece.score = reader.float();
    else if (tag === TAGS.type) piece.type = reader.uint32();
    else reader.skipType(tag & 7);
  }
  return piece;
}

const SENTENCE_PIECE: TokenizerForm = {
  files: ['spiece.model'],
  parse(content) {
    const reader = protobuf.Reader.create(content);
    const pieces: ReturnType<typeof readPiece>[] = [];
    while (reader.pos < reader.len) {
      const tag = reader.uint32();
      if (tag === TAGS.piece) pieces.push(readPiece(reader.bytes()));
      else reader.skipType(tag & 7);
    }
    const unknown = pieces.findIndex(({ type }) => type === UNKNOWN_PIECE);
    if (unknown < 0) throw new Error('it has no <unk> token');
    return { model: { type: 'Unigram', unk_id: unknown, vocab: pieces.map(({ text, score }) => [text, score]) } };
  },
};

const END = '</s>';
const WORD_START = '▁';
/** The pieces that SentencePiece never matches against text. */
const RESERVED = /^<(pad|\/s|unk|0x[0-9A-F]{2})>$/;

const nfkc = new PrecompiledNormalizer({});
const utf8 = new TextEncoder();

/** A stretch of text as SiglipTokenizer hands it to the model, with ▁ for each space. */
function canonical(text: string, startsWord: boolean): string {
  const plain = text.replace(ASCII_PUNCTUATION, '').replace(PYTHON_SPACE, ' ').trim();
  const normal = nfkc.normalize(startsWord ? ` ${plain}` : plain);
  return normal.trimEnd().replace(/ +/g, WORD_START);
}

/**
 * SigLIP's SentencePiece model. Only the vocabulary is taken from tokenizer.json, as its pipeline is not what
 * transformers runs: it keeps `/`, `<` and `>` and can leave a lone ▁ at the end. The library also lacks byte fallback.
 */
function siglipScheme(file: TokenizerFile, config: TokenizerConfig): Scheme {
  const { model, added_tokens: added = [] } = file;
  // SigLIP 2 has the same model_type, and Gemma's tokenizer.
  if (model.type !== 'Unigram') return pipelineScheme(file, { do_lower_case: true, pad_token: '<pad>', ...config });
  const reserved = new Map<string, number>();
  const vocab = model.vocab.map((entry, id): [string, number] => {
    if (!RESERVED.test(entry[0])) return entry;
    reserved.set(entry[0], id);
    return ['', entry[1]];
  });
  const splitter = new Splitter(vocab, model.unk_id);
  const idOf = (token: string) => requireId(reserved.get(token), token);
  const byteId = (byte: number) => reserved.get(`<0x${byte.toString(16).toUpperCase().padStart(2, '0')}>`);
  const pieceIds = (piece: string) =>
    splitter.ids.get(piece) ?? Array.from(utf8.encode(piece), (byte) => byteId(byte) ?? model.unk_id);

  // The tokens that a text can spell out.
  const spelled = new Map([END, '<unk>'].map((token) => [token, reserved.get(token) ?? model.unk_id]));
  for (const { content, id } of added) if (content !== '' && !RESERVED.test(content)) spelled.set(content, id);
  const anySpelled = anyOf(spelled.keys());

  function* words(text: string, wanted: number): Generator<number[]> {
    for (const [index, part] of text.split(anySpelled, 2 * wanted + 1).entries()) {
      if (index % 2 === 1) {
        yield [requireId(spelled.get(part), part)];
        continue;
      }
      const cased = config.do_lower_case === false ? part : part.toLowerCase();
      const head = canonical(cased, index === 0).slice(0, wanted * CHARACTERS_PER_TOKEN);
      for (const word of head.split(/(?=▁)/)) yield splitter.split(word).flatMap(pieceIds);
    }
  }

  return {
    opening: [],
    end: idOf(END),
    pad: idOf(padToken(config) ?? END),
    ids(text, wanted) {
      const ids: number[] = [];
      for (const word of words(text, wanted)) {
        if (ids.push(...word) >= wanted) break;
      }
      return ids;
    },
  };
}

export const SIGLIP_TOKENIZER: TokenizerKind = {
  example: 'google/siglip-base-patch16-224',
  fallback: SENTENCE_PIECE,
  scheme: siglipScheme,
  settings: (config) =>
    /^(Gemma|Siglip2)/.test(config.tokenizer_class ?? '')
      ? [padToken(config) ?? '<pad>', config.do_lower_case ?? true].join()
      : undefined,
};
