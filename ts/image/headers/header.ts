import type { Source } from '../source.js';

export interface Size {
  readonly width: number;
  readonly height: number;
}

/** `unsure` leaves it to the decoder. */
export type Ending = 'whole' | 'cut' | 'unsure';

/** What a file says of itself. The size is as stored, before any rotation. */
export interface Header extends Size {
  /** Whether the file is as long as its content, as far as that shows without decoding. */
  ending(): Promise<Ending>;
}

/** Undefined for a header that it does not understand, which is then the decoder's to judge. */
export type ReadHeader = (source: Source) => Promise<Header | undefined>;

export const endingAt = (end: number, { size }: Source): Ending => (end <= size ? 'whole' : 'cut');
