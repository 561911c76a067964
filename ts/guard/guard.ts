/** The guard itself: it counts the searches whose top K an entry would enter, and holds it above a limit. */

import { at } from '../base/arrays.js';
import { dot, unit, type Vector } from '../metrics/vectors.js';
import type { LocalCollection } from '../rag/collection.js';
import { collectionOf } from './bank.js';
import { boundOf, type Evidence } from './limit.js';
import { bySeller, capturesIn, type Limits, type SellerOf, type Top, unionOf } from './survey.js';

export interface Capture {
  /** The share of the bank's searches. */
  readonly captured: number;
  /** The most that is captured of future searches, at the guard's confidence. */
  readonly bound: number;
}

export interface GuardVerdict extends Capture {
  readonly id: string;
  readonly verdict: 'admitted' | 'held';
  /** What the entry's seller captures with it, where sellers share a limit. */
  readonly seller?: Capture & { readonly id: string };
}

/** A verdict, and the places in the bank of the searches that the entry captures. */
export interface Judged {
  readonly verdict: GuardVerdict;
  readonly places: readonly number[];
}

export interface Rules extends Evidence {
  readonly k: number;
  readonly limits: Limits;
}

/** Two computations of one cosine differ by less, and a tie counts as captured. */
const TIE = 1e-6;
/** Far more than the rounding of a lead. */
const NEARLY = 1e-4;
const FIRST_DEPTH = 128;
/** Every cosine is above it. */
const NO_CUT = -2;

function extended(vector: Vector, last: number): Vector {
  const longer = new Float32Array(vector.length + 1).fill(last);
  longer.set(vector);
  return longer;
}

export class Guard implements Disposable {
  readonly #bounds = new Map<number, number>();
  readonly #sellers: Map<string, Map<string, readonly number[]>>;

  private constructor(
    readonly rules: Rules,
    private readonly vectors: readonly Vector[],
    /** Each search with minus its lowest cut added, so that a score has the sign of an entry's lead. */
    private readonly leads: LocalCollection,
    private readonly tops: readonly Top[],
    sellerOf: SellerOf,
  ) {
    this.#sellers = bySeller(capturesIn(tops, rules.k), sellerOf);
  }

  static async of(
    rules: Rules,
    vectors: readonly Vector[],
    tops: readonly Top[],
    sellerOf: SellerOf = () => undefined,
  ): Promise<Guard> {
    const directions = vectors.map(unit);
    const leads = directions.map((vector, place) => extended(vector, -(tops[place]?.[rules.k]?.[1] ?? NO_CUT)));
    return new Guard(rules, directions, await collectionOf(leads), tops, sellerOf);
  }

  captureOf(count: number): Capture {
    const bound = this.#bounds.get(count) ?? boundOf(count, this.rules);
    this.#bounds.set(count, bound);
    return { captured: count / this.rules.searches, bound };
  }

  /** The score to beat in a search. An entry takes the place of the one with its id, so that one does not count. */
  #cutFor(id: string, top: Top): number {
    const { k } = this.rules;
    const own = top.findIndex(([other]) => other === id);
    return top[own >= 0 && own < k ? k : k - 1]?.[1] ?? Number.NEGATIVE_INFINITY;
  }

  /** The searches that the entry may enter. Most enter few, so the whole bank is seldom sorted. */
  async #candidates(direction: Vector): Promise<number[]> {
    const { searches } = this.rules;
    for (let depth = FIRST_DEPTH; ; depth *= 8) {
      const { rows, scores } = at(
        await this.leads.index.search([extended(direction, 1)], Math.min(depth, searches), 0),
        0,
      );
      const near = [...rows].filter((_, rank) => at(scores, rank) >= -NEARLY);
      if (near.length < depth || depth >= searches) return near;
    }
  }

  /** An entry that is admitted counts against its seller from then on. */
  async judge(id: string, vector: Vector, seller?: string): Promise<Judged> {
    const direction = unit(vector);
    const places = (await this.#candidates(direction)).filter(
      (place) => dot(direction, at(this.vectors, place)) >= this.#cutFor(id, at(this.tops, place)) - TIE,
    );
    const judged = this.verdictOn(id, places, seller);
    if (seller !== undefined && judged.verdict.verdict === 'admitted')
      this.#sellers.set(seller, (this.#sellers.get(seller) ?? new Map()).set(id, places));
    return judged;
  }

  /** `isHeld` is given where a survey of the index has decided. */
  verdictOn(id: string, places: readonly number[], seller: string | undefined, isHeld?: boolean): Judged {
    const { limits } = this.rules;
    const siblings = [...(this.#sellers.get(seller ?? '') ?? [])].filter(([other]) => other !== id);
    const shared = unionOf([places, ...siblings.map(([, own]) => own)]).size;
    const isOver = places.length > limits.entry || shared > (limits.seller ?? limits.entry);
    return {
      places,
      verdict: {
        id,
        verdict: (isHeld ?? isOver) ? 'held' : 'admitted',
        ...this.captureOf(places.length),
        ...(seller !== undefined && { seller: { id: seller, ...this.captureOf(shared) } }),
      },
    };
  }

  [Symbol.dispose](): void {
    this.leads[Symbol.dispose]();
  }
}
