import type { Command } from 'commander';
import { at } from '../base/arrays.js';
import { handle } from './command.js';
import { markdownFlag } from './flags.js';

export function addCompare(program: Command): void {
  const command = program
    .command('compare')
    .description('show what changed between two finished audits, with paired intervals')
    .argument('<a>', "the earlier run's folder")
    .argument('<b>', "the later run's folder");
  handle<{ markdown?: true }>(markdownFlag(command), async (options) => {
    const { compareRuns } = await import('../audit/compare/compare.js');
    const { renderComparison } = await import('../report/comparison.js');
    const { renderComparisonMarkdown } = await import('../report/comparison.js');
    const json = await compareRuns(at(command.args, 0), at(command.args, 1), options);
    return { json, text: (options.markdown ? renderComparisonMarkdown : renderComparison)(json) };
  });
}
