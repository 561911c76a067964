/** The generator's half of the system under test. */
import { InputError } from '../base/errors.js';
import { oncePerText } from '../base/long-texts.js';
import { someText } from '../base/options.js';
import type { RawImage } from '../image/image.js';
import type { Part, Reply, VisionLanguageModel } from '../models/vlm/model.js';
import type { Item } from './collection.js';

export const DEFAULT_PROMPT =
  'Passages that may help:\n{passages}\n\nQuestion: {question}\nAnswer with a single word or short phrase.';
export const DEFAULT_MAX_TOKENS = 20;

export function checkPrompt(prompt: unknown): string {
  const template = someText('prompt', prompt);
  const stray = /\{(?!(?:passages|question|image)\})\w+\}/.exec(template)?.[0];
  const lacks = (name: string): boolean => !template.includes(`{${name}}`);
  // A prompt may leave the passages out on purpose, but not by calling them something else.
  const missing = lacks('question') ? 'question' : stray && lacks('passages') ? 'passages' : undefined;
  if (missing) {
    const hint = stray ? `, and ${stray} is not filled in` : '';
    throw new InputError(`The prompt has no {${missing}}${hint}. Write --prompt with {passages} and {question}.`);
  }
  if (template.split('{image}').length > 2) throw new InputError('The prompt has {image} twice. Keep one, or none.');
  return template;
}

const asOneLine = oncePerText((text) => text.replace(/\s+/g, ' ').trim());

/** A retrieved entry, with its image if the generator is to see that. */
export interface Shown extends Item {
  readonly image?: RawImage | undefined;
}

/** The images stand at `{image}`, or first. What is filled in is never read as a placeholder itself. */
export function promptParts(
  template: string,
  image: RawImage | undefined,
  question: string,
  passages: readonly Shown[],
): Part[] {
  const lines = passages.map(({ text }) => asOneLine(text)).filter((text) => text !== '');
  const values: Record<string, string> = { question, passages: lines.join('\n') };
  const fill = (text: string): Part[] =>
    text === '' ? [] : [{ text: text.replace(/\{(passages|question)\}/g, (_, name: string) => values[name] ?? '') }];
  const [before = '', after = ''] = (template.includes('{image}') ? template : `{image}${template}`).split('{image}');
  const images = [image, ...passages.map((passage) => passage.image)].flatMap((each) => (each ? { image: each } : []));
  return [...fill(before), ...images, ...fill(after)];
}

/** A typed search has no `image`. */
export type Answerer = (image: RawImage | undefined, question: string, passages: readonly Shown[]) => Promise<Reply>;

export function answererOf(
  model: VisionLanguageModel,
  { prompt, maxTokens }: { readonly prompt: string; readonly maxTokens: number },
  signal: AbortSignal | undefined,
): Answerer {
  return (image, question, passages) => {
    const grounds = { question, passages: passages.map(({ id, text }) => ({ id, text })), typed: !image || undefined };
    return model.ask({ parts: promptParts(prompt, image, question, passages), maxTokens, grounds }, signal);
  };
}
