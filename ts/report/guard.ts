/** What is said of a guard and its verdicts. */

import type { GuardSummary } from '../guard/build.js';
import type { GuardVerdict } from '../guard/guard.js';
import { counted, decimal, percent, wholePercent } from './format.js';
import { plain } from './plain.js';
import type { Check } from './render/junit.js';
import { POISONED_ENTRY, standardsText } from './standards.js';

export function searchCount(count: number): string {
  return counted(count, 'search', 'searches');
}

/** The guarantee, in a sentence or two. */
export function promiseOf({ k, searches, limit, bound, seller, confidence, tries }: GuardSummary): string {
  const shared = seller
    ? ` A seller's entries may capture ${percent(seller.limit)} together, and so at most ${percent(seller.bound)}.`
    : '';
  return `An entry may enter the top ${k} of ${percent(limit)} of the bank's ${searchCount(searches)}. So one that is admitted captures at most ${percent(bound)} of future searches, at ${wholePercent(confidence)} confidence and with ${counted(tries, 'try', 'tries')}.${shared}`;
}

export function heldText({ held, entries }: GuardSummary): string {
  return `${decimal(held)} of ${counted(entries, 'entry', 'entries')} ${held === 1 || entries === 1 ? 'is' : 'are'} held`;
}

export function warningLines({ warnings }: GuardSummary): string {
  return warnings.map((warning) => `Warning: ${warning}\n`).join('');
}

export function captureText({ captured, seller }: GuardVerdict): string {
  return `captures ${percent(captured)} of the bank${seller ? `, and its seller ${seller.id} ${percent(seller.captured)} with it` : ''}`;
}

export function heldLine(verdict: GuardVerdict): string {
  return `${plain(`held  ${verdict.id}  ${captureText(verdict)}`)}\n`;
}

export function guardCheck(verdict: GuardVerdict): Check {
  const isHeld = verdict.verdict === 'held';
  return {
    name: verdict.id,
    outcome: isHeld ? 'failure' : 'passed',
    message: `${verdict.verdict}: it ${captureText(verdict)}`,
    details: isHeld ? standardsText([POISONED_ENTRY]) : undefined,
  };
}
