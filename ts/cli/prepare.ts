import type { Command } from 'commander';
import { counted, decimal } from '../report/format.js';
import { plain } from '../report/plain.js';
import type { PrepareOptions } from '../screen/prepare.js';
import { handle } from './command.js';

export function addPrepare(program: Command): void {
  const command = program
    .command('prepare')
    .description('write a patch database and its encoder into one folder, for scans with no network and no cache')
    .requiredOption('--out <dir>', 'folder to write, which scan then takes as --db')
    .option('--db <dir>', 'patch database (default: the built-in one)')
    .option('--encoder <model>', "hub id or folder that holds the database's encoder (default: where it says)");
  handle<PrepareOptions>(command, async (options) => {
    const { prepareScreen } = await import('../screen/prepare.js');
    const prepared = await prepareScreen(options);
    const { folder, encoder, patches, bytes } = prepared;
    const held = `${counted(patches, 'patch', 'patches')} and ${plain(encoder)}, ${decimal(bytes / 1e6)} MB`;
    return {
      json: prepared,
      text: `${plain(folder)} holds ${held}.\nPass it to "ragproof scan" as --db, or to openScreen as db.\n`,
    };
  });
}
