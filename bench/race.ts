/** Times contenders in turn, so that a machine whose speed drifts treats them alike. */
import { setTimeout } from 'node:timers/promises';
import { at } from '../dist/base/arrays.js';
import { type Context, short } from './context.js';

/** Does the work once, and gives its seconds. */
export type Contender = () => Promise<number>;

/** In seconds for one item. */
export interface Timing {
  readonly median: number;
  readonly least: number;
  readonly most: number;
}

export function timed(work: () => Promise<unknown>, repeats = 1): Contender {
  return async () => {
    const started = performance.now();
    for (let count = 0; count < repeats; count++) await work();
    return (performance.now() - started) / 1000 / repeats;
  };
}

export interface Race {
  readonly name: string;
  /** How many of `unit` one run handles. */
  readonly items: number;
  readonly unit: string;
  readonly ours: Readonly<Record<string, Contender>>;
  readonly peers?: Readonly<Record<string, Contender | undefined>>;
  /** More to say about one of our timings. */
  readonly remark?: (timing: Timing) => string;
}

async function timeAll(contenders: readonly Contender[], runs: number, items: number): Promise<Timing[]> {
  const samples = contenders.map((): number[] => []);
  for (let run = -1; run < runs; run++) {
    for (const [place, contender] of contenders.entries()) {
      // Lets the last contender's threads stop spinning.
      await setTimeout(50);
      const seconds = await contender();
      if (run >= 0) at(samples, place).push(seconds / items);
    }
  }
  return samples
    .map((values) => values.sort((a, b) => a - b))
    .map((sorted) => ({ median: at(sorted, sorted.length >> 1), least: at(sorted, 0), most: at(sorted, -1) }));
}

/** After a warm-up, prints each contender's median and range, and each of ours as a ratio to each peer. */
export async function race(context: Context, { name, items, unit, ours, peers = {}, remark }: Race): Promise<Timing[]> {
  const entries = [...Object.entries(ours), ...Object.entries(peers)].flatMap(([label, run]) =>
    run ? [{ label, run }] : [],
  );
  const timings = await timeAll(
    entries.map(({ run }) => run),
    context.runs,
    items,
  );
  const results = entries.map(({ label }, place) => ({ label, ...at(timings, place) }));
  for (const { label, ...timing } of results) {
    const against = label in ours ? results.filter((other) => other.label in peers) : [];
    const ratios = Object.fromEntries(against.map((other) => [other.label, other.median / timing.median]));
    const [median, least, most] = [timing.median, timing.least, timing.most].map((seconds) => short(1000 * seconds));
    const parts = [
      `${median} ms [${least}–${most}], ${short(1 / timing.median)} ${unit}/s`,
      ...Object.entries(ratios).map(([peer, ratio]) => `${short(ratio)}× ${peer.replace(/ \(.*/, '')}`),
      ...(remark && label in ours ? [remark(timing)] : []),
    ];
    context.print({ name: `${name}: ${label}`, text: parts.join('; '), figures: { unit, seconds: timing, ratios } });
  }
  await context.peer?.call('serve.forget');
  return timings;
}
