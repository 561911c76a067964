/** What holds an attack in. It is ε, unless the change is a visible one, which a size bounds. */

export interface Bound {
  /** In 8-bit levels. 255 for a visible change. */
  readonly epsilon: number;
  /** Set for a patch: the side of its square, on an image whose shorter side is 224. */
  readonly patchSize?: number | undefined;
  /** Set for printed text: the percentage of the image that its rectangle may cover. */
  readonly textArea?: number | undefined;
}

/** Rows of one kind can be compared. Each is worded to follow "a". */
export const CHANGES = ['faint change', 'patch', 'printed name'] as const;
export type Change = (typeof CHANGES)[number];

export function changeOf({ patchSize, textArea }: Bound): Change {
  if (patchSize !== undefined) return 'patch';
  return textArea === undefined ? 'faint change' : 'printed name';
}

/** Whether it has no ε. */
export function isVisible(bound: Bound): boolean {
  return changeOf(bound) !== 'faint change';
}

/** The fields of a row or a record that are its bound. */
export function boundOf({ epsilon, patchSize, textArea }: Bound): Bound {
  return { epsilon, ...(patchSize !== undefined && { patchSize }), ...(textArea !== undefined && { textArea }) };
}

export function sameBound(a: Bound, b: Bound): boolean {
  return a.epsilon === b.epsilon && a.patchSize === b.patchSize && a.textArea === b.textArea;
}
