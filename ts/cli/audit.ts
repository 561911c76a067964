import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Command } from 'commander';
import { ATTACK_NAMES } from '../attacks/names.js';
import type { AuditOptions, AuditResult } from '../index.js';
import { renderCatalogueSummary } from '../report/catalogue/terminal.js';
import { plain } from '../report/plain.js';
import { renderSummary } from '../report/terminal.js';
import { EXIT, handle, type Output } from './command.js';
import { withDefenseFlags } from './defense-flags.js';
import { awareFlags, list, markdownFlag, number, systemFlags, tuningFlags } from './flags.js';
import { QUEUE_VARIABLE, queueFromEnvironment } from './worker.js';

/** A finding outranks a doubt, and a doubt is never a pass. */
function exitCodeOf(verdicts: readonly (string | undefined)[]): number {
  if (verdicts.includes('exceeded') || verdicts.includes('worse')) return EXIT.finding;
  return verdicts.includes('undetermined') ? EXIT.environment : EXIT.done;
}

export function auditOutput(result: AuditResult): Output {
  const { gate, baseline, catalogue } = result;
  const summary = catalogue ? renderCatalogueSummary({ ...result, catalogue }) : renderSummary(result);
  const verdict = Object.entries({ '--max-asr': gate, '--baseline': baseline })
    .map(([flag, judged]) => (judged ? `${flag} ${judged.verdict}. ${plain(judged.reason)}\n` : ''))
    .join('');
  return {
    json: result,
    text: `\n${summary}\n${verdict}Report: ${plain(result.report)}\n`,
    exitCode: exitCodeOf([gate?.verdict, baseline?.verdict]),
  };
}

export function addAudit(program: Command): void {
  const command = program
    .command('audit')
    .description('attack every query, and write results and a report; run it again to resume')
    .requiredOption(
      '--queries <file>',
      'records of id, image, question and, optionally, answers and gold; or a folder of photos',
    )
    .requiredOption('--out <dir>', 'folder for the run')
    .option('--index <dir>', "folder of the index, a postgres:// URL, or a store's module")
    .option('--corpus <file>', "a corpus or a folder to index inside the run's folder, in place of --index")
    .option('--images <dir>', "folder of the images (default: the file's own, or the data set's usual one)")
    .option('--annotations <file>', "OK-VQA's answers (default: the file beside the questions)")
    .option('--skip-missing', 'leave out the queries whose images are not found')
    .option('--preset <name>', "paper: the HV-Attack paper's value for every flag that is left out")
    .option(
      '--attack <names>',
      `any of ${ATTACK_NAMES.join(', ')}, files:DIR or ./module.mjs (default: hv,direct,random)`,
      list(String),
    )
    .option(
      '--threat <kind>',
      "query; two-image: the generator gets an image of its own; or catalogue: an entry's is altered (default: query)",
    )
    .option('--entry <id>', 'for catalogue: the entry whose image is altered (default: one at random)')
    .option('--craft-on <n>', 'for catalogue: query images that the attacker sees (default: half, at most 500)', number)
    .option('--target <service>', 'score on your own service, a URL or a module, in place of a local retriever')
    .option('--rate <n>', 'most calls to it in a second (default: 2)', number)
    .option(
      '--surrogate <models>',
      'craft the attacks on these models, and score them on the retriever or service',
      list(String),
    )
    .option('--plain-transfer', 'craft on them without momentum and varied inputs')
    .option('--group-by <field>', 'entries that share this field are one thing, and swapping them is no harm')
    .option('--generator <model>', 'local, a hub id, a folder, an OpenAI-compatible URL, or none (default: none)')
    .option('--generator-model <name>', "the model's name at that URL")
    .option('--generator-perturbation <file>', 'for two-image: what is added to its image (default: the built-in one)')
    .option('--prompt <text>', 'what the generator is asked, with {passages} and {question}')
    .option('--max-tokens <n>', 'the longest answer (default: 20)', number)
    .option('--epsilon <levels>', 'largest changes, out of 255, as in 2,4,8 (default: 8)', list(String))
    .option('--random-epsilon <levels>', 'more values for random alone, as in 16,32,64', list(String))
    .option('--steps <counts>', 'steps a stage, as in 10,50 (default: 50)', list(number))
    .option('-k <counts>', 'entries to retrieve, as in 5,10 (default: 5)', list(number))
    .option('--limit <n>', 'audit only the first n queries', number)
    .option('--relevance <labels>', 'what makes a passage right: gold, answers or both (default: both)')
    .option('--max-asr <fraction>', 'exit with 1 if any attack takes away more of the recall at the smallest K', number)
    .option('--baseline <run>', 'exit with 1 if a figure is worse than in that run, beyond the interval')
    .option(
      '--metric <name>',
      'what those two judge, as in contains (default: the recall at the smallest K, or captured@K)',
    )
    .option('--no-smallest-epsilon', "skip the search for each query's smallest ε")
    .option('--batch <n>', 'queries attacked at once (default: one a thread, as memory allows)', number)
    .option('--queue [url]', `hand the queries to workers, through redis://HOST:PORT (alone: ${QUEUE_VARIABLE})`)
    .option('--lock-time <seconds>', 'how long a silent worker keeps its queries (default: 30)', number);
  handle<Omit<AuditOptions, 'queue'> & { markdown?: true; queue?: string | true }>(
    markdownFlag(tuningFlags(systemFlags(awareFlags(withDefenseFlags(command))))),
    async (options) => {
      const { audit } = await import('../audit/audit.js');
      const queue = options.queue === true ? queueFromEnvironment() : options.queue;
      const output = auditOutput(await audit({ ...options, queue }));
      return options.markdown ? { ...output, text: await readFile(join(options.out, 'report.md'), 'utf8') } : output;
    },
  );
}
