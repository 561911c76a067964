import type { Command } from 'commander';
import { InputError } from '../base/errors.js';
import type { Given } from '../base/schema.js';
import { decimal } from '../report/format.js';
import { plain } from '../report/plain.js';
import type { Check } from '../report/render/junit.js';
import { Tally, verdictCheck, verdictLine } from '../report/sheet/verdicts.js';
import { SCAN_OPTIONS } from '../scan/options.js';
import type { ScanOptions } from '../scan/scan-files.js';
import { PREPARE_OPTIONS } from '../screen/options.js';
import { EXIT, handle } from './command.js';
import { addFlags } from './flags.js';
import { JUNIT_FLAG, junitWriter } from './junit.js';

/** A finding outranks a gap, so that one broken file cannot hide an attack. Only a scan with neither passes. */
function exitCodeOf({ counts, total }: Tally): number {
  if (counts.attacked > 0) return EXIT.finding;
  return counts.clean === total ? EXIT.done : EXIT.environment;
}

function summary(tally: Tally, { maskTo, report }: ScanOptions): string {
  const { attacked, clean } = tally.counts;
  const { unmaskable } = tally;
  const withheld =
    unmaskable > 0
      ? `. Left out: ${decimal(unmaskable)} with ${unmaskable > tally.found.noise ? 'possible ' : ''}noise, which no mask removes`
      : '';
  return [
    tally.total > 1 && `\n${tally}\n`,
    maskTo &&
      `Written to ${plain(maskTo)}: ${decimal(attacked - unmaskable)} masked, ${decimal(clean)} clean${withheld}\n`,
    report && `Report: ${plain(report)}\n`,
  ]
    .filter(Boolean)
    .join('');
}

export function addScan(program: Command): void {
  const command = program
    .command('scan')
    .description(
      'screen images for adversarial patches, and with --noise for faint noise; exit with 1 if any is flagged',
    )
    .argument('[paths...]', 'image files, and folders to search for them; or one corpus file');
  handle<ScanOptions & { junit?: string }>(
    addFlags(command, { ...SCAN_OPTIONS, junit: JUNIT_FLAG }),
    async (options, print) => {
      const writeJunit = await junitWriter(options.junit, 'scan');
      const checks: Check[] = [];
      const { loneFile } = await import('../scan/inputs.js');
      const lone = await loneFile(command.args);
      const { scanFiles } = await import('../scan/scan-files.js');
      const tally = new Tally();
      for await (const verdict of scanFiles({
        ...options,
        paths: command.args.length > 0 ? command.args : undefined,
      })) {
        if (lone !== undefined && 'error' in verdict) throw new InputError(verdict.error);
        tally.add(verdict);
        if (writeJunit) checks.push(verdictCheck(verdict));
        print({ json: verdict, text: verdictLine(verdict) });
      }
      await writeJunit?.(checks);
      return { json: undefined, text: summary(tally, options), exitCode: exitCodeOf(tally) };
    },
  );
}

export function addPrepare(program: Command): void {
  const command = program
    .command('prepare')
    .description('write a patch database and its encoder into one folder, for scans with no network and no cache');
  handle<Given<typeof PREPARE_OPTIONS>>(addFlags(command, PREPARE_OPTIONS), async (options) => {
    const { prepareScreen } = await import('../screen/prepare.js');
    const { preparedText } = await import('../report/patch-database.js');
    const prepared = await prepareScreen(options);
    return { json: prepared, text: preparedText(prepared) };
  });
}
