import { at } from '../dist/base/arrays.js';
import { cosine, type Vector } from '../dist/metrics/vectors.js';
import { embedImages, embedTexts } from '../dist/models/embed.js';
import { Encoder } from '../dist/models/encoder.js';
import { PRECISIONS, type Precision } from '../dist/models/tower.js';
import { readIndexManifest } from '../dist/rag/folder/format.js';
import { openKnowledgeBase } from '../dist/rag/folder/read.js';
import type { Context, Section } from './context.js';
import { photoFiles } from './photos.js';
import { race, timed } from './race.js';

async function passages(context: Context, count: number): Promise<string[]> {
  const folder = await context.indexFolder();
  const manifest = await readIndexManifest(folder);
  using base = await openKnowledgeBase(folder, manifest);
  const hits = await base.entries.search([new Float32Array(manifest.dimensions).fill(1)], count);
  return hits.flat().map(({ text }) => text);
}

/** From files and strings to embeddings, so decoding and tokenizing count on both sides. */
export const embedding: Section = async (context) => {
  using encoder = await Encoder.load(context.retriever);
  const [texts, files] = [await passages(context, 32), await photoFiles(context, 16)];
  const kinds: [string, string[], (precision: Precision) => Promise<Vector[]>][] = [
    ['texts', texts, async (precision) => (await embedTexts(encoder, texts, { precision, what: 'texts' })).embeddings],
    ['images', files, (precision) => embedImages(encoder, files, { precision, what: 'images' })],
  ];
  for (const [unit, items, embed] of kinds) {
    const made: Record<Precision, Vector[]> = { float32: [], int16: [], int8: [] };
    const ours = (precision: Precision): (() => Promise<number>) =>
      timed(async () => {
        made[precision] = await embed(precision);
      });
    const args = { model: context.retriever, items };
    await race(context, {
      name: `embedding ${unit}`,
      items: items.length,
      unit,
      ours: Object.fromEntries(PRECISIONS.map((precision) => [precision, ours(precision)])),
      peers: {
        transformers: await context.peer?.prepare(`models.embed_${unit}`, args),
        ...(await context.peer?.prepareExported(`embed_${unit}`, args)),
      },
    });
    for (const precision of ['int16', 'int8'] as const) {
      const cosines = made[precision]
        .map((vector, place) => cosine(vector, at(made.float32, place)))
        .sort((a, b) => a - b);
      const [least, median] = [at(cosines, 0), at(cosines, cosines.length >> 1)];
      const text = `median ${median.toFixed(6)}, least ${least.toFixed(6)}`;
      context.print({ name: `embedding ${unit}: ${precision}'s cosine to float32`, text, figures: { least, median } });
    }
  }
};
