/** An evaluation's folder. */
import { stat } from 'node:fs/promises';
import { join } from 'node:path';
import { checkWritable } from '../attacks/long-run.js';
import { InputError } from '../base/errors.js';
import { renderEvaluation } from '../report/evaluation/page.js';
import type { Evaluation, Specimen } from '../report/evaluation/types.js';
import { writeWhole } from '../store/write.js';
import type { PictureRecord } from './records.js';

/** An earlier evaluation is replaced. An audit's files have the same names, and must not be. */
export async function checkOut(out: string): Promise<void> {
  if (await stat(join(out, 'manifest.json')).catch(() => undefined)) {
    throw new InputError(`${out}: it holds an audit, an index or a patch database. Name another folder for --out.`);
  }
  await checkWritable(join(out, 'results.json'));
}

export async function writeOut(
  out: string,
  evaluation: Evaluation,
  records: readonly PictureRecord[],
  specimens: readonly Specimen[],
): Promise<void> {
  await writeWhole(
    join(out, 'records.jsonl'),
    records.map((record) => `${JSON.stringify(record)}\n`),
  );
  await writeWhole(join(out, 'results.json'), `${JSON.stringify(evaluation, null, 2)}\n`);
  await writeWhole(join(out, 'report.html'), renderEvaluation(evaluation, specimens));
}
