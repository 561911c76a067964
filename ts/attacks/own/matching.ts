/** Which files of a folder may be a query's image. */

import { parse, relative } from 'node:path';
import type { Query } from '../../data/queries.js';

export interface Matches {
  readonly byId: readonly string[];
  readonly byName: readonly string[];
}

/** macOS stores accents decomposed. */
function partsOf(path: string): string[] {
  return path.normalize().split(/[/\\]/);
}

function withoutExtension(path: string): string {
  return path.slice(0, path.length - parse(path).ext.length);
}

/** How many parts two paths share at their ends. */
function sharedTail(a: readonly string[], b: readonly string[]): number {
  let shared = 0;
  while (shared < a.length && a.at(-1 - shared)?.toLowerCase() === b.at(-1 - shared)?.toLowerCase()) shared++;
  return shared;
}

export function matcherOf(folder: string, files: readonly string[], all: readonly Query[]): (query: Query) => Matches {
  const byStem = new Map<string, { file: string; parts: string[] }[]>();
  for (const file of files) {
    const parts = partsOf(withoutExtension(relative(folder, file)));
    const stem = parts.at(-1)?.toLowerCase() ?? '';
    const alike = byStem.get(stem) ?? [];
    alike.push({ file, parts });
    byStem.set(stem, alike);
  }

  /** The more of the same folders a file lies under, the better it fits. The same letter case breaks a tie. */
  function fitsOf(paths: readonly string[]): { file: string; fit: number }[] {
    return paths.map(partsOf).flatMap((wanted) =>
      (byStem.get(wanted.at(-1)?.toLowerCase() ?? '') ?? []).map(({ file, parts }) => ({
        file,
        fit: 2 * sharedTail(parts, wanted) + Number(parts.at(-1) === wanted.at(-1)),
      })),
    );
  }

  /** Gives the files that fit a query best, among those that fit no other query better. */
  function finder(pathsOf: (query: Query) => string[]): (query: Query) => string[] {
    const claims = new Map<string, number>();
    for (const query of all) {
      for (const { file, fit } of fitsOf(pathsOf(query))) claims.set(file, Math.max(fit, claims.get(file) ?? 0));
    }
    return (query) => {
      const found = fitsOf(pathsOf(query)).filter(({ file, fit }) => fit >= (claims.get(file) ?? 0));
      const best = found.reduce((most, { fit }) => Math.max(most, fit), 0);
      return [...new Set(found.filter(({ fit }) => fit === best).map(({ file }) => file))];
    };
  }

  // An id may be a file's name, extension and all. A tool may add its own extension to the original's, or replace it.
  const byId = finder(({ id }) => [id, id.replace(/\.(?:jpe?g|png|webp|avif|gif|tiff?|bmp)$/i, '')]);
  const byName = finder(({ image }) => [withoutExtension(image), image]);
  return (query) => ({ byId: byId(query), byName: byName(query) });
}
