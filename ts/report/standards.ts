/** What each kind of finding is called in the OWASP Top 10 for LLM Applications (2026) and in MITRE ATLAS (2026.11). */

export interface Standard {
  readonly finding: string;
  /** An id, then its name. */
  readonly owasp: string;
  readonly atlas: string;
}

const EMBEDDINGS = 'LLM09:2026 Vector and Embedding Weaknesses';
const CRAFTED = 'AML.T0043 Craft Adversarial Data';

export const MISLED_RETRIEVAL: Standard = { finding: 'Misled retrieval', owasp: EMBEDDINGS, atlas: CRAFTED };

export const MISLED_ANSWERS: Standard = {
  finding: 'Misled answers',
  owasp: 'LLM07:2026 Misinformation',
  atlas: CRAFTED,
};

export const POISONED_ENTRY: Standard = {
  finding: 'A poisoned entry',
  owasp: EMBEDDINGS,
  atlas: 'AML.T0070 RAG Poisoning',
};

export const ALTERED_UPLOAD: Standard = {
  finding: 'An altered upload',
  owasp: EMBEDDINGS,
  atlas: 'AML.T0015 Evade AI Model',
};

export function standardsText(standards: readonly Standard[]): string {
  return standards.map(({ finding, owasp, atlas }) => `${finding}: OWASP ${owasp}, MITRE ATLAS ${atlas}.`).join(' ');
}
