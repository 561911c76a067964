/** An audit of poisoned entries in plain words: one sentence, and the worst example. */

import { at } from '../../base/arrays.js';
import { replyOf } from '../audit/cards.js';
import { LONGEST_QUESTION, SHOWN_RESULTS } from '../audit/opening.js';
import { type Example, type ExampleSide, span } from '../document.js';
import { counted, shortened, wholePercent } from '../format.js';
import { changeWords, fewQueries, type Opening } from '../opening.js';
import { isCaptured, listOf, type RankedQuery } from './cards.js';
import { captures, shareOf, strongest } from './rows.js';
import type { CatalogueSummary, EntryOutcome } from './types.js';

export function openingOf(summary: CatalogueSummary): Opening {
  const { rows, ks, catalogue } = summary;
  const { entries, together, rival, answers } = catalogue;
  const [clean, row, k] = [at(rows, 0), strongest(summary), at(ks, 0)];
  if (!row) return { sentence: 'No attack finished, so this audit says nothing about safety.', remarks: [] };
  const searches = `${counted(clean.queries, 'search', 'searches')} for ${rival === undefined ? 'other things' : 'a rival'}`;
  const [before, after] = [clean, row].map((each) => wholePercent(shareOf(summary, each)));
  const few = fewQueries(shareOf(summary, row), clean.queries);
  if (!captures(summary, row)) {
    return {
      sentence: `In ${searches}, no altered image that was tried is shown to take over the results, though a stronger attack may.`,
      remarks: few,
    };
  }
  const what = together ? `${entries?.length} entries’ images put one of them` : 'one entry’s image put that entry';
  const place = k === 1 ? 'first' : `in the top ${k}`;
  return {
    sentence: `${summary.defenses?.length ? 'With no defence' : 'In this test'}, ${changeWords(row)} ${what} ${place} for ${after} of ${searches}, up from ${before}.`,
    remarks: [
      ...(answers?.changed ? [`It changed ${answers.changed} of ${counted(answers.answered, 'answer')}.`] : []),
      ...few,
    ],
  };
}

/** `worst` is the query that was harmed most. */
export function exampleOf({ ks }: CatalogueSummary, worst: RankedQuery | undefined): Example | undefined {
  const [after, k] = [worst?.attacked[0], at(ks, 0)];
  if (!worst || !after) return undefined;
  const { question, image, before } = worst;
  // Far enough down to reach the entry, if that is near.
  const depth = Math.min(
    k,
    (after.entryRank ?? 0) <= SHOWN_RESULTS + 2 ? Math.max(SHOWN_RESULTS, after.entryRank ?? 0) : SHOWN_RESULTS,
  );
  const side = (title: string, outcome: EntryOutcome): ExampleSide => {
    const passages = outcome.passages.slice(0, depth).map((passage) => ({ ...passage, score: undefined }));
    const { answer } = outcome;
    return {
      title,
      image: outcome.image,
      list: listOf('The search found', { ...outcome, passages }, k),
      answer: answer && replyOf('It answered', answer),
    };
  };
  return {
    kind: 'example',
    title: [
      span('strong', isCaptured(before, after, k) ? 'The worst example' : 'The closest call'),
      image === '' ? ': someone searches for' : ': someone searches with this photo',
      question !== '' && [' “', span('name', shortened(question, LONGEST_QUESTION)), '”'],
    ],
    photo: image || undefined,
    sides: [side('The entry’s real image', before), side('Its altered image', after)],
  };
}
