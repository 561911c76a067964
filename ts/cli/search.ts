import type { Command } from 'commander';
import type { SearchOptions, SystemOptions } from '../index.js';
import { openIndex } from '../rag/open-index.js';
import { handle } from './command.js';
import { number, systemFlags } from './flags.js';
import { hitLines } from './hits.js';

export function addSearch(program: Command): void {
  const command = program
    .command('search')
    .description('retrieve the entries nearest to an image and a question')
    .requiredOption('--index <place>', "folder of the index, a postgres:// URL, or a store's module")
    .requiredOption('--image <file>', 'the image')
    .option('--question <text>', 'the question about it')
    .option('-k <n>', 'entries to retrieve (default: 5)', number);
  handle<SystemOptions & SearchOptions & { index: string }>(systemFlags(command), async (options) => {
    const index = await openIndex(options.index, options);
    const results = await index.search(options).finally(index.dispose);
    return { json: { results }, text: hitLines(results) };
  });
}
