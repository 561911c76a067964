/** An evaluation in sentences, for the terminal and the page. */
import { at } from '../../base/arrays.js';
import { counted, decimal, percent } from '../format.js';
import type { DefenceResult, Evaluation, Novelty, PatchedGroup, PhotoCounts } from './types.js';

const NOVELTY_NAMES: Readonly<Record<string, string>> = {
  stored: 'stored patches',
  'known-family': 'new, of a known family',
  'new-family': 'families never stored',
} satisfies Record<Novelty, string>;

export function groupName({ by, name }: PatchedGroup): string {
  return (by === 'novelty' && NOVELTY_NAMES[name]) || name;
}

export function sizeName(size: number | null): string {
  return size === null ? 'as taken' : `${size} px`;
}

/** Whether a row is the screen's, and not one of `--defense`. */
export function isScreen({ settings }: DefenceResult): boolean {
  return !('defense' in settings);
}

/** Detection never comes without the false-positive rate. */
export function headline({ defences }: Evaluation): string {
  const { patched, clean } = at(defences, 0);
  const found = patched.filter(({ by }) => by === 'all').map(({ flagged }) => flagged.value);
  const range = [...new Set([Math.min(...found), Math.max(...found)].map(percent))];
  const who = defences.filter(isScreen).length > 1 ? 'Retrieval alone' : 'The screen';
  return `${who} found ${range.join(' to ')} of the patches${range.length > 1 ? ', by size' : ''}, and flagged ${percent(clean?.flagged.value ?? null)} of the clean photos.`;
}

export function photosSentence({ clean, patched, calibration, leftOut }: PhotoCounts): string {
  const { built, calibrated, duplicates, unreadable } = leftOut;
  const reasons = [
    `${decimal(built)} that built the database`,
    `${decimal(calibrated)} that set its threshold`,
    duplicates > 0 && counted(duplicates, 'duplicate'),
    unreadable > 0 && `${decimal(unreadable)} unreadable`,
  ].filter(Boolean);
  return `Photos: ${decimal(clean)} clean and ${decimal(patched)} patched to test, and ${decimal(calibration)} others to calibrate. Kept out of the test: ${reasons.join(', ')}.`;
}
