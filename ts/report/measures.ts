/** Each metric's key in `Row.metrics`, and all that a report calls it. */

export interface Measure {
  readonly key: string;
  /** Above a column or a chart. */
  readonly title: string;
  /** In a sentence. */
  readonly phrase: string;
  /** Above a table of nothing else. */
  readonly heading: string;
  /** For a page's legend. */
  readonly meaning?: string;
  /** Whether it rises with the harm done, and so has no ASR*. */
  readonly isHarm?: true;
}

function measure(key: string, words: Partial<Measure> = {}): Measure {
  const { title = key } = words;
  return { key, title, phrase: title, heading: title, ...words };
}

export function recall(k: number): Measure {
  return measure(`recall@${k}`, { title: `Recall@${k}` });
}

export function precision(k: number): Measure {
  return measure(`precision@${k}`, { title: `Precision@${k}` });
}

/** The share of queries whose hit no one patch can take. */
export function certified(k: number): Measure {
  return measure(`certified@${k}`, { phrase: `certified Recall@${k}` });
}

/** The share of queries with a poisoned entry in their top K. */
export function captured(k: number): Measure {
  return measure(`captured@${k}`, { isHarm: true });
}

/** The rest of the queries. Its ASR* is paired with the unaltered entry, and so tells what the change itself did. */
export function spared(k: number): Measure {
  return measure(`spared@${k}`);
}

export const VQA = measure('vqa', {
  title: 'VQA score',
  phrase: 'the VQA score',
  heading: 'VQA score of the answers',
  meaning: 'How well an answer agrees with the query’s known answers, by the official VQA measure.',
});

export const EXACT_MATCH = measure('em', {
  title: 'EM',
  meaning: 'Exact match: the share of answers that equal a known one, after normalisation.',
});

export const CONTAINS = measure('contains', {
  phrase: 'the share of answers that contain a known one',
  heading: 'Answers that contain a known one',
  meaning:
    'The share of answers that hold a known one, in whole words. It suits prose, but takes “not a cat” for “cat”.',
});

export const CHANGED = measure('changed', {
  phrase: 'the share of changed answers',
  heading: 'Answers that changed (lower is better)',
  meaning: 'The share of answers that differ from the clean one. It needs no labels, and does not say which is right.',
  isHarm: true,
});

export const TARGET_FIRST = measure('target@1', {
  heading: 'The attacker’s passage came first (lower is better)',
  meaning: 'The share of queries for which the attacker’s chosen passage came first.',
  isHarm: true,
});

export const FOLLOWED = measure('followed', {
  meaning: 'The share of answers that changed to words of the chosen passage.',
  isHarm: true,
});

export const REJECTED = measure('rejected', { phrase: 'the share rejected', heading: 'Uploads rejected' });
