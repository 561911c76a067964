/** A user's attack in a JavaScript file: loading it, and wording its faults. */

import { readFile, realpath } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { pathToFileURL } from 'node:url';
import { EnvironmentError, fileError, InputError, messageOf } from '../../base/errors.js';
import { importDefault } from '../../base/import-default.js';
import { quoted } from '../../data/problems.js';
import { sha256 } from '../../store/checksum.js';

export interface AttackModule {
  /** As the user gave it. */
  readonly path: string;
  /** Absolute, with links resolved. */
  readonly file: string;
  readonly text: string;
  /** A digest of the files that it imports by a relative path, and those that they do. */
  readonly imports: string;
  readonly exported: object;
}

const RELATIVE_IMPORT = /\b(?:from|import|require)\s*\(?\s*['"](\.\.?\/[^'"]*)['"]/g;

async function importsOf(file: string, text: string): Promise<string> {
  const texts = new Map([[file, text]]);
  for (const [importer, source] of texts) {
    for (const [, specifier = ''] of source.matchAll(RELATIVE_IMPORT)) {
      try {
        const imported = createRequire(importer).resolve(specifier);
        if (!texts.has(imported)) texts.set(imported, await readFile(imported, 'utf8'));
      } catch {
        // A path in a comment need not exist. A real import that is missing fails when it is loaded.
      }
    }
  }
  return sha256(JSON.stringify([...texts.values()].slice(1)));
}

/** An error's message, with the line of `file` that it came from. */
function describeThrow(error: unknown, file: string | undefined): string {
  const stack = (error instanceof Error && error.stack) || '';
  const lines = (file === undefined ? [] : [pathToFileURL(file).href, file]).map((place) =>
    stack.includes(place) ? /^(?:\?\w+)?:(\d+)/.exec(stack.slice(stack.indexOf(place) + place.length))?.[1] : undefined,
  );
  const line = lines.find(Boolean);
  return `${messageOf(error).replace(/[.\s]+$/, '')}${line ? ` (line ${line})` : ''}`;
}

export async function loadModule(path: string): Promise<AttackModule> {
  const [file, text] = await Promise.all([realpath(path), readFile(path, 'utf8')]).catch((error: unknown) => {
    throw fileError(error, path, 'attack module');
  });
  const exported = await importDefault(file, sha256(text).slice(0, 16)).catch((error: unknown) => {
    throw new InputError(
      `${path}: this attack module cannot be loaded: ${describeThrow(error, file)}. Run it with node to see more.`,
      { cause: error },
    );
  });
  if (typeof exported === 'object' && exported !== null && ('craft' in exported || 'objective' in exported)) {
    return { path, file, text, imports: await importsOf(file, text), exported };
  }
  throw new InputError(
    `${path}: its default export is no attack. Write export default { craft(context) { … } }, or { objective(context) { … } }.`,
  );
}

/** Words what went wrong in a user's attack on one query. */
export type Blame = (error: unknown, id: string, signal: AbortSignal | undefined) => unknown;

export function blameOn(name: string, module: AttackModule | undefined): Blame {
  return (error, id, signal) => {
    if (signal?.aborted) return signal.reason;
    if (error instanceof EnvironmentError) return error;
    const problem =
      error instanceof InputError
        ? error.message
        : `it threw: ${describeThrow(error, module?.file)}. Mend the attack, or leave it out.`;
    return new InputError(`${module?.path ?? `The attack ${name}`}, on query ${quoted(id)}: ${problem}`, {
      cause: error,
    });
  };
}
