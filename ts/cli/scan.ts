import { stat } from 'node:fs/promises';
import type { Command } from 'commander';
import { InputError } from '../base/errors.js';
import { checkImage } from '../image/decode.js';
import { decimal } from '../report/format.js';
import { plain } from '../report/plain.js';
import { Tally } from '../report/sheet/tally.js';
import { verdictLine } from '../report/sheet/wording.js';
import type { ScanOptions } from '../scan/scan-files.js';
import { EXIT, handle } from './command.js';
import { number, tableFlags } from './flags.js';
import { withDetectorFlags, withJudgeFlags } from './screen-flags.js';

/** A finding outranks a gap, so that one broken file cannot hide an attack. Only a scan with neither passes. */
function exitCodeOf({ counts, total }: Tally): number {
  if (counts.attacked > 0) return EXIT.finding;
  return counts.clean === total ? EXIT.done : EXIT.environment;
}

/** The one path given, unless it is a folder or a corpus. A fault in its header is thrown before a model loads. */
async function loneFile([path, ...others]: readonly string[]): Promise<string | undefined> {
  if (!path || others.length > 0) return undefined;
  const { corpusAmong } = await import('../scan/inputs.js');
  if (await corpusAmong([path])) return undefined;
  const found = await stat(path).catch(() => undefined);
  // A pipe can be read only once.
  if (!found || found.isFile()) await checkImage(path);
  return found?.isDirectory() ? undefined : path;
}

function summary(tally: Tally, { maskTo, report }: Omit<ScanOptions, 'paths'>): string {
  const { attacked, clean } = tally.counts;
  const { noise } = tally.found;
  const withheld = noise > 0 ? `. Left out: ${decimal(noise)} with noise, which no mask removes` : '';
  return [
    tally.total > 1 && `\n${tally}\n`,
    maskTo && `Written to ${plain(maskTo)}: ${decimal(attacked - noise)} masked, ${decimal(clean)} clean${withheld}\n`,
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
    .argument('[paths...]', 'image files, and folders to search for them; or one corpus file')
    .option('--corpus <path>', "screen every entry's image: a corpus file, or a folder of photos")
    .option('--index <dir>', "screen every entry's image in an index, a postgres:// table or a store's module")
    .option('--images <dir>', "folder that the corpus's image paths start from (default: the file's own)")
    .option('--threshold <score>', "the score from which a region is a candidate (default: the database's)", number)
    .option('--noise', "also look for faint noise over the whole image, such as HV-Attack's")
    .option('--retriever <model>', "hub id, folder or .onnx file, for --noise (default: the index's, or SigLIP base)")
    .option(
      '--noise-threshold <score>',
      "the score from which an image holds noise (default: the retriever's stored one)",
      number,
    )
    .option('--max-views <n>', 'most frames, tiles and other views to screen in one file (default: 8)', number)
    .option('--mask-to <dir>', 'write each clean or patched image there as a PNG, with its boxes blanked')
    .option('--report <file>', 'write an HTML sheet with the boxes drawn');
  handle<Omit<ScanOptions, 'paths'>>(withJudgeFlags(withDetectorFlags(tableFlags(command))), async (options, print) => {
    const lone = await loneFile(command.args);
    const { scanFiles } = await import('../scan/scan-files.js');
    const tally = new Tally();
    for await (const verdict of scanFiles({ ...options, paths: command.args.length > 0 ? command.args : undefined })) {
      if (lone !== undefined && 'error' in verdict) throw new InputError(verdict.error);
      tally.add(verdict);
      print({ json: verdict, text: verdictLine(verdict) });
    }
    return { json: undefined, text: summary(tally, options), exitCode: exitCodeOf(tally) };
  });
}
