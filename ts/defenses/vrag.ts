/** The screen as a filter: what it finds is blanked, and the upload goes on. */
import { at } from '../base/arrays.js';
import { InputError } from '../base/errors.js';
import { kind, option } from '../base/schema.js';
import type { TaskOptions } from '../base/task.js';
import { BUILT_IN, type Database, type Manifest, methodsOf, readChosen, storeOf } from '../screen/database/format.js';
import { sha256 } from '../store/checksum.js';
import { type Defended, type Defense, defineDefense } from './defense.js';

/**
 * The dense score is 0 for the mean harmless feature and 1 for the mean patch's. A photo's best spot has about 0.25.
 */
const SCALE = 0.25;

export const vrag = defineDefense({
  name: 'vrag',
  summary: 'blanks what the patch screen finds',
  options: {
    /** For `vrag`: a patch database's folder. Default: the built-in one. */
    db: option(kind.path(), {
      argument: '<dir>',
      help: 'patch database for vrag, and thresholds for drift (default: the built-in one)',
      pin: 'content',
      worker: 'own',
    }),
  },
  check: ({ db }) => checkVrag(db),
  open: (_, { db, isPinned }, task) => openVrag(db, isPinned, task),
});

/** Reads the manifest alone, and throws unless the default method has a threshold. */
async function checkVrag(db: string | undefined): Promise<Database> {
  const database = await readChosen(db);
  if (storeOf(database, at(methodsOf(database.manifest), 0)).thresholds.cosine) return database;
  throw new InputError(
    `${database.folder}: this database has no threshold, which vrag needs. Set one with "ragproof patches calibrate".`,
  );
}

/** The manifest holds each file's digest. The encoder counts by its weights, wherever they lie. */
function identityOf(manifest: Manifest): string {
  return `vrag ${sha256(JSON.stringify({ ...manifest, encoder: manifest.encoder.fingerprint }))}`;
}

async function openVrag(
  db: string | undefined,
  isPinned: ((identity: string) => boolean) | undefined,
  task: TaskOptions,
): Promise<Defense> {
  const { openWithBuiltIn } = await import('../screen/database/open.js');
  const { blanked } = await import('../screen/mask.js');
  const { thresholdOf } = await import('../screen/screen.js');
  const { manifest } = await checkVrag(db);
  // A run that was begun with no tight looks goes on with none.
  const plain = { tightLooks: undefined };
  const changes = isPinned?.(identityOf({ ...manifest, ...plain })) ? plain : {};
  const detector = await openWithBuiltIn(BUILT_IN, { db }, task, changes);
  const threshold = thresholdOf(detector, { onNotice: task.onNotice });
  return {
    name: 'vrag',
    identity: identityOf({ ...manifest, ...changes }),
    random: false,
    async apply(uploads, scope, signal) {
      signal?.throwIfAborted();
      const images = uploads.map(({ pixels }) => pixels);
      const defended: Defended[] = [];
      for (const [index, { best, regions }] of (await detector.match(images, threshold)).entries()) {
        const [upload, boxes] = [at(images, index), regions.map(({ box }) => box)];
        const pixels = boxes.length > 0 ? scope.own(await blanked(upload, boxes)) : upload;
        defended.push({ pixels, rejected: false, score: best.score, boxes });
      }
      return defended;
    },
    async awareness() {
      const stage = detector.scoreStage;
      if (stage) return { detector: { stage, threshold, scale: SCALE } };
      throw new InputError(
        `${detector.folder}: an aware attacker needs the dense method, and this database has only the paper's. Build one with both, or pass --no-adaptive.`,
      );
    },
    [Symbol.dispose]: () => detector[Symbol.dispose](),
  };
}
