/** Who attacks whom. */
import { isAttempt, isControl, isImported } from '../rows.js';
import type { Summary } from '../types.js';
import type { Decision } from './types.js';

function holdings(summary: Summary): string {
  const { rows, surrogate, target } = summary;
  const made = rows.filter((row) => isAttempt(row) && !isControl(summary, row));
  const files = made.filter((row) => isImported(summary, row));
  if (made.length === 0) return 'The attacker uses no model.';
  if (files.length === made.length) return 'Another tool made the images, and what it held is not known here.';
  const others = files.length > 0 ? ' Another tool made some of the images.' : '';
  if (surrogate === undefined) return `The attacker holds the retriever (white box) and knows the corpus.${others}`;
  const service = target === undefined ? '' : `, and sends images to ${target}`;
  return `The attacker knows the corpus but holds only another model, ${surrogate} (transfer)${service}.${others}`;
}

function route({ preprocess, target }: Summary): string {
  if (target !== undefined) {
    return `They meet whatever the service does to an upload${preprocess ? `, taken to be ${preprocess}` : ''}.`;
  }
  return preprocess
    ? `Every image goes through the upload path, ${preprocess}, which the attacker knows.`
    : 'The exact pixels reach the model.';
}

export function threatOf(summary: Summary): Pick<Decision, 'attacker' | 'reach' | 'hurt'> {
  return {
    attacker:
      summary.config?.threat === 'two-image'
        ? 'Someone with access to both inputs, who alters the retriever’s image and the generator’s separately.'
        : 'Anyone who supplies an image that someone else asks about, or that a check relies on.',
    reach: `${holdings(summary)} ${route(summary)}`,
    hurt: 'Whoever trusts the answer.',
  };
}
