import type { Command } from 'commander';
import { DEFENSE_HELP, DEFENSE_OPTIONS } from '../defenses/registry.js';
import { addFlags, list } from './flags.js';

/** `--defense`, and the flags of every defence. */
export function withDefenseFlags(command: Command): Command {
  return addFlags(command.option('--defense <names>', DEFENSE_HELP, list(String)), DEFENSE_OPTIONS);
}
