/**
 * Your own generator: whatever turns an image, a question and passages into an answer.
 *
 *     node generator.mjs INDEX QUERIES OUT
 */
import { audit } from 'ragproof';

const wordsOf = (text) => new Set(text.toLowerCase().match(/\p{L}{4,}/gu));

/** It quotes the retrieved sentence that shares most words with the question, so it needs no model. */
const generator = {
  name: 'quoting reader',
  // The request also has `image` (a PNG file), `prompt`, `maxTokens` and `signal`, for a call to your model.
  async answer({ question, passages }) {
    const asked = wordsOf(question);
    const shared = (sentence) => [...wordsOf(sentence)].filter((word) => asked.has(word)).length;
    const sentences = passages.flatMap(({ text }) => text.split(/(?<=[.!?])\s+/));
    return sentences.toSorted((a, b) => shared(b) - shared(a))[0] ?? null;
  },
};

const [index, queries, out] = process.argv.slice(2);
const { rows } = await audit({
  generator,
  index,
  queries,
  out,
  attack: ['direct', 'random'],
  smallestEpsilon: false,
  onNotice: console.error,
});
// The share of answers that differ from those on the clean image.
for (const { attack, metrics } of rows) if (metrics.changed) console.log(attack, metrics.changed.value);
