/** How the system under test turns an image and a question into a query, and where its entries are. */
import { kind, option } from '../base/schema.js';
import { uploadPath } from '../filters/upload-path.js';
import { FUSIONS } from './fusion.js';
import { filterOf, type Where } from './stores/filter.js';
import { DISTANCES } from './stores/options.js';

const OF_STORE = { pin: 'content', worker: 'own' } as const;

export const SYSTEM_OPTIONS = {
  retriever: option(kind.path(), {
    ...OF_STORE,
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
  table: option(kind.name(), {
    ...OF_STORE,
    argument: '<name>',
    help: 'for --index postgres://…: a table or view, as in public.items (default: the only one)',
  }),
  idColumn: option(kind.name(), { ...OF_STORE, argument: '<name>', help: 'its ids (default: id, or the primary key)' }),
  textColumn: option(kind.name(), {
    ...OF_STORE,
    argument: '<name>',
    help: 'its texts, or none (default: text, content or the like)',
  }),
  vectorColumn: option(kind.name(), {
    ...OF_STORE,
    argument: '<name>',
    help: 'its vectors (default: the only vector or halfvec column)',
  }),
  imageColumn: option(kind.name(), {
    ...OF_STORE,
    argument: '<name>',
    help: "its images' paths, or none (default: image, image_path or the like)",
  }),
  distance: option(kind.oneOf(DISTANCES), {
    ...OF_STORE,
    argument: '<kind>',
    help: "cosine, l2, inner-product or l1 (default: what the table's index serves, or cosine)",
  }),
  where: option(
    { ...kind.checked((where: Where) => filterOf(where)), many: 'repeated' },
    {
      ...OF_STORE,
      argument: '<field=value>',
      help: "only a store's entries with this value, as in collection=docs (repeatable)",
    },
  ),
  imageRoot: option(kind.path(), {
    ...OF_STORE,
    argument: '<dir>',
    help: "folder that a store's image paths start from (default: the working folder)",
  }),
  textWeight: option(kind.nonNegative(), {
    ...OF_STORE,
    argument: '<w>',
    help: "for a store: the weight that each entry's text had beside its image (default: 1)",
  }),
  allowMismatch: option(kind.boolean(), {
    pin: 'none',
    worker: 'own',
    help: "go on even if the retriever does not reproduce a store's vectors",
  }),
};
