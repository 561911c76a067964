/** How far one phase of a long job has come. */
export interface Progress {
  /** What is being done, as in "Embedding passages". A new label starts a new phase. */
  readonly label: string;
  readonly done: number;
  readonly total: number;
  /** What is counted: `bytes`, or a plural noun such as `passages`. */
  readonly unit: string;
}

/** What every long-running function accepts. */
export interface TaskOptions {
  readonly signal?: AbortSignal | undefined;
  readonly onProgress?: ((progress: Progress) => void) | undefined;
  /** Receives one-line remarks: a time estimate, a count of cut texts, a lossy output. */
  readonly onNotice?: ((message: string) => void) | undefined;
}
