/**
 * Your own retriever, as a model: a fine-tuned SigLIP or CLIP folder, or an ONNX export with any head of your own.
 * The attacks take gradients through it, so the figures are those of an attacker who holds it.
 *
 *     node retriever-model.mjs MODEL CORPUS QUERIES OUT
 */
import { audit } from 'ragproof';

const [retriever, corpus, queries, out] = process.argv.slice(2);
const { rows } = await audit({
  retriever,
  corpus,
  queries,
  out,
  // Form the query as your system does. This is the image's embedding plus a tenth of the question's.
  questionWeight: 0.1,
  attack: ['direct', 'random'],
  smallestEpsilon: false,
  onNotice: console.error,
});
for (const { attack, metrics } of rows) console.log(attack, metrics['recall@5'].value);
