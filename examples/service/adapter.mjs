/**
 * Wraps an API of another shape: this one takes a multipart form, and gives `{ matches: [{ sku, title }], reply }`.
 *
 *     SEARCH_URL=http://127.0.0.1:3000/photo-search ragproof audit --target adapter.mjs ...
 */
const { SEARCH_URL, RAGPROOF_TARGET_TOKEN } = process.env;
if (!SEARCH_URL) throw new Error('Set SEARCH_URL to the address of your API.');

export default async function search({ image, mediaType, question, k, signal }) {
  const form = new FormData();
  form.set('photo', new Blob([image], { type: mediaType }), `upload.${mediaType.split('/')[1]}`);
  form.set('query', question);
  form.set('limit', String(k));
  const headers = RAGPROOF_TARGET_TOKEN ? { 'x-api-key': RAGPROOF_TARGET_TOKEN } : {};
  const response = await fetch(SEARCH_URL, { method: 'POST', body: form, headers, signal, redirect: 'error' });

  // A refused upload is a blocked attack. Any other fault must throw, or it would be scored as a miss.
  if (response.status === 422) return { ids: [], refused: true };
  if (!response.ok) throw new Error(`HTTP ${response.status}: ${await response.text()}`);
  const { matches, reply } = await response.json();
  return { ids: matches.map(({ sku }) => sku), texts: matches.map(({ title }) => title), answer: reply };
}
