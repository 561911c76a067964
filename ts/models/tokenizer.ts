import { readFile } from 'node:fs/promises';
import { badArgument, fileError, InputError, messageOf } from '../base/errors.js';
import type { TaskOptions } from '../base/task.js';
import type { ModelSource } from './hub/source.js';
import { clipScheme } from './tokenizers/clip.js';
import type { Scheme, TokenizerConfig, TokenizerFile } from './tokenizers/scheme.js';
import { siglipScheme } from './tokenizers/siglip.js';

export interface Tokens {
  /** Exactly `length` ids, padded as the model was trained. */
  readonly ids: Int32Array;
  /** The position of the first end token, which CLIP pools. */
  readonly end: number;
  /** Whether some of the text did not fit. */
  readonly cut: boolean;
}

export interface TextTokenizer {
  encode(text: string): Tokens;
}

const SCHEMES = { siglip: siglipScheme, clip: clipScheme };

/** Tokens to read past the limit, so that a word split by the reading window is never among those kept. */
const SPARE_TOKENS = 32;
const FIRST_WINDOW = 2048;

/** The ids of the text's beginning, more than `room` if it has more. The rest of a long text is never read. */
function leadingIds(scheme: Scheme, text: string, room: number): number[] {
  const wanted = room + SPARE_TOKENS;
  for (let window = FIRST_WINDOW; ; window *= 8) {
    const ids = scheme.ids(text.slice(0, window), wanted);
    if (ids.length >= wanted || window >= text.length) return ids;
  }
}

function encode(scheme: Scheme, text: string, length: number): Tokens {
  const room = length - scheme.opening.length - 1;
  const content = leadingIds(scheme, text, room);
  const ids = new Int32Array(length).fill(scheme.pad);
  ids.set([...scheme.opening, ...content.slice(0, room), scheme.end]);
  return { ids, end: ids.indexOf(scheme.end), cut: content.length > room };
}

async function readText(source: ModelSource, file: string, task: TaskOptions): Promise<string> {
  const path = await source.path(file, task);
  return readFile(path, 'utf8').catch((error: unknown) => {
    throw fileError(error, path, 'tokenizer');
  });
}

/** A tokenizer whose ids equal those of transformers with `padding="max_length", truncation=True`. */
export async function loadTokenizer(
  source: ModelSource,
  family: 'siglip' | 'clip',
  length: number,
  task: TaskOptions = {},
): Promise<TextTokenizer> {
  if (!Number.isInteger(length) || length < 2) throw badArgument('length', 'a whole number of 2 or more', length);
  const fileText = await readText(source, 'tokenizer.json', task);
  const hasConfig = source.files.includes('tokenizer_config.json');
  const configText = hasConfig ? await readText(source, 'tokenizer_config.json', task) : '{}';
  try {
    // No schema checks the tens of thousands of entries: a damaged file fails as the scheme is built.
    const file: TokenizerFile = JSON.parse(fileText);
    const config: TokenizerConfig = JSON.parse(configText);
    const scheme = SCHEMES[family](file, config);
    return { encode: (text) => encode(scheme, text, length) };
  } catch (error) {
    throw new InputError(
      `${source.name}: cannot read its ${family} tokenizer (${messageOf(error).replace(/\s+/g, ' ')}). ` +
        'Restore tokenizer.json and tokenizer_config.json, or name another model.',
      { cause: error },
    );
  }
}
