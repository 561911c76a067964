/** The guard at the size of a large shop, on made-up vectors. It has no peer. */
import { at, range } from '../dist/base/arrays.js';
import { collectionOf, effectiveSize } from '../dist/guard/bank.js';
import { Guard } from '../dist/guard/guard.js';
import { Survey } from '../dist/guard/survey.js';
import { type Section, short } from './context.js';
import { race, timed } from './race.js';
import { synthetic } from './synthetic.js';

const [DIMENSIONS, BANK, ENTRIES, K, CHECKS] = [768, 10_000, 100_000, 5, 50];

export const guard: Section = async (context) => {
  const values = synthetic(DIMENSIONS)(ENTRIES + BANK);
  const rows = range(ENTRIES + BANK).map((row) => values.subarray(row * DIMENSIONS, (row + 1) * DIMENSIONS));
  using entries = await collectionOf(rows.slice(0, ENTRIES));
  const bank = rows.slice(ENTRIES);
  const started = performance.now();
  const survey = new Survey(entries, bank, K, {});
  const limits = { entry: await survey.entryLimit(0.005) };
  const { tops, held } = await survey.standing(limits);
  const rules = { k: K, searches: BANK, effective: await effectiveSize(bank), tries: 10, confidence: 0.95, limits };
  const seconds = (performance.now() - started) / 1000;
  context.print({
    name: 'guard: the limit and verdicts of 100,000 entries',
    text: `${short(seconds)} s with a bank of 10,000, and ${held.size} held`,
    figures: { seconds, held: held.size },
  });
  using counter = await Guard.of(rules, bank, tops);
  let next = 0;
  await race(context, {
    name: 'guard: one check of a vector',
    items: 1,
    unit: 'checks',
    ours: { ragproof: timed(() => counter.judge('new', at(rows, next++)), CHECKS) },
  });
};
