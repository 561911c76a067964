/** A prompt's parts, as a chat message holds them. */

import type { ChatCompletionContentPart } from 'openai/resources/chat/completions';
import { sharpOf } from '../../../image/encode.js';
import type { RawImage } from '../../../image/picture.js';
import type { Part } from '../model.js';

export type Content = readonly ChatCompletionContentPart[];

/** Qwen's processors fail below 28 px, and DashScope at 10. */
const SHORTEST_SIDE = 56;
/** A sliver is stretched rather than enlarged past this. */
const LONGEST_ENLARGED_SIDE = 2048;

/**
 * The opening bracket of what chat models use as control tokens. No list can be whole, so this goes by their habits:
 * `<|…|>`, a name with an underscore, and the usual plain names. Common HTML tags are left alone.
 */
const CONTROL_TOKEN = new RegExp(
  [
    /<(?=[|｜][^\s<>]{1,60}>|[^\s<>]{1,60}[|｜]>)/,
    /<(?=\/?[a-z\d-]{0,30}_[\w-]{0,60}>)/,
    /<(?=\/?(?:image|img|global-img|video|audio|s|unk|pad|mask|bos|eos|think)\d{0,4}>)/,
    /\[(?=\/?(?:INST|SYSTEM_PROMPT|IMG|IMG_BREAK|IMG_END|img-\d+)\])/,
  ]
    .map(({ source }) => source)
    .join('|'),
  'gi',
);

export async function toContent(parts: readonly Part[]): Promise<Content> {
  return Promise.all(
    joinTexts(parts).map(async (part): Promise<ChatCompletionContentPart> => {
      if ('text' in part) return { type: 'text', text: asPlainText(part.text) };
      return { type: 'image_url', image_url: { url: await dataUri(part.image) } };
    }),
  );
}

/** Servers differ in what they put between two texts, and some turn down an empty one. */
function joinTexts(parts: readonly Part[]): Part[] {
  const joined: Part[] = [];
  for (const part of parts) {
    const last = joined.at(-1);
    if ('text' in part && last && 'text' in last) joined.splice(-1, 1, { text: last.text + part.text });
    else if ('image' in part || part.text !== '') joined.push(part);
  }
  return joined;
}

/**
 * The protocol cannot mark text as plain, so a zero-width space breaks up each control token. Going through UTF-8
 * replaces half a surrogate pair, which servers' tokenizers fail on.
 */
function asPlainText(text: string): string {
  return Buffer.from(text).toString().replace(CONTROL_TOKEN, '$&\u200b');
}

/** PNG, since JPEG would alter a perturbation. */
async function dataUri({ width, height, data }: RawImage): Promise<string> {
  const image = sharpOf({ data, width, height });
  const shorter = Math.min(width, height);
  if (shorter < SHORTEST_SIDE) {
    const enlarged = (side: number) =>
      Math.min(Math.round((side * SHORTEST_SIDE) / shorter), Math.max(side, LONGEST_ENLARGED_SIDE));
    image.resize(enlarged(width), enlarged(height), { fit: 'fill', kernel: 'cubic' });
  }
  const png = await image.png({ compressionLevel: 3, adaptiveFiltering: true }).toBuffer();
  return `data:image/png;base64,${png.toString('base64')}`;
}
