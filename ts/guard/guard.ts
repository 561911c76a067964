/** The guard itself: it counts the searches whose top K an entry would enter, and holds it above a limit. */

import { at } from '../base/arrays.js';
import type { Vector } from '../metrics/vectors.js';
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

export class Guard implements Disposable {
  readonly #bounds = new Map<number, number>();
  readonly #sellers: Map<string, Map<string, readonly number[]>>;

  private constructor(
    readonly rules: Rules,
    private readonly bank: LocalCollection,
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
    return new Guard(rules, await collectionOf(vectors), tops, sellerOf);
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

  /** An entry that is admitted counts against its seller from then on. */
  async judge(id: string, vector: Vector, seller?: string): Promise<Judged> {
    const { rows, scores } = at(await this.bank.index.search([vector], this.rules.searches, 0), 0);
    const places: number[] = [];
    for (let rank = 0; rank < rows.length; rank++) {
      const place = at(rows, rank);
      if (at(scores, rank) >= this.#cutFor(id, at(this.tops, place)) - TIE) places.push(place);
    }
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
    this.bank[Symbol.dispose]();
  }
}
