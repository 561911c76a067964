/** CLIP's byte-level BPE, which older folders hold as a vocabulary with no pipeline. */
import {
  pipelineScheme,
  requireId,
  type TokenizerFile,
  type TokenizerForm,
  type TokenizerKind,
  textOf,
} from './scheme.js';

type Frame = readonly [start: string, end: string];
const FRAME: Frame = ['<|startoftext|>', '<|endoftext|>'];

const NORMALIZER = {
  type: 'Sequence',
  normalizers: [{ type: 'NFC' }, { type: 'Replace', pattern: { Regex: '\\s+' }, content: ' ' }, { type: 'Lowercase' }],
};
const WORDS = String.raw`'s|'t|'re|'ve|'m|'ll|'d|[\p{L}]+|[\p{N}]|[^\s\p{L}\p{N}]+`;

function framing([start, end]: Frame): object {
  return { type: 'RobertaProcessing', cls: [start], sep: [end] };
}

/** What CLIPTokenizer does around the merging of byte pairs. `frame` is how a text spells the start and end tokens. */
export function bytePairPipeline(vocab: Readonly<Record<string, number>>, frame = FRAME): Omit<TokenizerFile, 'model'> {
  const pattern = [...frame.map((token) => token.replaceAll('|', '\\|')), WORDS].join('|');
  return {
    added_tokens: FRAME.map((token, place) => ({
      id: requireId(vocab[token], token),
      content: frame[place] ?? token,
      special: true,
      normalized: false,
    })),
    normalizer: NORMALIZER,
    pre_tokenizer: {
      type: 'Sequence',
      pretokenizers: [
        { type: 'Split', pattern: { Regex: pattern }, behavior: 'Removed', invert: true },
        { type: 'ByteLevel', add_prefix_space: false, use_regex: true },
      ],
    },
    post_processor: framing(frame),
    decoder: null,
  };
}

const BYTE_PAIRS: TokenizerForm = {
  files: ['vocab.json', 'merges.txt'],
  parse(vocabFile, mergesFile) {
    const vocab: Record<string, number> = JSON.parse(textOf(vocabFile, 'vocab.json'));
    const lines = textOf(mergesFile, 'merges.txt').split(/\r?\n/);
    const merges = lines.filter((line) => line !== '' && !line.startsWith('#version')).map((line) => line.split(' '));
    if (merges.length === 0 || merges.some((pair) => pair.length !== 2)) throw new Error('merges.txt is not in pairs');
    const model = { type: 'BPE', vocab, merges, unk_token: FRAME[1], end_of_word_suffix: '</w>' } as const;
    return { ...bytePairPipeline(vocab), model };
  },
};

export const CLIP_TOKENIZER: TokenizerKind = {
  example: 'openai/clip-vit-base-patch32',
  fallback: BYTE_PAIRS,
  // CLIPTokenizer frames a text whatever the file says. Only white space yields no tokens, so with that squeezed the
  // text can be cut by its length.
  scheme: (file, config) =>
    pipelineScheme({ ...file, post_processor: framing(FRAME) }, config, (text) =>
      text.replace(/\p{White_Space}{2,}/gu, ' '),
    ),
};
