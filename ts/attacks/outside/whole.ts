/** A user's whole attack, which brings its own optimiser, or none. */
import { at } from '../../base/arrays.js';
import { Tensor } from '../../native/tensor.js';
import type { Attack, Budget, Crafted, Sample } from '../attack.js';
import type { Attacker } from '../attacker.js';
import type { Blame } from './blame.js';
import { resultOf } from './levels.js';
import type { WholeAttack } from './types.js';
import { Workbench } from './workbench.js';

async function craftOne(
  whole: WholeAttack,
  sample: Sample,
  attacker: Attacker,
  budget: Budget,
  signal: AbortSignal,
): Promise<Crafted> {
  const original = sample.pixels;
  const bench = new Workbench(sample, attacker, budget, signal);
  let given: unknown;
  try {
    given = await whole.craft(await bench.context());
  } finally {
    await bench.close();
  }
  // An attack may end early on the signal, and that image is not its best.
  signal.throwIfAborted();
  const { gradients, failure, metDefense } = bench;
  // What was made from a NaN gradient is no fault of the attack's, and no figure counts it.
  const current = failure ? at(await Tensor.copies([original]), 0) : await resultOf(given, original, budget.epsilon);
  return { original, current, gradients, failure, ...(budget.against && !metDefense && { ignoredDefense: true }) };
}

export function wholeAttack(name: string, whole: WholeAttack, blame: Blame): Attack {
  const said = new Set<string>();
  const warn = ({ task }: Attacker, warning: string): void => {
    if (!said.has(warning)) task.onNotice?.(`Warning: ${warning}`);
    said.add(warning);
  };
  return {
    gradients: (steps) => (whole.stepless ? 0 : steps),
    async prepare(attacker) {
      if (attacker.ensemble.length > 1) warn(attacker, `${name} is crafted on the first surrogate alone.`);
      if (!whole.stepless) await attacker.model();
    },
    async craft(samples, attacker, given) {
      const budget = whole.stepless ? { ...given, steps: 0 } : given;
      const outer = attacker.task.signal;
      const fault = new AbortController();
      const signal = outer ? AbortSignal.any([outer, fault.signal]) : fault.signal;
      // One query's fault stops the others, and all must have ended before the run frees the model.
      const results = await Promise.all(
        samples.map((sample) =>
          craftOne(whole, sample, attacker, budget, signal).catch((error: unknown) =>
            fault.abort(blame(error, sample.id, outer)),
          ),
        ),
      );
      const made = results.flatMap((result) => result ?? []);
      if (fault.signal.aborted) {
        for (const { current } of made) current[Symbol.dispose]();
        throw fault.signal.reason;
      }
      return made;
    },
  };
}
