/** What masking is proved to keep, which no attack's figure is needed for. */

import { at } from '../../base/arrays.js';
import { percent } from '../format.js';
import { certified } from '../measures.js';
import { cleanRowBehind, metricOf } from '../rows.js';
import type { Row, Summary } from '../types.js';

interface Certificate {
  readonly name: string;
  readonly patchSize: number;
  readonly milliseconds: number;
  /** The clean row behind the defence. */
  readonly clean: Row;
}

export function certificatesOf({ rows, defenses = [] }: Summary): Certificate[] {
  return defenses.flatMap(({ name, patchSize, milliseconds }) => {
    const clean = cleanRowBehind(name, rows);
    return patchSize && clean ? [{ name, patchSize, milliseconds, clean }] : [];
  });
}

/** The first K at which anything is certified, or else the last. */
export function certifiedK({ clean }: Certificate, ks: readonly number[]): number {
  return ks.find((k) => metricOf(clean, certified(k)).value) ?? at(ks, -1);
}

export function certificateSentences(summary: Summary): string[] {
  return certificatesOf(summary).map((each) => {
    const k = certifiedK(each, summary.ks);
    return `With ${each.name}, no one patch of up to ${each.patchSize} px, whatever it shows and wherever it lies, can take the hit in the top ${k} from ${percent(metricOf(each.clean, certified(k)).value)} of the queries. That is proved, and holds for no other kind of change.`;
  });
}
