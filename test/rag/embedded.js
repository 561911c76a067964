/** The entries whose embeddings lie in fixtures/embeddings, which scripts/reference/embedding_files.py writes. */
import { fixture } from '../helpers/files.js';
import { referenceOf } from '../models/reference.js';

export const reference = referenceOf('tiny-siglip');
const known = reference.texts.filter(({ text }) => text !== '' && text === text.trim()).slice(0, 4);

export const TEXTS = known.map(({ text }, id) => ({ id: String(id), text }));
export const VECTORS = known.map(({ embedding }) => Float32Array.from(embedding));
export const PICTURES = reference.images.slice(0, 2).map(({ file }) => fixture('images', file));
export const MIXED = TEXTS.map((entry, row) => ({ ...entry, image: PICTURES[row] }));

export const stored = (name) => fixture('embeddings', name);
