/** One message for everything that is wrong with a folder of altered images. */
import { InputError } from '../../base/errors.js';
import { firstFew } from '../../base/wording.js';

export type Kind = 'missing' | 'ambiguous' | 'undecodable' | 'resized' | 'turned' | 'far';

export interface Fault {
  readonly kind: Kind;
  /** Names the query or the file. */
  readonly detail: string;
  readonly distance?: number;
  /** Whether the file's format may have moved its levels. */
  readonly lossy?: boolean;
}

/** Of each kind. A whole folder is often wrong in the same way. */
const SHOWN = 10;
/** No attack that is meant to go unseen changes a level by this much. */
const GLARING = 64;

function farRemedy(faults: readonly Fault[]): string {
  const most = faults.reduce((largest, { distance = 0 }) => Math.max(largest, distance), 0);
  const causes = [
    faults.some(({ lossy }) => lossy) && 'Saving in a lossy format moves levels, so have the tool write PNG.',
    most > GLARING &&
      'So large a change often means a copy that was resized and enlarged again, swapped colour channels, or another image.',
  ];
  return [`--epsilon ${most} would admit ${faults.length === 1 ? 'it' : 'them'}.`, ...causes.filter(Boolean)].join(' ');
}

export function refusal(folder: string, faults: readonly Fault[], queries: number, epsilon: number): InputError {
  const wording: [Kind, string, (ofKind: readonly Fault[]) => string][] = [
    ['missing', 'Missing', () => "Name each file after its query's id or its image, or audit fewer with --limit."],
    ['ambiguous', 'Ambiguous', () => "Keep one file a query, named after the query's id."],
    ['undecodable', 'Unreadable', () => ''],
    [
      'resized',
      'Another size than the upright original',
      () =>
        "The usual cause is a tool that worked on the model's own copy, of 224 px or so. Have it alter the full image, or point the queries at the resized originals.",
    ],
    ['turned', 'On its side', () => "Have the tool apply the original's EXIF orientation before it alters the image."],
    ['far', `Further from the original than ε = ${epsilon}`, farRemedy],
  ];
  const sections = wording.flatMap(([kind, title, remedy]) => {
    const ofKind = faults.filter((fault) => fault.kind === kind);
    if (ofKind.length === 0) return [];
    const worstFirst = ofKind.toSorted((a, b) => (b.distance ?? 0) - (a.distance ?? 0));
    const details = worstFirst.map(({ detail }) => detail.replace(/\.$/, ''));
    return `${title} (${ofKind.length}): ${firstFew(details, SHOWN, '; ')}. ${remedy(ofKind)}`.trim();
  });
  const whose = queries === 1 ? 'the query' : `${faults.length} of ${queries} queries`;
  return new InputError(`${folder}: no usable image for ${whose}. ${sections.join(' ')}`);
}
