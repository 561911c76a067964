import type { Command } from 'commander';

export function addList(patches: Command): void {
  patches.command('list');
}
