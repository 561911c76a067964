/** The queries that a run's results cover, kept in its folder so that it can be compared without its inputs. */

import { join } from 'node:path';
import { z } from 'zod';
import { sha256File } from '../store/checksum.js';
import { writeWhole } from '../store/write.js';
import type { AuditQuery } from './labels.js';

export const AUDITED_FILE = 'audited.jsonl';

export const AUDITED = z.object({
  id: z.string(),
  question: z.string(),
  /** Empty for a typed search. */
  imageSha256: z.string(),
  answers: z.array(z.string()).readonly(),
  gold: z.array(z.string()).readonly(),
  expected: z.object({
    answers: z.array(z.string()).readonly(),
    ranges: z
      .array(z.tuple([z.number(), z.number()]).readonly())
      .readonly()
      .optional(),
  }),
});

export type Audited = z.infer<typeof AUDITED>;

async function auditedOf({ id, question, image, answers, gold, expected }: AuditQuery): Promise<Audited> {
  return { id, question, imageSha256: image && (await sha256File(image)), answers, gold, expected };
}

export async function writeAudited(folder: string, queries: readonly AuditQuery[]): Promise<void> {
  const lines: string[] = [];
  for (const query of queries) lines.push(`${JSON.stringify(await auditedOf(query))}\n`);
  await writeWhole(join(folder, AUDITED_FILE), lines.join(''));
}
