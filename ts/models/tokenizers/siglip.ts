import { PrecompiledNormalizer } from './library.js';
import {
  anyOf,
  CHARACTERS_PER_TOKEN,
  padToken,
  requireId,
  type Scheme,
  type TokenizerConfig,
  type TokenizerFile,
} from './scheme.js';
import { Splitter } from './unigram.js';

const END = '</s>';
const WORD_START = '▁';
/** The pieces that SentencePiece never matches against text. */
const RESERVED = /^<(pad|\/s|unk|0x[0-9A-F]{2})>$/;
const ASCII_PUNCTUATION = /[!-/:-@[-`{-~]+/g;
// biome-ignore lint/suspicious/noControlCharactersInRegex: Python counts these four separators as white space.
const PYTHON_SPACE = /[\p{White_Space}\x1c-\x1f]+/gu;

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
export function siglipScheme({ model, added_tokens: added = [] }: TokenizerFile, config: TokenizerConfig): Scheme {
  if (model.type !== 'Unigram') throw new Error(`its type is ${model.type}, and only Unigram is supported`);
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
