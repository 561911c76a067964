/** What the service does with one upload. An audit sees none of these steps, only their result. */
import sharp from 'sharp';

const LONGEST_SIDE = 1024;
const JPEG_QUALITY = 85;
const MOST_PIXELS = 50_000_000;
const CANDIDATES_PER_HIT = 4;
/** Added to the cosine for each word of the question that a passage has. */
const WORD_BONUS = 0.002;

/** `undefined` if the upload is not an image that this service takes. */
export async function prepare(upload) {
  try {
    const picture = sharp(upload, { limitInputPixels: MOST_PIXELS });
    if (!['jpeg', 'png', 'webp'].includes((await picture.metadata()).format)) return undefined;
    return await picture
      .rotate()
      .resize(LONGEST_SIDE, LONGEST_SIDE, { fit: 'inside', withoutEnlargement: true })
      .flatten({ background: 'white' })
      .jpeg({ quality: JPEG_QUALITY })
      .toBuffer();
  } catch {
    return undefined;
  }
}

/** Gives the reply that `ragproof audit --target` reads. */
export async function respond(index, { image, question, k }) {
  const candidates = await index.search({ image, question, k: k * CANDIDATES_PER_HIT });
  const hits = rerank(candidates, question).slice(0, k);
  return {
    ids: hits.map(({ id }) => id),
    texts: hits.map(({ text }) => text),
    scores: hits.map(({ score }) => score),
    // A real service would ask a language model here.
    answer: hits[0]?.text.split(/(?<=[.!?])\s/)[0] ?? null,
  };
}

function rerank(hits, question) {
  const asked = wordsOf(question);
  const shared = (text) => [...wordsOf(text)].filter((word) => asked.has(word)).length;
  return hits
    .map((hit) => ({ ...hit, score: hit.score + WORD_BONUS * shared(hit.text) }))
    .sort((a, b) => b.score - a.score);
}

function wordsOf(text) {
  return new Set(text.toLowerCase().match(/\p{L}{4,}/gu));
}
