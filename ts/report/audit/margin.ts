/** The margin: its median in every format, and on a page the share of hits lost against it. */

import { at } from '../../base/arrays.js';
import { those } from '../../base/wording.js';
import { type Block, type LineChart, only, paragraph, section } from '../document.js';
import { counted, marginText, queryCount } from '../format.js';
import type { MarginSummary, Summary } from '../types.js';

function medianSentences({ queries, withoutHit, notTaken, median, low, high }: MarginSummary, all: number): string {
  const range = `[${marginText(low)}, ${marginText(high)}]`;
  return [
    `Median margin: ${marginText(median)}${median === null ? '' : ' levels'} ${range}, on ${queryCount(queries)}.`,
    ...those(
      [withoutHit > 0, `With no clean hit, and so at 0: ${queryCount(withoutHit)}.`],
      [notTaken > 0, `Not taken, and so above every margin found: ${counted(notTaken, 'hit')}.`],
      [queries < all, `With no margin, and left out: ${queryCount(all - queries)}.`],
    ),
  ].join(' ');
}

function curveOf({ curve, queries, withoutHit }: MarginSummary): LineChart {
  const points = curve.map(({ margin, ...share }) => ({ ...share, x: margin, label: `${margin} levels` }));
  return {
    kind: 'line',
    title: 'Hits lost',
    held: '',
    axis: { name: 'the margin', title: 'root-mean-square change, in levels', values: points.map(({ x }) => x) },
    top: 1,
    clean: null,
    series: [{ name: `of ${counted(queries - withoutHit, 'clean hit')}`, look: 0, points }],
  };
}

export function marginSection({ margin, rows, ks }: Summary): Block | false {
  if (!margin) return false;
  const meaning = `A query’s margin is the least root-mean-square change found that leaves no right passage in the top ${at(ks, 0)}.`;
  return section(
    { id: 'margin', title: 'The margin', link: 'Margin' },
    paragraph(`${medianSentences(margin, at(rows, 0).queries)} ${meaning}`),
    only(
      'html',
      paragraph(
        'Higher is harder to mislead. It falls below one level as fewer values change: at 0.1, at most one value in 100 does. Brackets and bands are 95% intervals.',
        'aside',
      ),
      margin.curve.length > 1 && { kind: 'charts', charts: [curveOf(margin)] },
    ),
  );
}
