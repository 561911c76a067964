/** `save_pretrained` writes a vocabulary in one of three forms. Each is read into what tokenizer.json would hold. */
import protobuf from 'protobufjs/minimal.js';
import { END, START } from './clip.js';
import { requireId, type TokenizerConfig, type TokenizerFile } from './scheme.js';

export interface TokenizerForm {
  readonly files: readonly string[];
  /** Takes the content of each of `files`. */
  parse(...contents: Buffer[]): TokenizerFile;
}

export function textOf(content: Buffer): string {
  return content.toString().replace(/^\ufeff/, '');
}

// No schema checks the tens of thousands of entries: a damaged file fails as the scheme is built.
const WHOLE: TokenizerForm = { files: ['tokenizer.json'], parse: (content) => JSON.parse(textOf(content)) };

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

/** What CLIPTokenizer does to a text before its byte pairs are merged. */
const CLIP_PIPELINE = {
  normalizer: {
    type: 'Sequence',
    normalizers: [
      { type: 'NFC' },
      { type: 'Replace', pattern: { Regex: '\\s+' }, content: ' ' },
      { type: 'Lowercase' },
    ],
  },
  pre_tokenizer: {
    type: 'Sequence',
    pretokenizers: [
      {
        type: 'Split',
        pattern: {
          Regex: "<\\|startoftext\\|>|<\\|endoftext\\|>|'s|'t|'re|'ve|'m|'ll|'d|[\\p{L}]+|[\\p{N}]|[^\\s\\p{L}\\p{N}]+",
        },
        behavior: 'Removed',
        invert: true,
      },
      { type: 'ByteLevel', add_prefix_space: false, use_regex: true },
    ],
  },
  post_processor: null,
  decoder: null,
};

const BYTE_PAIRS: TokenizerForm = {
  files: ['vocab.json', 'merges.txt'],
  parse(vocabFile, mergesFile) {
    const vocab: Record<string, number> = JSON.parse(textOf(vocabFile));
    const lines = textOf(mergesFile).split(/\r?\n/);
    const merges = lines.filter((line) => line !== '' && !line.startsWith('#version')).map((line) => line.split(' '));
    if (merges.length === 0 || merges.some((pair) => pair.length !== 2)) throw new Error('merges.txt is not in pairs');
    const model = { type: 'BPE', vocab, merges, unk_token: END, end_of_word_suffix: '</w>' } as const;
    const added = [START, END].map((content) => ({
      id: requireId(vocab[content], content),
      content,
      special: true,
      normalized: false,
    }));
    return { ...CLIP_PIPELINE, added_tokens: added, model };
  },
};

/** Adds the tokens that `add_tokens` left outside the vocabulary's own files. `older` is added_tokens.json. */
export function withAddedTokens(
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

/** In order of preference. */
export const TOKENIZER_FORMS = { siglip: [WHOLE, SENTENCE_PIECE], clip: [WHOLE, BYTE_PAIRS] } as const;
