import type { Command } from 'commander';
import type { IndexOptions } from '../rag/make-index.js';
import { addressOf, isPostgres } from '../rag/stores/postgres/address.js';
import { plain } from '../report/plain.js';
import { handle } from './command.js';
import { number } from './flags.js';

export function addIndex(program: Command): void {
  const command = program
    .command('index')
    .description('embed a corpus, and store it as an index')
    .requiredOption(
      '--corpus <path>',
      'a file of records (id, with text, image or both), or a folder of photos and texts',
    )
    .requiredOption('--out <place>', 'folder for the index, or a postgres:// URL')
    .option('--table <name>', 'for that URL: the new table, as in public.items (default: ragproof)')
    .option('--images <dir>', "folder that the corpus's image paths start from (default: the file's own)")
    .option('--retriever <model>', 'hub id, folder or .onnx file (default: SigLIP base)')
    .option('--embeddings <file>', "the texts' embeddings, as NPY or Parquet, in place of computing them")
    .option('--image-embeddings <file>', "the same for the entries' images")
    .option('--fusion <kind>', 'normalized or raw terms in the sum (default: normalized)')
    .option('--text-weight <w>', "weight of an entry's text beside its image (default: 1)", number)
    .option('--precision <kind>', 'float32, or int8 for speed (default: float32)')
    .option('--search <method>', 'exact, hnsw, or auto: hnsw from 200,000 entries (default: auto)');
  handle<IndexOptions>(command, async (options) => {
    const { buildIndex } = await import('../rag/make-index.js');
    const made = await buildIndex(options);
    const images = made.images > 0 ? `, ${made.images} with an image,` : '';
    const { out, table = 'ragproof' } = options;
    const place = isPostgres(out) ? `${addressOf(out, '--out').name}, table ${table},` : out;
    return {
      json: made,
      text: `${plain(`Indexed ${made.entries} entries${images} in ${place} with ${made.retriever}.`)}\n`,
    };
  });
}
