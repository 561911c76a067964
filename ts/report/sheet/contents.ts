/** What a scan keeps for its sheet. It is bounded, however many images there are. */

import type { RawImage } from '../../image/image.js';
import type { FileVerdict, ReadFile, Unreadable } from '../../screen/verdict.js';
import type { Preview } from '../document.js';
import { previewOf } from '../previews.js';
import { onlyNoise, Tally } from './verdicts.js';

/** How many of each verdict get an image, and how many are named at all. Beyond these a browser struggles. */
const LIMITS = {
  attacked: { previewed: 240, named: 2000 },
  undetermined: { previewed: 60, named: 1000 },
  clean: { previewed: 60, named: 500 },
};
const MOST_UNREADABLE = 1000;

/** Patches lead, and noise follows, each by its own score. Names break ties, so the order of arrival does not. */
function isAhead(one: ReadFile, other: ReadFile): boolean {
  if (onlyNoise(one) !== onlyNoise(other)) return onlyNoise(other);
  const scoreOf = (verdict: ReadFile): number => ((onlyNoise(verdict) && verdict.noise) || verdict).score;
  return scoreOf(one) > scoreOf(other) || (scoreOf(one) === scoreOf(other) && one.file < other.file);
}

/** The `most` highest-scoring of what it is given, highest first. */
class Shortlist<Item extends { readonly verdict: ReadFile }> {
  readonly items: Item[] = [];

  constructor(private readonly most: number) {}

  /** False if it is not among them. */
  add(item: Item): boolean {
    const ahead = ({ verdict }: Item): boolean => isAhead(verdict, item.verdict);
    const place = this.items.findLastIndex(ahead) + 1;
    this.items.splice(place, 0, item);
    this.items.splice(this.most);
    return place < this.most;
  }
}

export interface Previewed {
  readonly verdict: ReadFile;
  preview?: Preview;
}

class Shelf {
  readonly previewed: Shortlist<Previewed>;
  /** Starts with the previewed ones. */
  readonly named: Shortlist<{ readonly verdict: ReadFile }>;

  constructor(limits: { readonly previewed: number; readonly named: number }) {
    this.previewed = new Shortlist(limits.previewed);
    this.named = new Shortlist(limits.named);
  }
}

/** By file: the entries that have it, in a scan of a corpus or an index. */
export type EntryIds = ReadonlyMap<string, readonly string[]>;

export class SheetContents {
  readonly tally = new Tally();
  readonly unreadable: Unreadable[] = [];
  readonly shelves = {
    attacked: new Shelf(LIMITS.attacked),
    undetermined: new Shelf(LIMITS.undetermined),
    clean: new Shelf(LIMITS.clean),
  };

  constructor(readonly ids: EntryIds = new Map()) {}

  /** Call it while the pixels are at hand. They are read only if the image is among the most suspect so far. */
  async offerPicture(verdict: ReadFile, image: () => Promise<RawImage>): Promise<void> {
    const item: Previewed = { verdict };
    if (this.shelves[verdict.verdict].previewed.add(item)) item.preview = await previewOf(await image());
  }

  add(verdict: FileVerdict): void {
    this.tally.add(verdict);
    if (!('error' in verdict)) this.shelves[verdict.verdict].named.add({ verdict });
    else if (this.unreadable.length < MOST_UNREADABLE) this.unreadable.push(verdict);
  }
}
