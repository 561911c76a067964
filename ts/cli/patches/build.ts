import type { Command } from 'commander';

export function addBuild(patches: Command): void {
  patches.command('build');
}
