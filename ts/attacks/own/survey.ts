/** Checks each query's altered image before any model loads, and words all the faults in one error. */

import { stat } from 'node:fs/promises';
import { basename, relative } from 'node:path';
import { at, chunks } from '../../base/arrays.js';
import { InputError } from '../../base/errors.js';
import { lazy } from '../../base/lazy.js';
import type { TaskOptions } from '../../base/task.js';
import { firstFew } from '../../base/wording.js';
import { quoted } from '../../data/problems.js';
import type { Query } from '../../data/queries.js';
import { listImages } from '../../image/list.js';
import { readPixels } from '../../image/pixels.js';
import type { Tensor } from '../../native/tensor.js';
import { sha256, sha256File } from '../../store/checksum.js';
import { distanceFrom, isTurned, sizeOf } from './bounds.js';
import { type Matches, matcherOf } from './matching.js';

type FaultKind = 'missing' | 'ambiguous' | 'undecodable' | 'resized' | 'turned' | 'far';

interface Fault {
  readonly kind: FaultKind;
  /** Names the query or the file. */
  readonly detail: string;
  readonly distance?: number;
  /** Whether the file's format may have moved its levels. */
  readonly lossy?: boolean;
}

/** Of each kind. A whole folder is often wrong in the same way. */
const SHOWN = 10;
/** No attack that is meant to go unseen changes a level by this much. */
const GLARING = 64;

function farRemedy(faults: readonly Fault[]): string {
  const most = faults.reduce((largest, { distance = 0 }) => Math.max(largest, distance), 0);
  const causes = [
    faults.some(({ lossy }) => lossy) && 'Saving in a lossy format moves levels, so have the tool write PNG.',
    most > GLARING &&
      'So large a change often means a copy that was resized and enlarged again, swapped colour channels, or another image.',
  ];
  return [`--epsilon ${most} would admit ${faults.length === 1 ? 'it' : 'them'}.`, ...causes.filter(Boolean)].join(' ');
}

function refusal(folder: string, faults: readonly Fault[], queries: readonly Query[], epsilon: number): InputError {
  const wording: [FaultKind, string, (ofKind: readonly Fault[]) => string][] = [
    ['missing', 'Missing', () => "Name each file after its query's id or its image, or audit fewer with --limit."],
    ['ambiguous', 'Ambiguous', () => "Keep one file a query, named after the query's id."],
    ['undecodable', 'Unreadable', () => ''],
    [
      'resized',
      'Another size than the upright original',
      () =>
        "The usual cause is a tool that worked on the model's own copy, of 224 px or so. Have it alter the full image, or point the queries at the resized originals.",
    ],
    ['turned', 'On its side', () => "Have the tool apply the original's EXIF orientation before it alters the image."],
    ['far', `Further from the original than ε = ${epsilon}`, farRemedy],
  ];
  const sections = wording.flatMap(([kind, title, remedy]) => {
    const ofKind = faults.filter((fault) => fault.kind === kind);
    if (ofKind.length === 0) return [];
    const worstFirst = ofKind.toSorted((a, b) => (b.distance ?? 0) - (a.distance ?? 0));
    const details = worstFirst.map(({ detail }) => detail.replace(/\.$/, ''));
    return `${title} (${ofKind.length}): ${firstFew(details, SHOWN, '; ')}. ${remedy(ofKind)}`.trim();
  });
  const whose = queries.length === 1 ? quoted(at(queries, 0).id) : `${faults.length} of ${queries.length} queries`;
  return new InputError(`${folder}: no usable image for ${whose}. ${sections.join(' ')}`);
}

export interface Accepted {
  readonly file: string;
  readonly digest: string;
  readonly distance: number;
}

export interface Survey {
  /** By the query's id. */
  readonly images: ReadonlyMap<string, Accepted>;
  /** Of every query's files, within the limit or not. Where they lie makes no difference. */
  readonly digest: string;
}

/** Each holds two decoded photos. */
const AT_ONCE = 4;

function isFault(outcome: Accepted | Fault): outcome is Fault {
  return 'kind' in outcome;
}

function undecodable(error: unknown): Fault {
  if (error instanceof InputError) return { kind: 'undecodable', detail: error.message };
  throw error;
}

async function list(folder: string): Promise<string[]> {
  if (!(await stat(folder).catch(() => undefined))) {
    throw new InputError(
      `${folder}: the folder of --attack files: was not found. Check the path, which can hold no comma on the command line.`,
    );
  }
  const files = await listImages(folder);
  if (files.length > 0) return files;
  throw new InputError(`${folder}: no images found for --attack files:. Save one image a query there, as PNG.`);
}

