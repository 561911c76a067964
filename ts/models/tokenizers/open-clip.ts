/** OpenCLIP cleans a text itself, and hands it to CLIP's byte pairs or to a tokenizer of transformers. */
import { decodeHTML } from 'entities/decode';
import { bytePairPipeline, CLIP_TOKENIZER } from './clip.js';
import {
  ASCII_PUNCTUATION,
  PYTHON_SPACE,
  padToken,
  pipelineScheme,
  type TokenizerFile,
  type TokenizerKind,
} from './scheme.js';

/** ftfy's ligatures and wide forms, apart from the two that NFKC would take further. */
const COMPATIBLE = /[ĲĳŉǱ-ǳǄ-ǌﬀ-ﬄﬆ\u3000\uff01-\uffef]/gu;
// biome-ignore lint/suspicious/noControlCharactersInRegex: it finds terminal escapes and control characters.
const CONTROLS = /\x1b\[[\d;]*[a-zA-Z]|[\0-\x08\v\x0e-\x1f\x7f\u206a-\u206f\ufeff\ufff9-\ufffc]/gu;

/** One round of ftfy's `fix_text`, without its guesses at text that was decoded with the wrong encoding. */
function fixOnce(text: string): string {
  const unescaped = text.includes('<') ? text : text.replace(/&#?\w{1,24};/g, (entity) => decodeHTML(entity));
  return (
    unescaped
      // HTML reads these code points as Windows-1252, as ftfy does.
      .replace(/[\x80-\x9f]/g, (control) => decodeHTML(`&#${control.charCodeAt(0)};`))
      .replace(COMPATIBLE, (character) => character.normalize('NFKC'))
      .replaceAll('ﬅ', 'ſt')
      .replace(/[\u02bc\u2018-\u201b]/g, "'")
      .replace(/[\u201c-\u201f]/g, '"')
      .replace(CONTROLS, '')
      .normalize('NFC')
  );
}

/** ftfy goes on until nothing changes, which for `&amp;amp;…` takes as many rounds as the text is long. */
const MOST_ROUNDS = 8;

function fixed(given: string): string {
  let text = given;
  for (let round = 0, last = ''; round < MOST_ROUNDS && text !== last; round++) [last, text] = [text, fixOnce(text)];
  return decodeHTML(decodeHTML(text));
}

const squeezed = (text: string): string => text.replace(PYTHON_SPACE, ' ').trim();

/** By the `clean` of a config's `tokenizer_kwargs`. */
const CLEANERS = {
  whitespace: (text: string) => squeezed(fixed(text)),
  lower: (text: string) => squeezed(fixed(text)).toLowerCase(),
  canonicalize: (text: string) =>
    squeezed(fixed(text).replaceAll('_', ' ').replace(ASCII_PUNCTUATION, '')).toLowerCase(),
};
export type Cleaning = keyof typeof CLEANERS;
export const CLEANINGS = Object.keys(CLEANERS) as Cleaning[];

/** OpenCLIP's own names for CLIP's start and end tokens, which have the last two ids. */
const FRAME = ['<start_of_text>', '<end_of_text>'] as const;

/** `SimpleTokenizer`, which pads with 0. Its vocabulary is CLIP's, and comes with open_clip and not with each model. */
export function simpleTokenizer(cleaning: Cleaning = 'lower'): TokenizerKind {
  const framed = ({ model }: TokenizerFile): TokenizerFile => {
    if (model.type === 'Unigram') throw new Error("it is not CLIP's");
    return { ...bytePairPipeline(model.vocab, FRAME), normalizer: null, model };
  };
  return {
    ...CLIP_TOKENIZER,
    lender: CLIP_TOKENIZER.example,
    adapt: framed,
    scheme: (file) => ({ ...pipelineScheme(file, {}, CLEANERS[cleaning]), pad: 0 }),
    settings: () => '',
  };
}

/** transformers 5 runs this in place of the file's own, which leaves a lone ▁ for a space at the end. */
const T5_WORDS = {
  type: 'Sequence',
  pretokenizers: [{ type: 'WhitespaceSplit' }, { type: 'Metaspace', replacement: '▁', prepend_scheme: 'always' }],
};

/** SigLIP's tokenizer is saved as T5's, whose 100 sentinels lie past the end of the table. */
function mendT5(file: TokenizerFile, rows: number): TokenizerFile {
  const { model, added_tokens: added = [] } = file;
  if (model.type !== 'Unigram') return file;
  const kept = (id: number, content: string): boolean => id < rows || !content.startsWith('<extra_id_');
  return {
    ...file,
    pre_tokenizer: T5_WORDS,
    added_tokens: added.filter(({ id, content }) => kept(id, content)),
    model: { ...model, vocab: model.vocab.filter(([content], id) => kept(id, content)) },
  };
}

/** `HFTokenizer`, for a config that has an `hf_tokenizer_name`. The table has `rows`. */
export function namedTokenizer(name: string, rows: number, cleaning: Cleaning = 'whitespace'): TokenizerKind {
  return {
    example: name,
    lender: name,
    adapt: (file) => mendT5(file, rows),
    scheme: (file, config) => pipelineScheme(file, { ...config, do_lower_case: false }, CLEANERS[cleaning]),
    settings: (config) => padToken(config) ?? '',
  };
}
