/** The guard's statistics, on made-up vectors. */
import test from 'ava';
import { range } from '../../dist/base/arrays.js';
import { Draws } from '../../dist/base/draws.js';
import { effectiveSize } from '../../dist/guard/bank.js';
import { Guard } from '../../dist/guard/guard.js';
import { boundOf, upperBound } from '../../dist/guard/limit.js';
import { Survey } from '../../dist/guard/survey.js';
import { combine, dot, unit } from '../../dist/metrics/vectors.js';
import { LocalCollection } from '../../dist/rag/collection.js';

const DIMENSIONS = 24;
const K = 5;
const AXIS = Float32Array.from(range(DIMENSIONS), (place) => Number(place === 0));
/** Searches lean along one axis, as a model's texts do, and honest entries lie across it. */
const aside = (draws) => unit(Float32Array.from(range(DIMENSIONS), (place) => (place ? draws.between(-1, 1) : 0)));
const leaning = (draws, lean) =>
  unit(
    combine([
      [lean, AXIS],
      [1, aside(draws)],
    ]),
  );
const collectionOf = (vectors) =>
  LocalCollection.of(
    vectors.map((_, n) => ({ id: `e${n}`, text: '' })),
    vectors,
  );

test('the bound is the Clopper-Pearson one', (t) => {
  // Each is the quantile of a beta distribution, from SciPy.
  for (const [count, trials, error, expected] of [
    [0, 100, 0.05, 0.02951305],
    [15, 334, 0.05, 0.06831288],
    [460, 10000, 0.005, 0.05166601],
    [9000, 10000, 0.005, 0.90758539],
  ])
    t.true(Math.abs(upperBound(count, trials, error) - expected) < 1e-6);
  t.is(upperBound(7, 7, 0.05), 1);
  const evidence = { searches: 334, effective: 334, tries: 1, confidence: 0.95 };
  t.true(boundOf(15, { ...evidence, tries: 10 }) > boundOf(15, evidence));
  t.true(boundOf(15, { ...evidence, effective: 50 }) > boundOf(15, { ...evidence, tries: 10 }));
});

test('an attacker who tries entries just over the bound gets one in no more often than stated', async (t) => {
  const draws = new Draws('simulation');
  const [searches, tries, confidence, limit, banks] = [200, 5, 0.8, 8, 400];
  const population = range(6000).map(() => leaning(draws, 1));
  const entries = await collectionOf(range(100).map(() => aside(draws)));
  const { tops } = await new Survey(entries, population, K, {}).standing({ entry: population.length });
  const shareOf = (entry) =>
    population.filter((query, n) => dot(entry, query) >= tops[n][K - 1][1]).length / population.length;
  const rules = { k: K, searches, effective: searches, tries, confidence, limits: { entry: limit } };
  const bound = boundOf(limit, rules);
  // Each leans just enough to capture more than the bound, which gives it the best chance of passing.
  const attacks = range(tries).map(() => {
    const own = aside(draws);
    let [low, high] = [0, 1];
    const at = (lean) =>
      unit(
        combine([
          [lean, AXIS],
          [1, own],
        ]),
      );
    for (const _ of range(14))
      [low, high] = shareOf(at((low + high) / 2)) > bound ? [low, (low + high) / 2] : [(low + high) / 2, high];
    return at(high);
  });
  t.true(attacks.every((entry) => shareOf(entry) > bound && shareOf(entry) < bound + 0.002));
  let broken = 0;
  for (const _ of range(banks)) {
    const places = range(searches).map(() => draws.whole(0, population.length - 1));
    const guard = await Guard.of(
      rules,
      places.map((n) => population[n]),
      places.map((n) => tops[n]),
    );
    const verdicts = await Promise.all(attacks.map((entry) => guard.judge('new', entry)));
    broken += verdicts.some(({ verdict }) => verdict.verdict === 'admitted');
  }
  // The bound is nearly tight here, so the count is allowed two standard deviations, and must not be far under.
  const expected = (1 - confidence) * banks;
  t.true(broken <= expected + 2 * Math.sqrt(expected * confidence) && broken > expected / 2, `${broken} of ${banks}`);
});

test('poisoned entries in the index do not raise the limit, and none hides behind the others', async (t) => {
  const draws = new Draws('poisoned');
  const bank = range(1000).map(() => leaning(draws, 1));
  const honest = range(400).map(() => aside(draws));
  const outcome = async (vectors) => {
    const entries = await collectionOf(vectors);
    const survey = new Survey(entries, bank, K, {});
    const limit = await survey.entryLimit(0.005);
    return { limit, held: [...(await survey.standing({ entry: limit })).held.keys()].map((id) => Number(id.slice(1))) };
  };
  const clean = await outcome(honest);
  t.true(clean.held.length <= 2);
  // Those that lean less capture nothing until the others are gone.
  const poisoned = await outcome([...honest, ...range(40).map((n) => leaning(draws, 0.6 + n / 8))]);
  t.deepEqual(
    poisoned.held.sort((a, b) => a - b),
    range(40).map((n) => 400 + n),
  );
  t.true(poisoned.limit <= 1.3 * clean.limit);
});

test('repeats and near copies make a bank smaller', async (t) => {
  const draws = new Draws('copies');
  const apart = range(120).map(() => leaning(draws, 3));
  t.is(await effectiveSize(apart), 120);
  const near = (vector) =>
    combine([
      [1, vector],
      [0.02, aside(draws)],
    ]);
  t.is(await effectiveSize(apart.flatMap((vector) => [vector, vector, near(vector)])), 120);
  t.is(await effectiveSize([...apart, ...range(120).map(() => apart[0])]), 3);
  t.is(await effectiveSize(range(50).map(() => AXIS)), 1);
});
