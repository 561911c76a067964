/** The options of the system under test, and of the functions that make and search an index. */

import { kind, option } from '../base/schema.js';
import { uploadPath } from '../filters/upload-path.js';
import type { ImageInput } from '../image/pixels.js';
import { checkImageInput, checkText } from '../models/retriever.js';
import { FOLDER_OPTIONS } from './folder/options.js';
import { FUSIONS } from './fusion.js';
import { LARGEST_PATCH } from './masking.js';
import { OUT_PLACES, STORE_OPTIONS, WRITER_OPTIONS } from './stores/registry.js';
import { LOCATING } from './stores/store.js';

/** How the system under test turns an image and a question into a query, and where its entries are. */
export const SYSTEM_OPTIONS = {
  retriever: option(kind.path(), {
    ...LOCATING,
    argument: '<model>',
    help: "hub id, folder or .onnx file (default: the index's model, or SigLIP base)",
  }),
  // Texts lie far closer to texts than to images, so at equal weights the question would swamp the image.
  questionWeight: option(kind.nonNegative(), {
    argument: '<w>',
    help: 'weight of the question beside the image',
    default: 0.1,
  }),
  fusion: option(kind.oneOf(FUSIONS), {
    argument: '<kind>',
    help: "normalized or raw terms in the sum (default: the index's)",
    pin: 'content',
  }),
  preprocess: option(
    { ...kind.checked((steps: string | readonly string[]) => uploadPath(steps).name), many: 'commas' },
    { argument: '<steps>', help: 'what the server does to every upload, as in resize:1024,jpeg:80' },
  ),
  ...STORE_OPTIONS,
};

const { corpus, ...embedding } = FOLDER_OPTIONS;

export const INDEX_OPTIONS = {
  corpus,
  out: option(kind.path(), { argument: '<place>', help: OUT_PLACES, required: true }),
  ...WRITER_OPTIONS,
  ...embedding,
};

export const SEARCH_OPTIONS = {
  image: option(
    kind.checked((image: ImageInput) => checkImageInput('image', image)),
    { argument: '<file>', help: 'the image' },
  ),
  question: option(
    kind.checked((text: string) => checkText('question', text)),
    { argument: '<text>', help: 'the question about it, or with no image the search itself' },
  ),
  k: option(kind.whole(1), { argument: '<n>', help: 'entries to retrieve', default: 5 }),
  masking: option(
    kind.number(
      `a patch's side, as a whole number of pixels from 1 to ${LARGEST_PATCH},`,
      (size) => Number.isInteger(size) && size >= 1 && size <= LARGEST_PATCH,
    ),
    {
      argument: '<pixels>',
      help: 'search so that no one patch of this side, on a 224 px image, takes a certified hit',
    },
  ),
};
