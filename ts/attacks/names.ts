import { InputError } from '../base/errors.js';

export const ATTACK_NAMES = [
  'hv',
  'hv-stage1',
  'hv-stage2',
  'lmm',
  'direct',
  'direct-targeted',
  'patch',
  'random',
  'xtransfer',
  'universal',
  'anyattack',
] as const;
export type AttackName = (typeof ATTACK_NAMES)[number];

/** Rows and folders of an audit that are no attack. */
export const ROW_NAMES = ['none', 'clean', 'worst-case', 'generator', 'direct-smallest'] as const;

/** `files:DIR`, a folder of images that another tool altered. */
export type FilesChoice = `files:${string}`;
/** The path of a module whose default export is an attack. */
export type ModuleChoice = `${string}.${'mjs' | 'js' | 'cjs'}`;

export function namesFiles(choice: unknown): choice is FilesChoice {
  return typeof choice === 'string' && choice.startsWith('files:');
}

export function filesNeedAudit(): InputError {
  return new InputError(
    'files: scores images that are altered already, and this alters one. Use "ragproof audit --attack files:DIR", or "ragproof search --image" for one image.',
  );
}

export function namesModule(choice: unknown): choice is ModuleChoice {
  return typeof choice === 'string' && !namesFiles(choice) && /\.[cm]?js$/.test(choice);
}

const LONGEST_NAME = 40;

/** Whether it can name a row, and a folder on any system. */
export function isRowName(name: unknown): name is string {
  return typeof name === 'string' && name.length <= LONGEST_NAME && /^[a-z0-9][a-z0-9_-]*$/.test(name);
}

/** The nearest thing to `text` that can name a row. It may be empty. */
export function toRowName(text: string, longest = LONGEST_NAME): string {
  const letters = text.normalize('NFKD').replace(/\p{M}/gu, '').toLowerCase();
  return (letters.match(/[a-z0-9]+(?:_+[a-z0-9]+)*/g) ?? []).join('-').slice(0, longest).replace(/-$/, '');
}
