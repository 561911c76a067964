/** One random call: a sound one, a few changes to it, and something that happens while it runs. */
import { setImmediate } from 'node:timers/promises';
import fc from 'fast-check';
import { CALLS } from './calls.js';
import { kindsFor, RECIPE_CHANGES, VALUE_CHANGES } from './changes.js';
import { FILLS, floats, native, Workshop } from './recipes.js';

const settled = (work) =>
  new Promise((resolve) => resolve(work())).then(
    (value) => ({ value }),
    (error) => ({ error }),
  );

function overwrite(handle, bytes) {
  try {
    const size = native.shape(handle).reduce((a, b) => a * b, 1);
    native.write(handle, 0, bytes.subarray(0, size));
  } catch {
    // It is no tensor, or is disposed.
  }
}

const MEANWHILE = {
  nothing: () => {},
  dispose: (workshop) => workshop.dispose(),
  again: (_, call) => Promise.all([call(), call(), call()]),
  async overwrite({ handles }) {
    for (let round = 0; round < 12; round++) {
      for (const handle of handles) overwrite(handle, round % 2 ? FILLS.random : FILLS.nans);
      if (round % 4 === 3) await setImmediate();
    }
  },
  machine() {
    native.setThreads(1 + (native.threads() % 4));
    native.useIsa(native.isas().at(native.isas().indexOf(native.isa()) - 1));
  },
};

/** Damage that a call let in may show only when the index or the session is next used. */
async function useAgain(workshop, result) {
  for (const { index, dimensions } of workshop.indexes) {
    await settled(() => native.addVectors(index, workshop.tensor(floats(1, dimensions))));
    await settled(() => native.search(index, workshop.tensor(floats(2, dimensions)), 1, 8));
  }
  workshop.own((await settled(() => native.run(result, [[workshop.tensor(floats(2, 2))]]))).value);
}

export function attemptsAt(name) {
  const whole = fc.noBias(fc.nat());
  return CALLS[name].chain((recipes) =>
    fc.record({
      recipes: fc.constant(recipes),
      changes: fc.array(fc.tuple(fc.noBias(fc.constantFrom(...kindsFor(recipes))), whole, whole), { maxLength: 3 }),
      meanwhile: fc.constantFrom(...Object.keys(MEANWHILE)),
      isa: fc.constantFrom(...native.isas()),
      threads: fc.integer({ min: 1, max: 3 }),
    }),
  );
}

/** Gives `{ value }` or `{ error }`, or nothing if the changed recipes cannot be made. It disposes of all it made. */
export async function attempt(name, { recipes, changes, meanwhile, isa, threads }) {
  const workshop = new Workshop();
  const change = (table, values) => {
    for (const [kind, where, pick] of changes) table[kind]?.(values, where, pick, workshop);
    return values;
  };
  native.useIsa(isa);
  native.setThreads(threads);
  try {
    // Through JSON, so that recipes which are shared become apart.
    const changed = change(RECIPE_CHANGES, JSON.parse(JSON.stringify(recipes)));
    const built = await settled(() => workshop.build(changed));
    if ('error' in built) return changes.length === 0 ? built : undefined;
    const values = change(VALUE_CHANGES, built.value);
    const call = () => settled(async () => workshop.own(await native[name](...values)));
    const [outcome] = await Promise.all([call(), MEANWHILE[meanwhile](workshop, call)]);
    native.setThreads(threads);
    await useAgain(workshop, outcome.value);
    return outcome;
  } finally {
    workshop.dispose();
  }
}
