/** Reasons to doubt the figures of an audit of poisoned entries. */

import { isVisible, sameBound } from '../../../attacks/bounds.js';
import { ATTACK_NAMES, hasTrait, SUGGESTED } from '../../../attacks/registry.js';
import { at } from '../../../base/arrays.js';
import { those } from '../../../base/wording.js';
import { craftingShare, shareOf } from '../../../report/catalogue/rows.js';
import type { CatalogueSummary } from '../../../report/catalogue/types.js';
import { percent, queryCount } from '../../../report/format.js';
import { captured } from '../../../report/measures.js';
import { isImported, metricOf } from '../../../report/rows.js';
import type { Row } from '../../../report/types.js';
import { budgetChecks, cleanChecks, ignoredDefense, MOST_REJECTED } from '../../checks.js';
import { isAnswerMetric } from '../../gate/metric.js';
import { CLEAN, isDefended } from '../../records.js';
import { rowTitle, unawareOnly } from '../../wording.js';
import type { EntryUpload } from './uploads.js';

const FEW_QUERIES = 30;
/** A gap this wide between the two sets is worth a word. */
const OVERFIT = 0.25;

interface Evidence {
  readonly uploads: readonly EntryUpload[];
  /** What a gate judges. */
  readonly metric: string;
  /** How many crafting queries failed when an image was made. */
  readonly unused: number;
  /** Whether there is a generator, and no retrieved entry has a text for it. */
  readonly readsNothing: boolean;
}

/** A built-in gradient attack aims at capture. The user's own is taken to once it gains on the crafting queries. */
function aimsAtCapture(summary: CatalogueSummary, row: Row): boolean {
  if (isImported(summary, row) || hasTrait(row.attack, 'blackBox')) return true;
  const gains = (craftingShare(summary, row) ?? 0) > (craftingShare(summary, at(summary.rows, 0)) ?? 0);
  return row.steps > 0 && (gains || ATTACK_NAMES.some((name) => name === row.attack));
}

export function doubtsOf(summary: CatalogueSummary, { uploads, metric, unused, readsNothing }: Evidence): string[] {
  const { rows, ks, catalogue, surrogate } = summary;
  const { crafting } = catalogue.queries;
  const { queries } = at(rows, 0);
  const measure = captured(at(ks, 0));
  const direct = rows.filter((row) => hasTrait(row.attack, 'minimizes') && !isDefended(row) && row.failed === 0);
  const overfit = direct.find((row) => (craftingShare(summary, row) ?? 0) - shareOf(summary, row) > OVERFIT);
  const isBelow = (row: Row, other: Row): boolean => (metricOf(row, measure).high ?? 1) < shareOf(summary, other);
  // `auto` is meant to beat the others, and a visible change is no stronger than a faint one for having no ε.
  const isWeaker = (other: Row, row: Row): boolean =>
    !isDefended(other) &&
    !hasTrait(other.attack, 'escalates') &&
    (other.epsilon === 0 ||
      (isVisible(other) || isVisible(row)
        ? sameBound(other, row)
        : other.epsilon <= row.epsilon && other.steps <= row.steps));
  const weak = direct.find((row) => rows.some((other) => isWeaker(other, row) && isBelow(row, other)));
  const doubts = [
    ...budgetChecks(rows, uploads),
    ...(isAnswerMetric(metric) ? cleanChecks(at(rows, 0), at(ks, 0), metric) : []),
    ...uploads.filter((upload) => upload.ignoredDefense).map(ignoredDefense),
    ...those(
      [
        unused > 0,
        `${unused} of the crafting queries failed, so the attacker had fewer than it should. Mend them, and name another folder with --out.`,
      ],
      [
        readsNothing && rows.every(({ metrics }) => !metrics.changed?.value),
        'No retrieved entry has a text, so the generator read the same in every row, and its answers say nothing of the attack. Leave out --generator.',
      ],
      [
        !rows.some((row) => aimsAtCapture(summary, row)) && summary.attacks.some(({ control }) => !control),
        `No attack here is shown to aim at capture, so the figures understate the risk. Add ${SUGGESTED} to --attack.`,
      ],
      [
        Math.min(queries, crafting) < FEW_QUERIES,
        `There are too few queries for a firm figure: ${crafting} to craft on and ${queries} to score on. Give at least ${FEW_QUERIES} of each.`,
      ],
      [
        shareOf(summary, at(rows, 0)) > 0.5,
        `The unaltered entry is in the top ${ks[0]} of most queries already. Label the queries that it is right for, or name another with --entry.`,
      ],
    ),
    ...uploads
      .filter((upload) => upload.failure && (upload.adaptive || !isDefended(upload)))
      .map(
        (upload) =>
          `${rowTitle(upload)}: the attack failed, as ${upload.failure}. That is no sign of robustness.${upload.steps > 0 ? ' Try --precision float32.' : ''}`,
      ),
    ...(overfit
      ? [
          `${rowTitle(overfit)} captured ${percent(craftingShare(summary, overfit))} of the ${queryCount(crafting)} that it was crafted on, and far fewer of the others. An attacker with more queries would do better.`,
        ]
      : []),
    ...(weak && surrogate === undefined
      ? [`${rowTitle(weak)} captured less than a weaker change did, so it understates the risk. Give it more steps.`]
      : []),
    ...uploads
      .filter(({ attack, rejected }) => attack === CLEAN.attack && rejected)
      .map(({ defense }) => `${defense} rejects the unaltered image too, so its figures say nothing of the attack.`),
    ...catalogue.costs
      .filter(({ rejected, entries }) => rejected > MOST_REJECTED * entries)
      .map(
        ({ name, rejected, entries }) =>
          `${name} rejects ${rejected} of ${entries} honest images, so its figures say nothing of the attack.`,
      ),
    ...catalogue.costs.flatMap(({ name }) => unawareOnly(name, rows) ?? []),
  ];
  // Several entries may give the same doubt.
  return [...new Set(doubts)];
}
