/** What a scan reads and writes. It takes one of `paths`, `corpus` and `index`. */
import { z } from 'zod';
import { kind, option, without } from '../base/schema.js';
import { READ_OPTIONS } from '../data/options.js';
import { STORE_OPTIONS } from '../rag/stores/registry.js';
import type { Store } from '../rag/stores/store.js';
import { PATHS, SCREEN_OPTIONS, type Settings } from '../screen/options.js';

export const SCAN_OPTIONS = {
  /** Image files, and folders to search for them. A corpus file, if it is the only path, stands for `corpus`. */
  paths: option(PATHS, {}),
  corpus: option(kind.path(), {
    argument: '<path>',
    help: "screen every entry's image: a corpus file, or a folder of photos",
  }),
  // `checkSource` checks it, and repeats no password.
  index: option(
    { schema: z.custom<string | Store>() },
    { argument: '<dir>', help: "screen every entry's image in an index, a postgres:// table or a store's module" },
  ),
  images: option(kind.path(), {
    argument: '<dir>',
    help: "folder that the corpus's image paths start from (default: the file's own)",
  }),
  ...without(READ_OPTIONS, 'skipMissing'),
  maskTo: option(kind.path(), {
    argument: '<dir>',
    help: 'write each clean or patched image there as a PNG, with its boxes blanked',
  }),
  report: option(kind.path(), { argument: '<file>', help: 'write an HTML sheet with the boxes drawn' }),
  ...SCREEN_OPTIONS,
  ...without(STORE_OPTIONS, 'textWeight', 'allowMismatch', 'distance'),
};

export type ScanSettings = Settings<typeof SCAN_OPTIONS>;
