import type { Command } from 'commander';

export function addCraft(patches: Command): void {
  patches.command('craft');
}
