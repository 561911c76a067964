/** Reads and checks an audit's inputs, before any slow work. */
import type { ChosenAttack } from '../attacks/catalogue.js';
import { type Materials, readMaterials, universalOr } from '../attacks/materials.js';
import type { Perturbation } from '../attacks/perturbation.js';
import { InputError } from '../base/errors.js';
import type { Entry } from '../data/corpus.js';
import { readQueries } from '../data/queries.js';
import { checkImage } from '../image/decode.js';
import { readCheckedCorpus } from '../rag/build-index.js';
import { readIndexManifest } from '../rag/index-format.js';
import { readEntries } from '../rag/knowledge-base.js';
import { type Grouping, groupingOf } from './groups.js';
import { type AuditQuery, checkIds, keepLabels, type NamedIds } from './labels.js';
import type { AuditOptions, Choices } from './options.js';
import { content, type Pinned, pinInputs } from './pins.js';
import type { Catalogue } from './plan.js';

export interface Inputs {
  /** Those within the limit. */
  readonly queries: readonly AuditQuery[];
  /** Of all the queries, so that a limit changes no result. */
  readonly queryImages: readonly string[];
  readonly named: readonly NamedIds[];
  readonly corpus: readonly Entry[] | undefined;
  readonly grouping: Grouping | undefined;
  /** Each has been checked against the queries. */
  readonly attacks: Catalogue;
  readonly materials: Materials;
  readonly generatorPerturbation: Perturbation | undefined;
  readonly pinned: Pinned;
}

async function storedEntries({ index = '' }: AuditOptions): Promise<Entry[]> {
  return readEntries(index, await readIndexManifest(index));
}

export async function readInputs(options: AuditOptions, choices: Choices): Promise<Inputs> {
  const { settings } = choices;
  const { groupBy } = settings;
  const read = await readQueries(options.queries, options);
  const corpus = options.corpus === undefined ? undefined : await readCheckedCorpus(options.corpus, options);
  const grouping = groupBy === undefined ? undefined : groupingOf(groupBy, corpus ?? (await storedEntries(options)));
  const all = keepLabels(grouping?.label(read) ?? read, settings.relevance);
  const queries = all.slice(0, settings.limit);
  for (const { image, place } of queries) {
    await checkImage(image).catch((error: unknown) => {
      throw error instanceof InputError ? new InputError(`${place}: ${error.message}`) : error;
    });
  }
  const named = [...queries, { place: '--target-passage', gold: [], target: settings.targetPassage }];
  if (corpus) {
    const ids = new Set(corpus.map(({ id }) => id));
    await checkIds(named, (id) => ids.has(id));
  }
  const attacks = new Map<string, ChosenAttack>();
  for (const [name, attack] of choices.attacks) {
    attacks.set(name, (await attack.inspect?.(queries, all, settings.epsilons, options)) ?? attack);
  }
  const queryImages = all.map(({ image }) => image);
  const materials = await readMaterials(settings, queryImages, settings.attacks);
  const generatorPerturbation =
    settings.threat === 'two-image' ? await universalOr(settings.generatorPerturbation) : undefined;
  const pinned = {
    ...(await pinInputs(settings, all, materials)),
    '--group-by': grouping ? content(grouping.digest) : 'none',
  };
  return { queries, queryImages, named, corpus, grouping, attacks, materials, generatorPerturbation, pinned };
}
