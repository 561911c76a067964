import { type Block, type Blocks, type Cell, only, type Pair, paragraph } from '../document.js';
import { decimal, interval, NO_FIGURE, percent } from '../format.js';
import type { Measure } from '../measures.js';
import { metricOf } from '../rows.js';
import { standardsText } from '../standards.js';
import type { GateVerdict, Report, Row } from '../types.js';
import type { Decision } from './decision.js';
import type { Ranking } from './ranking.js';

export type Gated = Pick<Report, 'gate' | 'baseline'>;

/** The verdicts for CI that were asked for, each with its name and the flag that asked. */
export function gatesOf({ gate, baseline }: Gated): (GateVerdict & { name: string; flag: string })[] {
  return [
    ...(gate ? [{ ...gate, name: 'gate', flag: '--max-asr' }] : []),
    ...(baseline ? [{ ...baseline, name: 'baseline', flag: '--baseline' }] : []),
  ];
}

/** A comment's heading, with each gate's verdict. */
export function headingOf(title: string, report: Gated): string {
  const verdicts = gatesOf(report).map(({ name, verdict }) => `${name} ${verdict}`);
  return verdicts.length > 0 ? `${title}: ${verdicts.join(', ')}` : title;
}

/** The command line prints the verdicts itself, after the summary. */
export function gateBlocks(report: Gated): Block {
  const gates = gatesOf(report).map(({ flag, verdict, reason }): Block => ({ kind: 'gate', flag, verdict, reason }));
  return only(['html', 'markdown'], gates);
}

export function rankingBlocks({ key, columns, groups }: Ranking): Blocks {
  const title = 'Defences, the best first';
  return [
    only(['markdown', 'terminal'], paragraph(`${title}. ${key}`)),
    { kind: 'table', title, columns, groups },
    only('html', paragraph(`${title}. ${key}`, 'footnote')),
  ];
}

export function decisionBlock(decision: Decision, ranking: Ranking | undefined): Block {
  const entries: Pair[] = [
    ['Attacker', decision.attacker],
    ['Reach', decision.reach],
    ['Who is hurt', decision.hurt],
    ['Smallest ε', decision.smallestEpsilon.text],
  ];
  if (decision.standards.length > 0) entries.push(['Known as', standardsText(decision.standards)]);
  const advice: Block | false = decision.first !== decision.step.text && {
    kind: 'callout',
    label: 'The advice in full',
    text: decision.first,
  };
  return {
    kind: 'group',
    id: 'decision',
    blocks: [{ kind: 'definitions', entries }, ranking && rankingBlocks(ranking), advice],
  };
}

/** A comment's last list, which starts folded. */
export function commentAppendix(title: string, notes: readonly string[], settings: readonly Pair[]): Block {
  const items = [...notes, ...settings.map((setting) => setting.join(': '))];
  return only('markdown', { kind: 'list', title, items, folded: true });
}

/** A share with its 95% interval. */
export function estimateCell(row: Row, measure: Measure): Cell {
  const { value, low, high } = metricOf(row, measure);
  return { text: percent(value), note: interval(low, high) };
}

export function undeterminedCell({ undetermined }: Row): Cell {
  return { text: undetermined === undefined ? NO_FIGURE : decimal(undetermined) };
}
