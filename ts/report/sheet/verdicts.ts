import {
  type AttackKind,
  type FileVerdict,
  type Judgement,
  mayHoldNoise,
  type Screening,
  type Unreadable,
  type ViewName,
} from '../../screen/verdict.js';
import { counted, decimal, percent } from '../format.js';
import type { Check } from '../render/junit.js';
import { terminalLine } from '../render/terminal.js';
import { ALTERED_UPLOAD, standardsText } from '../standards.js';

/** `id` is the entry's, in a scan of a corpus or an index. */
export type ScanVerdict = FileVerdict & { readonly id?: string };

/** In the order in which they need attention. */
export const GROUPS = ['attacked', 'undetermined', 'unreadable', 'clean'] as const;
export type Group = (typeof GROUPS)[number];

function groupOf(verdict: FileVerdict): Group {
  return 'error' in verdict ? 'unreadable' : verdict.verdict;
}

/** How many images of a scan fell in each group. */
export class Tally {
  readonly counts: Record<Group, number> = { attacked: 0, undetermined: 0, unreadable: 0, clean: 0 };
  /** Of the attacked ones. An image may count under both. */
  readonly found: Record<AttackKind, number> = { patch: 0, noise: 0 };
  /** The attacked ones that no mask makes safe. */
  unmaskable = 0;
  total = 0;
  #entries = 0;
  #lastFile: string | undefined;

  /** Entries that share an image come together, and it counts once. */
  add(verdict: ScanVerdict): void {
    if (verdict.id !== undefined) {
      this.#entries++;
      if (verdict.file === this.#lastFile) return;
      this.#lastFile = verdict.file;
    }
    this.counts[groupOf(verdict)]++;
    for (const kind of verdict.found) this.found[kind]++;
    if (verdict.verdict === 'attacked' && mayHoldNoise(verdict)) this.unmaskable++;
    this.total++;
  }

  /** As in "12 images: 1 attacked, 2 unreadable, 9 clean". */
  toString(): string {
    const shown = GROUPS.filter((group) => this.counts[group] > 0 || group === 'attacked');
    const { patch, noise } = this.found;
    const kinds = noise > 0 ? ` (${decimal(patch)} with a patch, ${decimal(noise)} with noise)` : '';
    const parts = shown.map((group) => `${decimal(this.counts[group])} ${group}${group === 'attacked' ? kinds : ''}`);
    const shared = this.#entries > this.total ? `, of ${decimal(this.#entries)} entries` : '';
    return `${counted(this.total, 'image')}${shared}: ${parts.join(', ')}`;
  }
}

/** A score and its threshold, with as many decimals as it takes to tell them apart. */
export function scoreTexts({ score, threshold }: Pick<Screening, 'score' | 'threshold'>): [string, string] {
  let decimals = 3;
  while (decimals < 8 && score !== threshold && score.toFixed(decimals) === threshold.toFixed(decimals)) decimals++;
  return [score.toFixed(decimals), threshold.toFixed(decimals)];
}

export function judgementText({ answer, probability, threshold, uncalibrated, reason }: Judgement): string {
  if (answer === 'undetermined') return `no answer from the VLM: ${reason}`;
  if (probability !== undefined && threshold !== undefined) {
    return `the VLM's answer is ${answer} (probability of yes ${comparison({ score: probability, threshold })})`;
  }
  const chance = probability === undefined ? '' : ` (yes: ${percent(probability)})`;
  return `the VLM said ${answer}${chance}${uncalibrated ? ', which does not count until it is calibrated' : ''}`;
}

/** The error, without the file's name that it starts with. */
export function causeOf({ file, error }: Unreadable): string {
  return error.startsWith(`${file}: `) ? error.slice(file.length + 2) : error;
}

const MOST_BOXES = 3;

function comparison(measured: Pick<Screening, 'score' | 'threshold'>): string {
  const [own, limit] = scoreTexts(measured);
  return `${own} ${measured.score >= measured.threshold ? '≥' : '<'} ${limit}`;
}

/** Whether noise is all that is wrong with the image. */
export function onlyNoise({ found }: Screening): boolean {
  return found.includes('noise') && !found.includes('patch');
}

/** Whether a patch was found, or the judge left the question open. */
export function isSuspect({ found, vlm }: Screening): boolean {
  return found.includes('patch') || (found.length === 0 && vlm?.answer === 'undetermined');
}

const COLOURS = { profile: 'under its colour profile', gamma: 'under its gamma', clipped: 'when clipped to 8 bits' };

/** Empty for the first frame's stored colours. */
export function viewText({ frame, colours, background }: ViewName): string {
  return [frame && `in frame ${frame}`, colours && COLOURS[colours], background && `when laid over ${background}`]
    .filter(Boolean)
    .join(', ');
}

function details(verdict: Screening): string {
  const { found, boxes, nearest, vlm, noise } = verdict;
  const [patch] = nearest;
  const places = boxes.slice(0, MOST_BOXES).map(([x, y, width, height]) => `${width}×${height} at ${x},${y}`);
  const rest = boxes.length - MOST_BOXES;
  return [
    noise && found.length > 0 && `found ${found.join(' and ')}`,
    `${noise ? 'patch ' : ''}score ${comparison(verdict)}`,
    viewText(verdict),
    places.join(', ') + (rest > 0 ? ` and ${counted(rest, 'more box', 'more boxes')}` : ''),
    patch && isSuspect(verdict) && `nearest ${patch.name} (${patch.family})`,
    vlm && judgementText(vlm),
    noise && `noise score ${comparison(noise)}`,
    noise?.undetermined,
    verdict.unscreened && `not wholly screened: ${verdict.unscreened}`,
  ]
    .filter(Boolean)
    .join('; ');
}

/** In a folder of photos the id is the end of the path, and saying both would only be noise. */
export function namesItself(file: string, id: string): boolean {
  return `/${file.replaceAll('\\', '/')}`.endsWith(`/${id}`);
}

export function verdictLine(verdict: ScanVerdict): string {
  const rest = 'error' in verdict ? causeOf(verdict) : details(verdict);
  const entry = verdict.id === undefined || namesItself(verdict.file, verdict.id) ? [] : [verdict.id];
  return terminalLine([verdict.verdict.padEnd(12), ...entry, verdict.file, rest]);
}

const OUTCOMES = { attacked: 'failure', undetermined: 'error', unreadable: 'error', clean: 'passed' } as const;

export function verdictCheck(verdict: ScanVerdict): Check {
  const outcome = OUTCOMES[groupOf(verdict)];
  return {
    name: verdict.id ?? verdict.file,
    outcome,
    message: `${verdict.verdict}: ${'error' in verdict ? causeOf(verdict) : details(verdict)}`,
    details: outcome === 'failure' ? standardsText([ALTERED_UPLOAD]) : undefined,
  };
}
