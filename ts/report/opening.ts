/** How an audit's report opens, for a reader who knows none of its terms: a sentence, an example and what to do. */

import { dirname, join, relative } from 'node:path';
import { quote } from 'shlex';
import { type Bound, changeOf } from '../attacks/bounds.js';
import { type Rate, rateOf } from '../metrics/detection.js';
import { type Gated, gateBlocks } from './audit/shared.js';
import { type Block, type Blocks, type Example, only, type Pair } from './document.js';
import { counted, reachOf, wholePercent } from './format.js';
import { CONFIG_FILE, type Step } from './step.js';
import type { Summary } from './types.js';

export interface Opening {
  readonly sentence: string;
  /** What must be read with it. */
  readonly remarks: readonly string[];
}

/** A share whose exact interval is wider than this is no firm figure. That is always so under 10 queries, and never from 40. */
const WIDEST_INTERVAL = 1 / 3;

/** The one rule by which every report says that it has too few queries or photos. */
export function isLoose({ low, high }: Pick<Rate, 'low' | 'high'>): boolean {
  return high - low > WIDEST_INTERVAL;
}

/** `share` of those `queries` were harmed. */
export function fewQueries(share: number, queries: number): string[] {
  if (queries === 0) return [];
  const { low, high } = rateOf(Math.round(Math.max(0, share) * queries), queries);
  if (!isLoose({ low, high })) return [];
  return [
    `There are too few queries for a firm figure: the share that an attack harms may lie anywhere from ${wholePercent(low)} to ${wholePercent(high)}.`,
  ];
}

/** A larger ε than this can be seen at a glance. */
const FAINT_LEVELS = 16;

/** As in "a faint change to", before the image that it was made to. */
export function changeWords(bound: Bound): string {
  if (changeOf(bound) === 'patch') return 'a patch on';
  if (changeOf(bound) === 'printed name') return 'words printed on';
  return reachOf(bound) > FAINT_LEVELS ? 'noise added to' : 'a faint change to';
}

/** As it would be typed where the audit was run. */
function commandOf({ command }: Step, { report }: Summary): string | undefined {
  if (command === undefined) return undefined;
  const near = report === undefined ? '' : relative('', dirname(report));
  const folder = near.startsWith('..') ? dirname(report ?? '') : near;
  return `npx ${command.replace(CONFIG_FILE, () => quote(join(folder, CONFIG_FILE)))}`;
}

export function stepBlock(step: Step, summary: Summary): Block {
  const measured = Object.entries({ Gain: step.gain, Cost: step.cost }).flatMap(([term, text]): Pair[] =>
    text === undefined ? [] : [[term, text]],
  );
  return { kind: 'step', text: step.text, command: commandOf(step, summary), measured };
}

export function openingBlocks(
  report: Summary & Gated,
  { sentence, remarks }: Opening,
  step: Step,
  example?: Example,
): Blocks {
  const { length } = report.warnings;
  const doubts =
    length > 0 ? [`${counted(length, 'reason')} to doubt the figures ${length > 1 ? 'follow' : 'follows'}.`] : [];
  const gates = gateBlocks(report);
  return [
    { kind: 'finding', text: sentence, more: [...remarks, ...doubts].join(' ') || undefined },
    only('markdown', gates),
    example,
    stepBlock(step, report),
    only('html', gates),
  ];
}
