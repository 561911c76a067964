/** The commands `index`, `search` and `embed`. */

import type { Command } from 'commander';
import { z } from 'zod';
import { InputError } from '../base/errors.js';
import { type Given, kind, option, parseOptions } from '../base/schema.js';
import { loadRetriever } from '../models/retriever.js';
import type { IndexOptions, SearchHit } from '../rag/api.js';
import { FOLDER_OPTIONS } from '../rag/folder/options.js';
import { INDEX_OPTIONS, SEARCH_OPTIONS, SYSTEM_OPTIONS } from '../rag/options.js';
import { INDEX_PLACES, writerOf } from '../rag/stores/registry.js';
import { plain } from '../report/plain.js';
import { handle } from './command.js';
import { AS_SYSTEM, configurable, withConfig } from './config.js';
import { addFlags } from './flags.js';

const LONGEST_TEXT = 100;
/** A longer id is printed whole, but does not push the other lines' texts aside. */
const WIDEST_ID = 60;

export function hitLines(hits: readonly SearchHit[]): string {
  const width = hits.reduce((most, { id }) => Math.max(most, Math.min(plain(id).length, WIDEST_ID)), 0);
  const lines = hits.map(({ id, score, text, certified }, place) => {
    const letters = [...plain(text)];
    const shown = letters.length > LONGEST_TEXT ? `${letters.slice(0, LONGEST_TEXT - 1).join('')}…` : letters.join('');
    const mark = certified === undefined ? '' : (certified ? 'certified' : '').padEnd(11);
    return `${String(place + 1).padStart(3)}  ${score.toFixed(4).padStart(7)}  ${mark}${plain(id).padEnd(width)}  ${shown}\n`;
  });
  return lines.join('');
}

export function addIndex(program: Command): void {
  const command = program.command('index').description('embed a corpus, and store it as an index');
  handle<IndexOptions>(addFlags(command, INDEX_OPTIONS), async (options) => {
    const { buildIndex } = await import('../rag/api.js');
    const made = await buildIndex(options);
    const images = made.images > 0 ? `, ${made.images} with an image,` : '';
    const writer = writerOf(options.out, options);
    const place = writer ? `${writer.placeOf(options.out, parseOptions(writer.options, options))},` : options.out;
    return {
      json: made,
      text: `${plain(`Indexed ${made.entries} entries${images} in ${place} with ${made.retriever}.`)}\n`,
    };
  });
}

const SEARCH_TABLE = {
  index: option(kind.path(), { argument: '<place>', help: INDEX_PLACES, required: true }),
  ...SEARCH_OPTIONS,
  ...SYSTEM_OPTIONS,
};
const SEARCH_FLAGS = configurable(SEARCH_TABLE);

export function addSearch(program: Command): void {
  const command = program.command('search').description('retrieve the entries nearest to an image, a text or both');
  handle<Given<typeof SEARCH_FLAGS>>(addFlags(command, SEARCH_FLAGS), async (flags) => {
    const options = await withConfig(command, SEARCH_TABLE, flags, AS_SYSTEM);
    const { openIndex } = await import('../rag/api.js');
    const index = await openIndex(options.index, options);
    const results = await index.search(options).finally(index.dispose);
    return { json: { results }, text: hitLines(results) };
  });
}

/** Not `kind.list`, which drops repeats: each input gets its own line. */
const INPUTS = { schema: z.array(z.string()), many: 'whole' } as const;

const EMBED_OPTIONS = {
  retriever: FOLDER_OPTIONS.retriever,
  image: option(INPUTS, { argument: '<file...>', help: 'images to embed' }),
  text: option(INPUTS, { argument: '<text...>', help: 'texts to embed' }),
};

export function addEmbed(program: Command): void {
  const command = program
    .command('embed')
    .description('print the unit-length embeddings of images or texts, one a line');
  handle<Given<typeof EMBED_OPTIONS>>(addFlags(command, EMBED_OPTIONS), async (options) => {
    const { retriever: model, image, text } = parseOptions(EMBED_OPTIONS, options);
    if (!image === !text) throw new InputError('embed takes one kind of input. Give either --image or --text.');
    const retriever = await loadRetriever(model, options);
    const vectors = await (image ? retriever.embedImages(image, options) : retriever.embedTexts(text ?? [], options));
    // Nine digits give a float32 back exactly.
    const embeddings = vectors.map((vector) => Array.from(vector, (value) => Number(value.toPrecision(9))));
    return { json: { embeddings }, text: embeddings.map((vector) => `${vector.join(' ')}\n`).join('') };
  });
}
