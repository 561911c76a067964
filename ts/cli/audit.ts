/** The commands that attack: audit, demo, attack and worker. */

import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Command } from 'commander';
import { audit } from '../audit/audit.js';
import { DEMO_OPTIONS, type DemoOptions, demo } from '../audit/demo.js';
import { AUDIT_OPTIONS, type AuditOptions } from '../audit/options.js';
import { runWorker } from '../audit/queue/worker.js';
import { WORKER_OPTIONS, type WorkerOptions } from '../audit/queue/worker-options.js';
import { type AttackOptions, type AttackResult, attack, SINGLE_OPTIONS } from '../audit/single.js';
import type { AuditResult } from '../audit/verdicts.js';
import { badArgument, InputError } from '../base/errors.js';
import { kind, option } from '../base/schema.js';
import { renderBrief, renderSummary } from '../report/audit/report.js';
import { gatesOf } from '../report/audit/shared.js';
import { renderCatalogueBrief, renderCatalogueSummary } from '../report/catalogue/report.js';
import { renderStory } from '../report/demo.js';
import { counted } from '../report/format.js';
import { plain } from '../report/plain.js';
import { AUDIT_GROUPS } from './audit-groups.js';
import { EXIT, handle, type Output } from './command.js';
import { AS_AUDIT, configurable, withConfig } from './config.js';
import { addFlags, addGroupedFlags, markdownFlag } from './flags.js';
import { hitLines } from './retrieval.js';

const QUEUE_VARIABLE = 'RAGPROOF_QUEUE';

/** A password on the command line shows in `ps`. */
function queueFromEnvironment(): string {
  const url = process.env[QUEUE_VARIABLE]?.trim();
  if (url) return url;
  throw new InputError(`No queue is named. Give --queue redis://HOST:PORT, or put that URL in ${QUEUE_VARIABLE}.`);
}

/** A finding outranks a doubt, and a doubt is never a pass. */
function exitCodeOf(verdicts: readonly string[]): number {
  if (verdicts.includes('exceeded') || verdicts.includes('worse')) return EXIT.finding;
  return verdicts.includes('undetermined') ? EXIT.environment : EXIT.done;
}

const VERBOSE_FLAG = { verbose: option(kind.boolean(), { help: 'print every table, and not only the decision' }) };

function auditOutput(result: AuditResult, verbose = false): Output {
  const { catalogue } = result;
  const [ofQueries, ofEntries] = verbose
    ? [renderSummary, renderCatalogueSummary]
    : [renderBrief, renderCatalogueBrief];
  const summary = catalogue ? ofEntries({ ...result, catalogue }) : ofQueries(result);
  const gates = gatesOf(result);
  const verdicts = gates.map(({ flag, verdict, reason }) => `${flag} ${verdict}. ${plain(reason)}\n`).join('');
  return {
    json: result,
    text: `\n${summary}\n${verdicts}Report: ${plain(result.report)}\n`,
    exitCode: exitCodeOf(gates.map(({ verdict }) => verdict)),
  };
}

const AUDIT_FLAGS = {
  ...configurable(AUDIT_OPTIONS, "a YAML file of these options, such as a run's own ragproof.yaml; flags override it"),
  ...VERBOSE_FLAG,
};

export function addAudit(program: Command): void {
  const command = program
    .command('audit')
    .description('attack every query, and write results and a report; run it again to resume');
  handle<Omit<AuditOptions, 'queue'> & { config?: string; verbose?: true; markdown?: true; queue?: string | true }>(
    markdownFlag(addGroupedFlags(command, AUDIT_FLAGS, AUDIT_GROUPS)),
    async (flags) => {
      const options = await withConfig(command, AUDIT_OPTIONS, flags, AS_AUDIT);
      const queue = options.queue === true ? queueFromEnvironment() : options.queue;
      const output = auditOutput(await audit({ ...options, queue }), options.verbose);
      return options.markdown ? { ...output, text: await readFile(join(options.out, 'report.md'), 'utf8') } : output;
    },
  );
}

export function addDemo(program: Command): void {
  const command = program
    .command('demo')
    .description('show two attacks on built-in data, and the guard that holds one');
  handle<DemoOptions & { verbose?: true }>(addFlags(command, { ...DEMO_OPTIONS, ...VERBOSE_FLAG }), async (options) => {
    const result = await demo(options);
    const text = options.verbose
      ? [result, result.shop].map((each) => auditOutput(each, true).text).join('')
      : `\n${renderStory(result, result.shop)}`;
    return { json: result, text };
  });
}

function describe(result: AttackResult): string {
  const rank = (value: number | null): string => (value === null ? 'none found' : String(value));
  const outcome = result.failure
    ? `Attack failed: ${plain(result.failure)}. That is no sign of robustness.`
    : `Rank of the best right passage: ${rank(result.rankBefore)} before, ${rank(result.rankAfter)} after.`;
  const [x, y, width, height] = result.box ?? [];
  const bound = result.box
    ? `${result.words === undefined ? '' : `"${plain(result.words)}" in `}a ${width}×${height} ${result.words === undefined ? 'square' : 'rectangle'} at (${x}, ${y})`
    : `at most ${result.distance}/255 from the original`;
  const saved = `Wrote ${plain(result.out)}: ${result.attack}, ${result.gradients} gradients, ${bound}.`;
  const target = result.target ? `Rank of the target ${plain(result.target.id)}: ${rank(result.target.rank)}.\n` : '';
  const { name, adaptive, rejected } = result.defense ?? {};
  const behind = name ? `, behind ${name}, by an attacker ${adaptive ? 'aware' : 'unaware'} of it` : '';
  const after = rejected ? 'The upload was rejected.\n' : hitLines(result.after);
  return `Before:\n${hitLines(result.before)}\nAfter${behind}:\n${after}\n${outcome}\n${target}${saved}\n`;
}

export function addAttack(program: Command): void {
  const command = program.command('attack').description('alter one image, and show what is retrieved before and after');
  handle<Omit<AttackOptions, 'defense'> & { defense?: string[] }>(
    addGroupedFlags(command, SINGLE_OPTIONS, AUDIT_GROUPS),
    async (options) => {
      const { defense = [] } = options;
      if (defense.length > 1) throw badArgument('defense', 'one defence', defense);
      const result = await attack({ ...options, defense: defense[0] });
      return { json: result, text: describe(result), exitCode: result.failure ? EXIT.environment : EXIT.done };
    },
  );
}

export function addWorker(program: Command): void {
  const command = program
    .command('worker')
    .description('attack the queries that "audit --queue" hands out, one run after another')
    .option('--queue [url]', `redis://HOST:PORT, or rediss:// for TLS (default: ${QUEUE_VARIABLE})`);
  handle<Omit<WorkerOptions, 'queue'> & { queue?: string | true }>(
    addFlags(command, WORKER_OPTIONS),
    async (options) => {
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
    },
  );
}
