/** CLIP's byte-level BPE, which older folders hold as a vocabulary with no pipeline. */
import { pipelineScheme, requireId, type TokenizerForm, type TokenizerKind, textOf } from './scheme.js';

const START = '<|startoftext|>';
const END = '<|endoftext|>';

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
  decoder: null,
};

const FRAMING = { type: 'RobertaProcessing', cls: [START], sep: [END] };

const BYTE_PAIRS: TokenizerForm = {
  files: ['vocab.json', 'merges.txt'],
  parse(vocabFile, mergesFile) {
    const vocab: Record<string, number> = JSON.parse(textOf(vocabFile, 'vocab.json'));
    const lines = textOf(mergesFile, 'merges.txt').split(/\r?\n/);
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

export const CLIP_TOKENIZER: TokenizerKind = {
  example: 'openai/clip-vit-base-patch32',
  fallback: BYTE_PAIRS,
  scheme: (file, config) =>
    // Only white space yields no tokens, so with that squeezed the text can be cut by its length.
    pipelineScheme({ ...file, post_processor: file.post_processor ?? FRAMING }, config, (text) =>
      text.replace(/\p{White_Space}{2,}/gu, ' '),
    ),
};
