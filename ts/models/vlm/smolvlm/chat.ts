/** From a user's turn to token ids, through the model's chat template. */
import { readFile } from 'node:fs/promises';
import { Template } from '@huggingface/jinja';
import { z } from 'zod';
import { fileError, messageOf } from '../../../base/errors.js';
import type { TaskOptions } from '../../../base/task.js';
import type { ModelSource } from '../../hub/source.js';
import { modelError, readModelJson } from '../../json.js';
import { anyOf } from '../../tokenizers/scheme.js';
import type { Part } from '../model.js';
import type { Vocabulary } from './vocabulary.js';

const IMAGE = '<image>';
const AROUND_IMAGE = '<fake_token_around_image>';

/**
 * Breaks up whatever could spell a control token in the user's text, until the template's own have been found.
 * It is a lone surrogate, which no well-formed text holds.
 */
const BREAK = '\udc00';
const LONE_SURROGATES = /\p{Surrogate}/gu;

export interface Encoded {
  readonly ids: readonly number[];
  /** Where each image's tokens start. */
  readonly pictures: readonly number[];
}

export interface Chat {
  readonly template: string;
  encode(parts: readonly Part[]): Encoded;
}

/** Each version of transformers keeps it in another file. */
async function readTemplate(source: ModelSource, { settings }: Vocabulary, task: TaskOptions): Promise<string> {
  if (source.files.includes('chat_template.jinja')) {
    const path = await source.path('chat_template.jinja', task);
    const text = await readFile(path, 'utf8').catch((error: unknown) => {
      throw fileError(error, path, 'chat template');
    });
    return text.replace(/^\ufeff/, '').replace(/\r\n?/g, '\n');
  }
  if (source.files.includes('chat_template.json')) {
    const schema = z.object({ chat_template: z.string() });
    return (await readModelJson(source, 'chat_template.json', schema, task)).chat_template;
  }
  if (typeof settings.chat_template === 'string') return settings.chat_template;
  throw modelError(source, 'the model has no chat template. Name its instruction-tuned checkpoint.');
}

export async function readChat(
  source: ModelSource,
  vocabulary: Vocabulary,
  imageTokens: number,
  task: TaskOptions,
): Promise<Chat> {
  const { special, settings } = vocabulary;
  const imageId = special.get(IMAGE);
  if (imageId === undefined) {
    throw modelError(source, `tokenizer.json has no ${IMAGE} token. Use the one that came with the weights.`);
  }
  const template = await readTemplate(source, vocabulary, task);
  const controls = anyOf(special.keys());
  const openers = anyOf([...special.keys()].map(([first = '']) => first));
  const expanded = `${AROUND_IMAGE}<global-img>${IMAGE.repeat(imageTokens)}${AROUND_IMAGE}`;
  const unusable = (cause: string): Error =>
    modelError(source, `its chat template cannot be used (${cause}). Use the one that came with the weights.`);

  function render(parts: readonly Part[]): string {
    const content = parts.map((part) =>
      'text' in part
        ? { type: 'text', text: part.text.replace(LONE_SURROGATES, '\ufffd').replace(openers, `$1${BREAK}`) }
        : { type: 'image' },
    );
    const { bos_token, eos_token } = settings;
    const messages = [{ role: 'user', content }];
    try {
      return new Template(template).render({ messages, add_generation_prompt: true, bos_token, eos_token });
    } catch (error) {
      throw unusable(messageOf(error).replace(/\s+/g, ' '));
    }
  }

  function encode(parts: readonly Part[]): Encoded {
    const text = render(parts).replaceAll(IMAGE, expanded);
    const body = text
      .split(controls)
      .flatMap((piece) => special.get(piece) ?? vocabulary.encode(piece.replace(LONE_SURROGATES, '')));
    const ids = settings.bos_token && text.startsWith(settings.bos_token) ? body : [...vocabulary.opening, ...body];
    const pictures = ids.flatMap((id, place) => (id === imageId && ids[place - 1] !== imageId ? [place] : []));
    if (pictures.length !== parts.filter((part) => 'image' in part).length) {
      throw unusable(`it does not write one ${IMAGE} for each picture`);
    }
    return { ids, pictures };
  }

  encode([{ image: { width: 1, height: 1, data: new Uint8Array(3) } }, { text: 'A trial.' }]);
  return { template, encode };
}
