import type { Command } from 'commander';
import { without } from '../base/schema.js';
import { DEFENSE_HELP, DEFENSE_OPTIONS, FILTER_HELP, FILTER_OPTIONS } from '../defenses/registry.js';
import { addFlags, list } from './flags.js';

/** `--defense` for those that change an image, on a command that has a `--db` already. */
export function withFilterFlags(command: Command): Command {
  return addFlags(command.option('--defense <names>', FILTER_HELP, list(String)), without(FILTER_OPTIONS, 'db'));
}

/** `--defense`, and the flags of every defence. */
export function withDefenseFlags(command: Command): Command {
  return addFlags(command.option('--defense <names>', DEFENSE_HELP, list(String)), DEFENSE_OPTIONS);
}
