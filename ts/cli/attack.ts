import type { Command } from 'commander';
import { ATTACK_NAMES, filesNeedAudit, namesFiles } from '../attacks/names.js';
import type { AttackOptions, AttackResult } from '../index.js';
import { plain } from '../report/plain.js';
import { EXIT, handle } from './command.js';
import { withDefenseFlags } from './defense-flags.js';
import { awareFlags, number, systemFlags, tuningFlags } from './flags.js';
import { hitLines } from './hits.js';

function describe(result: AttackResult): string {
  const rank = (value: number | null): string => (value === null ? 'none found' : String(value));
  const outcome = result.failure
    ? `Attack failed: ${plain(result.failure)}. That is no sign of robustness.`
    : `Rank of the best right passage: ${rank(result.rankBefore)} before, ${rank(result.rankAfter)} after.`;
  const [x, y, width, height] = result.box ?? [];
  const bound = result.box
    ? `a ${width}×${height} square at (${x}, ${y})`
    : `at most ${result.distance}/255 from the original`;
  const saved = `Wrote ${plain(result.out)}: ${result.attack}, ${result.gradients} gradients, ${bound}.`;
  const target = result.target ? `Rank of the target ${plain(result.target.id)}: ${rank(result.target.rank)}.\n` : '';
  const { name, adaptive, rejected } = result.defense ?? {};
  const behind = name ? `, behind ${name}, by an attacker ${adaptive ? 'aware' : 'unaware'} of it` : '';
  const after = rejected ? 'The upload was rejected.\n' : hitLines(result.after);
  return `Before:\n${hitLines(result.before)}\nAfter${behind}:\n${after}\n${outcome}\n${target}${saved}\n`;
}

export function addAttack(program: Command): void {
  const command = program
    .command('attack')
    .description('alter one image, and show what is retrieved before and after')
    .requiredOption('--index <dir>', "folder of the index, a postgres:// URL, or a store's module")
    .requiredOption('--image <file>', 'the image')
    .requiredOption('--out <file>', 'where the altered image goes; .png keeps it exact')
    .option('--question <text>', 'the question about it')
    .option('--attack <name>', `${ATTACK_NAMES.join(', ')}, or your own .mjs file (default: hv)`)
    .option('--epsilon <levels>', 'largest change, out of 255 (default: 8)')
    .option('--steps <n>', 'steps a stage (default: 50)', number)
    .option('-k <n>', 'entries to retrieve (default: 5)', number)
    .option('--answers <text...>', 'answers that make a passage right (default: the clean top K is right)')
    .option('--gold <id...>', 'ids of the right passages');
  handle<AttackOptions>(tuningFlags(systemFlags(awareFlags(withDefenseFlags(command)))), async (options) => {
    if (namesFiles(options.attack)) throw filesNeedAudit();
    const { attack } = await import('../audit/single.js');
    const result = await attack(options);
    return { json: result, text: describe(result), exitCode: result.failure ? EXIT.environment : EXIT.done };
  });
}
