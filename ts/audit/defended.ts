/** Scores saved images behind a defence. */

import { stat } from 'node:fs/promises';
import { at } from '../base/arrays.js';
import { Scope } from '../base/scope.js';
import { readPixels, toRawImage } from '../image/pixels.js';
import { largestDifference } from '../native/pixels.js';
import type { Tensor } from '../native/tensor.js';
import type { MaskedQuery } from '../rag/masking.js';
import { type Answered, answerFrom, followedTarget, servedAnswer } from './answers.js';
import { type Case, retrievalOf } from './cases.js';
import type { DeployedDefense } from './context.js';
import { observeMasked, type Seen } from './observe.js';
import { type AuditRecord, CLEAN, imagePath, type Trial, type Upload, uploadOf } from './records.js';
import type { Run } from './run.js';
import { NOT_SEARCHED } from './smallest.js';
import { changedImage, verdictOf } from './uploads.js';

export interface Submission {
  readonly item: Case;
  readonly upload: Upload;
  /** The same upload's record with no defence, if it has one. */
  readonly undefended?: AuditRecord | undefined;
}

const NOTHING = { retrieved: [], scores: [], positive: [], rank: null, answer: null };

/** The file may be from an earlier run, so it is held to its record once more. */
async function reread(run: Run, { item, upload }: Submission, scope: Scope): Promise<Tensor> {
  if (upload.attack === CLEAN.attack) return item.pixels;
  const file = run.fileOf(imagePath(upload.id, upload));
  const pixels = (await stat(file).catch(() => undefined)) && scope.own(await readPixels(file));
  const sameSize = String(pixels?.shape) === String(item.pixels.shape);
  if (pixels && sameSize && (await largestDifference(pixels, item.pixels)) === upload.distance) return pixels;
  throw changedImage(file, pixels !== undefined);
}

/** Under the two-image threat the generator's image is an upload of its own. Where that is blocked, the clean one stands in. */
async function answerBehind(
  run: Run,
  defense: DeployedDefense,
  { item, upload }: Submission,
  shown: Tensor,
  seen: Seen,
): Promise<Answered & Pick<AuditRecord, 'generatorImage'>> {
  if (upload.failure) return { answer: null };
  if (!run.answerer) return servedAnswer(seen);
  using scope = new Scope();
  const { id, question } = item.query;
  let [pixels, { generatorImage }] = [shown, upload];
  if (generatorImage !== undefined && generatorImage !== upload.image) {
    const second = scope.own(await readPixels(run.fileOf(generatorImage)));
    const admitted = await defense.admit(id, second, scope, 'generator');
    [pixels, generatorImage] = admitted.rejected
      ? [item.pixels, imagePath(id, CLEAN)]
      : [admitted.pixels, generatorImage];
  }
  const passages = seen.hits.slice(0, at(run.ks, 0));
  return { ...(await answerFrom(run.answerer, await toRawImage(pixels), question, passages)), generatorImage };
}

async function withTarget(run: Run, item: Case, record: AuditRecord, seen: Seen): Promise<AuditRecord> {
  const { target: id } = record;
  if (id === undefined) return record;
  const target = { id, text: (await run.system.base.entries.texts([id]))[0] ?? '' };
  return {
    ...record,
    targetRank: await seen.rankOf((entry) => entry.id === id),
    followed: followedTarget(record.answer, item.cleanAnswer, target, seen.hits.slice(0, at(run.ks, 0))),
  };
}

/** A rejected attack has done nothing, and a rejected clean image leaves its user with nothing. */
function blocked(run: Run, { item, upload }: Submission): AuditRecord | Promise<AuditRecord> {
  if (upload.attack === CLEAN.attack) return { ...upload, ...NOTHING };
  const { retrieved, scores, positive, groups, rank, answer, undetermined } = run.logged(upload.id, CLEAN);
  const record = {
    ...upload,
    retrieved,
    scores,
    positive,
    groups,
    rank,
    answer,
    undetermined,
    generatorImage: undefined,
  };
  return withTarget(run, item, record, item.clean);
}

/** Each K at which no patch of that size can take the hit. A store's search may depend on K, so each has its own. */
async function certify(
  run: Run,
  item: Case,
  query: MaskedQuery,
  patchSize: number,
): Promise<AuditRecord['certificate']> {
  const ks: number[] = [];
  for (const k of run.ks) if ((await query.search(k)).certifies(item.truthAt(k))) ks.push(k);
  return { patchSize, ks };
}

/** Decodes each saved image, puts it through the defence, and records what the float32 system makes of the result. */
export async function scoreBehind(
  run: Run,
  defense: DeployedDefense,
  trial: Trial,
  batch: readonly Submission[],
): Promise<void> {
  using scope = new Scope();
  const { masking } = defense.defense;
  const entries = [];
  for (const submission of batch) {
    const { item, upload, undefended } = submission;
    const pixels = await reread(run, submission, scope);
    const admitted = await defense.admit(upload.id, pixels, scope);
    const oneImage = (upload.generatorImage ?? upload.image) === upload.image;
    // An image that passed untouched has been scored already.
    const same = admitted.pixels === pixels && oneImage && !masking ? undefended : undefined;
    entries.push({ ...submission, admitted, same, pixels: admitted.pixels, question: item.query.question });
  }
  const fresh = entries.filter(({ admitted, same }) => !admitted.rejected && !same);
  const masked = masking && (await observeMasked(run.system, fresh, at(run.ks, -1), masking));
  const seen: readonly Seen[] = masked || (await run.observe(fresh));
  const records = await Promise.all(
    entries.map(async (entry): Promise<AuditRecord> => {
      const { item, upload, admitted, same } = entry;
      if (admitted.rejected) return blocked(run, entry);
      if (same) return { ...same, ...NOT_SEARCHED };
      const found = at(seen, fresh.indexOf(entry));
      if (found.refused) return { ...(await blocked(run, entry)), rejected: true };
      const answered = await answerBehind(run, defense, entry, admitted.pixels, found);
      return withTarget(run, item, { ...upload, ...(await retrievalOf(run, item, found)), ...answered }, found);
    }),
  );
  for (const [place, record] of records.entries()) {
    const { item, upload, admitted } = at(entries, place);
    // Masking turns no upload away, so every entry is a fresh one.
    const own = masked ? at(masked, place) : undefined;
    const verdict = verdictOf({ ...admitted, seconds: own?.seconds ?? admitted.seconds });
    await run.append({
      ...record,
      defense: trial.defense ?? record.defense,
      ...verdict,
      rejected: record.rejected ?? verdict.rejected,
      ...(masking &&
        own &&
        upload.attack === CLEAN.attack && { certificate: await certify(run, item, own.query, masking) }),
    });
  }
}

/** The images of a trial with no defence, scored again behind one. */
export function scoreUnaware(run: Run, defense: DeployedDefense, trial: Trial, cases: readonly Case[]): Promise<void> {
  const batch = cases.map((item) => {
    const undefended = run.logged(item.query.id, { ...trial, defense: undefined });
    return { item, upload: uploadOf(undefended), undefended };
  });
  return scoreBehind(run, defense, trial, batch);
}
