/** The commands `guard build` and `guard check`. */

import type { Command } from 'commander';
import { type Given, kind, option } from '../base/schema.js';
import { BUILD_OPTIONS, CHECK_OPTIONS } from '../guard/options.js';
import { guardCheck, heldLine, heldText, promiseOf, warningLines } from '../report/guard.js';
import { plain } from '../report/plain.js';
import { EXIT, handle } from './command.js';
import { AS_SYSTEM, configurable, withConfig } from './config.js';
import { addFlags } from './flags.js';
import { JUNIT_FLAG, junitWriter } from './junit.js';

const BUILD_FLAGS = configurable(BUILD_OPTIONS);

const CHECK_FLAGS = {
  ...configurable(CHECK_OPTIONS),
  report: option(kind.path(), {
    argument: '<file>',
    help: 'write a page of the held entries, with the searches that they captured',
  }),
  junit: JUNIT_FLAG,
  forSubmitters: option(kind.boolean(), {
    help: 'print only ids and verdicts, which is all that a submitter may be told',
  }),
};

function addBuild(guard: Command): void {
  const command = guard.command('build').description('set the limit on an index, from a bank of real searches');
  handle<Given<typeof BUILD_FLAGS>>(addFlags(command, BUILD_FLAGS), async (flags) => {
    const options = await withConfig(command, BUILD_OPTIONS, flags, AS_SYSTEM);
    const { buildGuard } = await import('../guard/build.js');
    const summary = await buildGuard(options);
    const next = summary.held > 0 ? ' "ragproof guard check --index" names them.' : '';
    const text = `${promiseOf(summary)}\nIn the index, ${heldText(summary)}.${next}\n${warningLines(summary)}Wrote ${plain(options.out)}, which holds the searches. Keep it private.\n`;
    return { json: summary, text };
  });
}

function addCheck(guard: Command): void {
  const command = guard
    .command('check')
    .description("judge an index's entries, or new ones; exit with 1 if any is held");
  handle<Given<typeof CHECK_FLAGS>>(addFlags(command, CHECK_FLAGS), async (flags, print) => {
    const options = await withConfig(command, CHECK_OPTIONS, flags, AS_SYSTEM);
    const { report, junit, forSubmitters } = options;
    const writeJunit = await junitWriter(junit, 'guard');
    const sheet = report === undefined ? undefined : await (await import('../report/guard-sheet.js')).sheetAt(report);
    const { checkGuard } = await import('../guard/open.js');
    const checked = await checkGuard(options);
    const { summary, verdicts } = checked;
    for (const each of verdicts) {
      const { id, verdict } = each;
      if (forSubmitters) print({ json: { id, verdict }, text: `${plain(`${verdict}  ${id}`)}\n` });
      else print({ json: each, text: verdict === 'held' ? heldLine(each) : '' });
    }
    await sheet?.(checked);
    await writeJunit?.(verdicts.map(guardCheck));
    for (const warning of summary.warnings) options.onNotice?.(`Warning: ${warning}`);
    const text = `${heldText(summary)}. ${promiseOf(summary)}\n${report === undefined ? '' : `Report: ${plain(report)}\n`}`;
    return { json: undefined, text: forSubmitters ? '' : text, exitCode: summary.held > 0 ? EXIT.finding : EXIT.done };
  });
}

export function addGuard(program: Command): void {
  const guard = program.command('guard').description("keep any entry from taking over other people's searches");
  addBuild(guard);
  addCheck(guard);
}
