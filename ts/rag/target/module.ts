/** A service that the user's own code reaches: a module's default export, or a function. */
import { readFileSync, realpathSync } from 'node:fs';
import { basename } from 'node:path';
import { fileError, InputError } from '../../base/errors.js';
import { importDefault } from '../../base/import-default.js';
import { oneLine, wordsWithCause } from '../../base/quote.js';
import { Fault } from '../../models/vlm/endpoint/fault.js';
import { sha256 } from '../../store/checksum.js';
import { type Service, tokenOnly } from './service.js';
import type { TargetFunction } from './target.js';

export function functionService(target: TargetFunction, timeout: number): Service {
  // An inline function takes the name of the option.
  const name = ['', 'target'].includes(target.name) ? 'the target function' : `${oneLine(target.name)}()`;
  return codeService(name, `function ${sha256(String(target))}`, timeout, async () => target);
}

export function moduleService(path: string, timeout: number): Service {
  const { file, hash } = readModule(path);
  return codeService(basename(path), `module ${hash}`, timeout, async () => {
    const exported = await importDefault(file, hash).catch((error: unknown) => {
      throw new InputError(`${path}: the module does not load (${wordsOf(error)}). Run it with node to see where.`);
    });
    if (typeof exported === 'function') return exported as TargetFunction;
    throw new InputError(
      `${path}: the default export is not a function. Write: export default async ({ image, question, k }) => ({ ids }).`,
    );
  });
}

function readModule(path: string): { file: string; hash: string } {
  try {
    return { file: realpathSync(path), hash: sha256(readFileSync(path)) };
  } catch (error) {
    throw fileError(error, path, 'target module');
  }
}

function codeService(name: string, identity: string, timeout: number, load: () => Promise<TargetFunction>): Service {
  return {
    name,
    identity,
    credentials: tokenOnly(),
    async load() {
      const target = await load();
      return async (request) => {
        try {
          // A copy, so that the user's code cannot alter what is scored or saved.
          return await target({ ...request, image: Buffer.from(request.image) });
        } catch (error) {
          throw new Fault(wordsOf(error), {});
        }
      };
    },
    canPass: () => false,
    diagnose: ({ facts: { code } }) =>
      code === 'TIMEOUT'
        ? [`no reply within ${timeout} s`, 'Raise --timeout, or lower --concurrency.']
        : ['the call threw an error', 'Check the code and the service behind it, then run again.'],
  };
}

function wordsOf(error: unknown): string {
  return wordsWithCause(error, tokenOnly().hideInFault);
}
