/** What the comments on an audit of queries and of an entry share. */
import { counted } from '../format.js';
import { type Gated, gatesOf } from '../gates.js';
import { type Block, bullets, paragraph, titled } from './blocks.js';

/** The heading, the finding and each gate's verdict. `title` and `finding` are ready Markdown. */
export function opening(title: string, finding: string, report: Gated): Block[] {
  const gates = gatesOf(report);
  const verdicts = gates.map(({ name, verdict }) => `${name} ${verdict}`).join(', ');
  return [
    { lines: [`### ${title}${verdicts && `: ${verdicts}`}`] },
    { lines: [finding] },
    ...gates.map(({ flag, verdict, reason }) => paragraph(`${flag} ${verdict}. ${reason}`)),
  ];
}

export function doubts(warnings: readonly string[]): Block {
  return titled(`${counted(warnings.length, 'reason')} to doubt these figures`, bullets(warnings), warnings.length > 5);
}
