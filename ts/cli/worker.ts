import { Command } from 'commander';
import type { WorkerOptions } from '../audit/queue/options.js';
import { InputError } from '../base/errors.js';
import { counted } from '../report/format.js';
import { EXIT, handle } from './command.js';
import { list, number, systemFlags } from './flags.js';

export const QUEUE_VARIABLE = 'RAGPROOF_QUEUE';

/** A password on the command line shows in `ps`. */
export function queueFromEnvironment(): string {
  const url = process.env[QUEUE_VARIABLE]?.trim();
  if (url) return url;
  throw new InputError(`No queue is named. Give --queue redis://HOST:PORT, or put that URL in ${QUEUE_VARIABLE}.`);
}

/** Of the system's flags, each run brings its own. */
const FROM_THE_RUN = ['--question-weight', '--fusion', '--preprocess'];

export function addWorker(program: Command): void {
  const command = program
    .command('worker')
    .description('attack the queries that "audit --queue" hands out, one run after another')
    .option('--queue [url]', `redis://HOST:PORT, or rediss:// for TLS (default: ${QUEUE_VARIABLE})`)
    .requiredOption('--index <dir>', "a copy of the audit's index, or the same store");
  for (const option of systemFlags(new Command()).options) {
    if (!FROM_THE_RUN.includes(option.long ?? '')) command.addOption(option);
  }
  command
    .option('--name <name>', 'what messages call this worker (default: the host and the process id)')
    .option('--idle-exit <seconds>', 'exit once there has been no run to serve for so long', number)
    .option('--batch <n>', 'queries attacked at once (default: one a thread, as memory allows)', number)
    .option('--attack <modules>', 'the modules that audits name with --attack', list(String))
    .option('--surrogate <models>', 'the models that audits name with --surrogate', list(String))
    .option('--generator <model>', "the audit's generator, unless that is local")
    .option('--generator-model <name>', "the model's name at that URL")
    .option('--captioner <model>', "the audit's captioner, unless that is local or the generator")
    .option('--captioner-model <name>', "the model's name at that URL")
    .option('--concurrency <n>', 'most requests in flight from this worker to an endpoint', number)
    .option('--timeout <seconds>', 'for one request to an endpoint', number)
    .option('--db <dir>', "the audit's patch database, unless that is the built-in one")
    .option('--sac-weights <dir>', "folder of SAC's ONNX weights")
    .option('--diffender-weights <dir>', "folder of DIFFender's ONNX weights")
    .option('--anyattack <file>', "AnyAttack's decoder, as ONNX")
    .option('--anyattack-encoder <model>', 'the model whose embedding that decoder reads (default: CLIP ViT-B/32)');
  handle<Omit<WorkerOptions, 'queue'> & { queue?: string | true }>(command, async (options) => {
    const { runWorker } = await import('../audit/queue/worker.js');
    // Containers and service managers stop a process with SIGTERM.
    const terminated = new AbortController();
    process.once('SIGTERM', () => terminated.abort());
    const result = await runWorker({
      ...options,
      queue: typeof options.queue === 'string' ? options.queue : queueFromEnvironment(),
      signal: AbortSignal.any([terminated.signal, ...(options.signal ? [options.signal] : [])]),
    });
    const { runs, records, refusals } = result;
    const refused = refusals.length > 0 ? `, and was refused by ${refusals.length}` : '';
    return {
      json: result,
      text: `Made ${counted(records, 'record')} for ${counted(runs, 'run')}${refused}.\n`,
      exitCode: runs === 0 && refusals.length > 0 ? EXIT.input : EXIT.done,
    };
  });
}
