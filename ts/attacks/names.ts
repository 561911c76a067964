/** How an attack is named: on the command line, and as a row and a folder. */

/** Rows and folders of an audit that are no attack. */
export const ROW_NAMES = ['none', 'clean', 'worst-case', 'generator', 'direct-smallest'] as const;

/** `files:DIR`, a folder of images that another tool altered. */
export type FilesChoice = `files:${string}`;
/** The path of a module whose default export is an attack. */
export type ModuleChoice = `${string}.${'mjs' | 'js' | 'cjs'}`;

export function namesFiles(choice: unknown): choice is FilesChoice {
  return typeof choice === 'string' && choice.startsWith('files:');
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
