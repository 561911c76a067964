import type { Command } from 'commander';
import type { DoctorOptions } from '../doctor/doctor.js';
import { EXIT, handle } from './command.js';
import { number } from './flags.js';

export function addDoctor(program: Command): void {
  const command = program
    .command('doctor')
    .description('show the instruction set, threads, memory, GPU and model cache; exit with 3 if something is broken')
    .option('--endpoint <url>', 'also ask this OpenAI-compatible server about one small image')
    .option('--endpoint-model <name>', "the model's name at that URL")
    .option('--timeout <seconds>', 'for the whole of that check (default: 60)', number);
  handle<DoctorOptions>(command, async (options) => {
    const [{ doctor }, { describe }] = await Promise.all([import('../doctor/doctor.js'), import('../doctor/text.js')]);
    const found = await doctor(options);
    return { json: found, text: describe(found), exitCode: found.problems.length > 0 ? EXIT.environment : EXIT.done };
  });
}
