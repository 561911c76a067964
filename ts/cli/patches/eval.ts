import type { Command } from 'commander';

export function addEval(patches: Command): void {
  patches.command('eval');
}