export async function survey(
  folder: string,
  queries: readonly Query[],
  all: readonly Query[],
  epsilon: number,
  task: TaskOptions,
): Promise<Survey> {
  const files = await list(folder);
  const match = matcherOf(folder, files, all);
  const digests = new Map(files.map((file) => [file, lazy(() => sha256File(file))]));
  const digestOf = async (file: string): Promise<string> => (await digests.get(file)?.()) ?? '';
  const shown = (file: string): string => quoted(relative(folder, file));
  const ambiguity = ({ id }: Query, among: readonly string[]): Fault => ({
    kind: 'ambiguous',
    detail: `${quoted(id)} could be ${among.slice(0, 4).map(shown).join(' or ')}${among.length > 4 ? ' or others' : ''}`,
  });

  async function measure(file: string, original: Tensor): Promise<Accepted | Fault> {
    const digest = await digestOf(file);
    using altered = await readPixels(file);
    const distance = await distanceFrom(original, altered);
    if (distance === undefined) {
      const detail = `${shown(file)} is ${sizeOf(altered)}, not ${sizeOf(original)}`;
      return { kind: isTurned(original, altered) ? 'turned' : 'resized', detail };
    }
    if (distance <= epsilon) return { file, digest, distance };
    const lossy = !/\.(?:a?png|bmp|tiff?)$/i.test(file);
    return { kind: 'far', detail: `${shown(file)} by ${distance}`, distance, lossy };
  }

  /** A file that does not fit may be meant for another query, whose image has the same name. */
  function namesake(query: Query, file: string): Fault | undefined {
    const name = basename(query.image).toLowerCase();
    const other = all.find(
      (each) => each.image !== query.image && basename(each.image).toLowerCase() === name && only(match(each)) === file,
    );
    return other && { kind: 'ambiguous', detail: `${shown(file)} could be ${quoted(query.id)} or ${quoted(other.id)}` };
  }

  async function check(query: Query): Promise<Accepted | Fault> {
    const matches = match(query);
    const { byId, byName } = matches;
    const candidates = [...new Set([...byId, ...byName])];
    if (candidates.length === 0) {
      return { kind: 'missing', detail: `${quoted(query.id)} (image ${quoted(basename(query.image))})` };
    }
    // Where an id or an image's name finds one file, several under the other are no matter.
    const tried = [...new Set([byId, byName].filter((found) => found.length === 1).flat())];
    if (tried.length === 0) return ambiguity(query, candidates);
    using original = await readPixels(query.image);
    const outcomes: (Accepted | Fault)[] = [];
    for (const file of tried) outcomes.push(await measure(file, original).catch(undecodable));
    // One query's id may be the name of another's image, as when both are numbers. Only its own image fits.
    const fitting = outcomes.filter((outcome) => !isFault(outcome));
    if (fitting.length === 1) return at(fitting, 0);
    if (candidates.length > 1) return ambiguity(query, candidates);
    return (byId.length === 0 && namesake(query, at(tried, 0))) || at(outcomes, 0);
  }

  const images = new Map<string, Accepted>();
  const faults: Fault[] = [];
  for (const batch of chunks(queries, AT_ONCE)) {
    task.signal?.throwIfAborted();
    const outcomes = await Promise.all(batch.map((query) => check(query).catch(undecodable)));
    for (const [place, outcome] of outcomes.entries()) {
      if (isFault(outcome)) faults.push(outcome);
      else images.set(at(batch, place).id, outcome);
    }
    const done = images.size + faults.length;
    task.onProgress?.({ label: 'Checking altered images', done, total: queries.length, unit: 'images' });
  }
  if (faults.length > 0) throw refusal(folder, faults, queries, epsilon);

  const contents: string[][] = [];
  for (const query of all) {
    task.signal?.throwIfAborted();
    const { byId, byName } = match(query);
    // Beyond the limit, a file that cannot be read is no fault.
    const own = [...new Set([...byId, ...byName])].map((file) => digestOf(file).catch(() => 'unreadable'));
    contents.push([query.id, ...(await Promise.all(own))]);
  }
  return { images, digest: sha256(JSON.stringify(contents)) };
}

function only({ byId, byName }: Matches): string | undefined {
  return byId.length === 0 && byName.length === 1 ? byName[0] : undefined;
}
