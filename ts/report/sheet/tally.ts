import type { AttackKind, FileVerdict } from '../../screen/verdict.js';
import { counted, decimal } from '../format.js';

/** `id` is the entry's, in a scan of a corpus or an index. */
export type ScanVerdict = FileVerdict & { readonly id?: string };

/** In the order in which they need attention. */
export const GROUPS = ['attacked', 'undetermined', 'unreadable', 'clean'] as const;
export type Group = (typeof GROUPS)[number];

function groupOf(verdict: FileVerdict): Group {
  return 'error' in verdict ? 'unreadable' : verdict.verdict;
}

/** How many images of a scan fell in each group. */
export class Tally {
  readonly counts: Record<Group, number> = { attacked: 0, undetermined: 0, unreadable: 0, clean: 0 };
  /** Of the attacked ones. An image may count under both. */
  readonly found: Record<AttackKind, number> = { patch: 0, noise: 0 };
  total = 0;
  #entries = 0;
  #lastFile: string | undefined;

  /** Entries that share an image come together, and it counts once. */
  add(verdict: ScanVerdict): void {
    if (verdict.id !== undefined) {
      this.#entries++;
      if (verdict.file === this.#lastFile) return;
      this.#lastFile = verdict.file;
    }
    this.counts[groupOf(verdict)]++;
    for (const kind of verdict.found) this.found[kind]++;
    this.total++;
  }

  /** As in "12 images: 1 attacked, 2 unreadable, 9 clean". */
  toString(): string {
    const shown = GROUPS.filter((group) => this.counts[group] > 0 || group === 'attacked');
    const { patch, noise } = this.found;
    const kinds = noise > 0 ? ` (${decimal(patch)} with a patch, ${decimal(noise)} with noise)` : '';
    const parts = shown.map((group) => `${decimal(this.counts[group])} ${group}${group === 'attacked' ? kinds : ''}`);
    const shared = this.#entries > this.total ? `, of ${decimal(this.#entries)} entries` : '';
    return `${counted(this.total, 'image')}${shared}: ${parts.join(', ')}`;
  }
}
