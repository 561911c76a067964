import type { Command } from 'commander';
import { InputError } from '../base/errors.js';
import { loadRetriever } from '../models/retriever.js';
import { handle } from './command.js';

export function addEmbed(program: Command): void {
  const command = program
    .command('embed')
    .description('print the unit-length embeddings of images or texts, one a line')
    .option('--retriever <model>', 'hub id, folder or .onnx file (default: SigLIP base)')
    .option('--image <file...>', 'images to embed')
    .option('--text <text...>', 'texts to embed');
  handle<{ retriever?: string; image?: string[]; text?: string[] }>(command, async ({ image, text, ...options }) => {
    if (!image === !text) throw new InputError('embed takes one kind of input. Give either --image or --text.');
    const retriever = await loadRetriever(options.retriever, options);
    const vectors = await (image ? retriever.embedImages(image, options) : retriever.embedTexts(text ?? [], options));
    // Nine digits give a float32 back exactly.
    const embeddings = vectors.map((vector) => Array.from(vector, (value) => Number(value.toPrecision(9))));
    return { json: { embeddings }, text: embeddings.map((vector) => `${vector.join(' ')}\n`).join('') };
  });
}
