import type { Command } from 'commander';

export function addScan(program: Command): void {
  program.command('scan');
}
