import type { Command } from 'commander';

export function addAdd(patches: Command): void {
  patches.command('add');
}
