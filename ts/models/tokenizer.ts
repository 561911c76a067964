import { readFile } from 'node:fs/promises';
import { badArgument, fileError, InputError, messageOf } from '../base/errors.js';
import type { TaskOptions } from '../base/task.js';
import type { ModelSource } from './hub/source.js';
import { modelError } from './json.js';
import { clipScheme } from './tokenizers/clip.js';
import { TOKENIZER_FORMS, type TokenizerForm, textOf } from './tokenizers/files.js';
import type { Scheme, TokenizerConfig } from './tokenizers/scheme.js';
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
  /** The files that hold its vocabulary. */
  readonly files: readonly string[];
  encode(text: string): Tokens;
}

const SCHEMES = { siglip: siglipScheme, clip: clipScheme };
type Family = keyof typeof SCHEMES;

/** A published model of each family. The family's other English models have the same tokenizer. */
const BASE_MODELS = { siglip: 'google/siglip-base-patch16-224', clip: 'openai/clip-vit-base-patch32' };
const CONFIG = 'tokenizer_config.json';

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

async function readContent(source: ModelSource, file: string, task: TaskOptions): Promise<Buffer> {
  const path = await source.path(file, task);
  return readFile(path).catch((error: unknown) => {
    throw fileError(error, path, 'tokenizer');
  });
}

function formOf(source: ModelSource, family: Family): TokenizerForm {
  const forms = TOKENIZER_FORMS[family];
  const form = forms.find(({ files }) => files.every((file) => source.files.includes(file)));
  if (form) return form;
  throw modelError(
    source,
    `the model has no tokenizer.json (nor ${forms[1].files.join(' with ')}). Copy tokenizer.json and ${CONFIG} beside its config.json, from the model that it was trained from, such as ${BASE_MODELS[family]}.`,
  );
}

/** A tokenizer whose ids equal those of transformers with `padding="max_length", truncation=True`. */
export async function loadTokenizer(
  source: ModelSource,
  family: Family,
  length: number,
  task: TaskOptions = {},
): Promise<TextTokenizer> {
  if (!Number.isInteger(length) || length < 2) throw badArgument('length', 'a whole number of 2 or more', length);
  const { files, parse } = formOf(source, family);
  const contents = await Promise.all(files.map((file) => readContent(source, file, task)));
  const configText = source.files.includes(CONFIG) ? textOf(await readContent(source, CONFIG, task)) : '{}';
  try {
    const config: TokenizerConfig = JSON.parse(configText);
    const scheme = SCHEMES[family](parse(...contents), config);
    return { files, encode: (text) => encode(scheme, text, length) };
  } catch (error) {
    throw new InputError(
      `${source.name}: cannot read its ${family} tokenizer (${messageOf(error).replace(/\s+/g, ' ')}). ` +
        `Restore ${files.join(', ')} and ${CONFIG}, or name another model.`,
      { cause: error },
    );
  }
}
