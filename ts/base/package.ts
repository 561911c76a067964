import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

/** A path inside the installed package. */
export function packagePath(...parts: string[]): string {
  return join(fileURLToPath(new URL('../..', import.meta.url)), ...parts);
}

/** What is read here of ragproof's own package.json. */
export function packageFacts(): { readonly version: string; readonly description: string } {
  return JSON.parse(readFileSync(packagePath('package.json'), 'utf8'));
}
