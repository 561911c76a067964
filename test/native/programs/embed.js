import { loadRetriever } from '../../../dist/models/retriever.js';
import { fixture } from '../../helpers/files.js';

/** Loads a tiny model, and gives a function that embeds a text `copies` times and returns the first embedding. */
export async function embedder() {
  const retriever = await loadRetriever(fixture('models', 'tiny-clip'));
  return async (copies = 1) => [...(await retriever.embedTexts(Array(copies).fill('a photo of a cat')))[0]];
}
