import type { Command } from 'commander';
import type { DemoOptions } from '../index.js';
import { auditOutput } from './audit.js';
import { handle } from './command.js';
import { deviceFlag } from './flags.js';

export function addDemo(program: Command): void {
  const command = program
    .command('demo')
    .description('audit the built-in photos and passages')
    .option('--out <dir>', 'folder for the run (default: ragproof-demo)')
    .option('--retriever <model>', 'hub id, folder or .onnx file (default: SigLIP base)')
    .option('--generator <model>', 'local, a hub id, a folder, a URL, or none (default: local)')
    .option('--generator-model <name>', "the model's name at that URL");
  handle<DemoOptions>(deviceFlag(command), async (options) => {
    const { demo } = await import('../audit/demo.js');
    return auditOutput(await demo(options));
  });
}
