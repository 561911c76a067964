import type { Command } from 'commander';

export function addCalibrate(patches: Command): void {
  patches.command('calibrate');
}
