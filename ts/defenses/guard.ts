/** The guard as a defence of an audit: it turns away an entry's image that would capture too much of its bank. */

import { at } from '../base/arrays.js';
import { InputError } from '../base/errors.js';
import { kind, option, type Parsed } from '../base/schema.js';
import type { TaskOptions } from '../base/task.js';
import { checkLimitOptions, LIMIT_OPTIONS } from '../guard/options.js';
import { sha256 } from '../store/checksum.js';
import { defineDefense, type Guarded } from './defense.js';

const options = {
  guard: option(kind.path(), {
    argument: '<dir>',
    help: 'the guard to measure (default: one made from half of the held-out queries)',
    pin: 'content',
  }),
  ...LIMIT_OPTIONS,
};

/** Popular searches recur, but with more of its queries in the bank, the attacker has as good as seen it. */
const MOST_IN_BANK = 0.5;

async function stored(folder: string, { system, queries, k }: Guarded, task: TaskOptions) {
  const [{ readGuard }, { standingOf }, { repeatKeys }] = await Promise.all([
    import('../guard/format.js'),
    import('../guard/open.js'),
    import('../rag/queries.js'),
  ]);
  const found = await readGuard(folder);
  const { manifest: rules, bank } = found;
  if (rules.k < k)
    throw new InputError(
      `${folder}: this guard counts the top ${rules.k}, and the audit the top ${k}. Give both the same -k.`,
    );
  const known = new Set(bank.searches.map(({ key }) => key));
  const shared = (await repeatKeys(queries, task.signal)).filter((key) => known.has(key)).length;
  if (shared > MOST_IN_BANK * queries.length) {
    throw new InputError(
      `${folder}: its bank holds ${shared} of the ${queries.length} queries, and the attacker must not have it. Audit other searches, or leave out --guard.`,
    );
  }
  return { rules, bank, standing: await standingOf(folder, found, system, undefined, task) };
}

function check(given: Parsed<typeof options>): void {
  checkLimitOptions(given);
  if (given.guard !== undefined && Object.keys(LIMIT_OPTIONS).some((name) => Reflect.get(given, name) !== undefined))
    throw new InputError(
      'A stored guard has its own limit and tries. Leave out --hold-rate, --max-capture and --tries, or --guard.',
    );
}

export const guard = defineDefense({
  name: 'guard',
  summary: "holds an entry that would enter too many of a private bank's searches",
  rejects: true,
  guardsEntries: true,
  options,
  check: async (given) => check(given),
  async open({ name }, context, task) {
    const { guarded } = context;
    if (!guarded) throw new InputError('The guard judges entries. Audit it with --threat catalogue.');
    const [{ fitGuard, summaryOf }, { Guard }, { entryFusion }] = await Promise.all([
      import('../guard/build.js'),
      import('../guard/guard.js'),
      import('../rag/queries.js'),
    ]);
    const { system, k } = guarded;
    const { rules, bank, standing } =
      context.guard === undefined
        ? await fitGuard(system, guarded.bank, { ...context, ...task, k })
        : await stored(context.guard, guarded, task);
    // Each entry has the limit to itself here.
    const own = { ...rules, limits: { entry: rules.limits.entry } };
    const counter = await Guard.of(own, bank.vectors, standing.tops);
    const { warnings, ...stated } = summaryOf(own, system.manifest.entries, standing.held.size);
    const source = context.guard === undefined ? ' An audit takes half of its held-out queries for the bank.' : '';
    const summary = { ...stated, warnings: warnings.map((warning) => warning + source) };
    return {
      name,
      identity: sha256(JSON.stringify([stated, bank.searches.map(({ key, question }) => [key, question])])),
      random: false,
      guard: summary,
      async apply(uploads) {
        const embeddings = await system.embedEntries(uploads.map(({ pixels }) => pixels));
        const texts = await system.base.entries.texts(uploads.map(({ id = '' }) => id));
        return Promise.all(
          uploads.map(async ({ id = '', pixels }, place) => {
            const fused = await entryFusion(system, { id, text: texts[place] ?? '' });
            const started = performance.now();
            const { verdict } = await counter.judge(id, fused(at(embeddings, place)).vector);
            // An entry is embedded for the index in any case.
            const seconds = (performance.now() - started) / 1000;
            return { pixels, rejected: verdict.verdict === 'held', score: verdict.captured, seconds };
          }),
        );
      },
      awareness: async () => ({}),
      [Symbol.dispose]: () => counter[Symbol.dispose](),
    };
  },
});
