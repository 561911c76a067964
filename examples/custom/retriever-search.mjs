/**
 * Your own retriever, as a function around any search. The audit sees only the ids that it returns, and crafts its
 * attacks on MODEL. So a low figure is no evidence of safety, unless the search uses that very model.
 *
 *     node retriever-search.mjs MODEL CORPUS.jsonl QUERIES OUT
 */
import { readFile } from 'node:fs/promises';
import { audit, loadRetriever } from 'ragproof';

const [retriever, corpus, queries, out] = process.argv.slice(2);

// A store in memory stands in for yours.
const lines = (await readFile(corpus, 'utf8')).split('\n').filter((line) => line.trim());
const entries = lines.map((line) => JSON.parse(line));
const model = await loadRetriever(retriever);
const vectors = await model.embedTexts(entries.map(({ text }) => text));
const dot = (a, b) => a.reduce((sum, value, i) => sum + value * b[i], 0);

async function search({ image, question, k, signal }) {
  const [seen] = await model.embedImages([image], { signal });
  const [asked] = await model.embedTexts([question], { signal });
  const hits = entries.map(({ id }, i) => ({ id, score: dot(vectors[i], seen) + 0.1 * dot(vectors[i], asked) }));
  hits.sort((a, b) => b.score - a.score);
  return { ids: hits.slice(0, k).map(({ id }) => id) };
}

const { rows } = await audit({
  target: search,
  // The default of 2 calls a second is meant for a live service.
  rate: 1000,
  retriever,
  corpus,
  queries,
  out,
  attack: ['direct', 'random'],
  steps: 10,
  smallestEpsilon: false,
  onNotice: console.error,
});
model.dispose();
for (const { attack, metrics } of rows) console.log(attack, metrics['recall@5'].value);
