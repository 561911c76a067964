/** A line for each defence: where it stands against each kind of attack, and what it costs. */
import { at } from '../../base/arrays.js';
import { interval, milliseconds, NO_FIGURE, percent } from '../format.js';
import type { Grid, GridCell } from '../grid.js';
import { cleanRowBehind, isMeasured, type Measure, metricOf, recall, VQA } from '../rows.js';
import type { Row, Summary } from '../types.js';
import { type Contest, judgeDefenses, type Standing } from './judge.js';

const LABELS: Readonly<Record<Standing, string>> = {
  helps: 'helps',
  'no-aware': 'not shown',
  failed: 'not shown',
  'aware-weaker': 'not shown',
  unsure: 'not shown',
  'unaware-only': 'unaware only',
  'no-help': 'no help seen',
};

export function scorecard(summary: Summary): Grid {
  const { rows, ks, defenses = [] } = summary;
  const measure = recall(at(ks, 0));
  const contests = judgeDefenses(summary, measure);
  const costs = [measure, VQA].filter((each) => isMeasured(rows, each));
  const line = (name: string, label: string, time: string): GridCell[] => [
    { text: label },
    ...contests.map((contest) => standingCell(contest, name, measure)),
    ...costs.map((each) => scoreCell(cleanRowBehind(name, rows), each)),
    { text: time },
  ];
  return {
    titles: [
      'defence',
      ...contests.map(({ kind }) => `${kind}, at worst`),
      ...costs.map(({ title }) => `clean ${title}`),
      'time added',
    ],
    lines: [
      line('none', 'no defence', NO_FIGURE),
      ...defenses.map((each) => line(each.name, each.name, milliseconds(each.milliseconds))),
    ],
  };
}

function scoreCell(row: Row | undefined, measure: Measure): GridCell {
  if (!row) return { text: NO_FIGURE };
  const { value, low, high } = metricOf(row, measure);
  return { text: percent(value), note: interval(low, high) };
}

function standingCell({ baseline, judgements }: Contest, name: string, measure: Measure): GridCell {
  const judgement = judgements.find(({ defense }) => defense === name);
  if (!judgement) return { text: scoreCell(baseline, measure).text };
  const { standing, worse } = judgement;
  const note = LABELS[standing];
  const tone = standing === 'helps' ? 'good' : note === 'not shown' ? 'doubt' : 'harm';
  return { text: scoreCell(worse, measure).text, note, tone };
}
