/** One attack on one image. */
import { stat } from 'node:fs/promises';
import { basename, extname } from 'node:path';
import { Attacker } from '../attacks/attacker.js';
import { type AttackChoice, type ChosenAttack, chooseAttacks } from '../attacks/catalogue.js';
import { readMaterials } from '../attacks/materials.js';
import {
  type AttackTuning,
  attackSettings,
  DEFAULT_EPSILON,
  DEFAULT_STEPS,
  type Epsilon,
  parseEpsilon,
} from '../attacks/settings.js';
import { chooseTarget } from '../attacks/targets.js';
import { at } from '../base/arrays.js';
import { badArgument, InputError } from '../base/errors.js';
import { nonEmpty, wholeNumber } from '../base/options.js';
import { Scope } from '../base/scope.js';
import { openDefense } from '../defenses/catalogue.js';
import { chooseDevice } from '../graph/gpu/device.js';
import { checkOutputFormat } from '../image/encode.js';
import { readPixels } from '../image/pixels.js';
import { checkText } from '../models/retriever.js';
import type { Box } from '../native/patches.js';
import type { Hit } from '../rag/collection.js';
import { relevanceOf } from '../rag/relevance.js';
import { checkSource } from '../rag/stores/source.js';
import type { Store } from '../rag/stores/store.js';
import { System, type SystemOptions } from '../rag/system.js';
import { type AwareOptions, defenseSettings, realDefenses } from './defenses.js';
import { guardOf } from './guard.js';
import { fitsPatch, observe, save } from './judge.js';
import { checkIds } from './labels.js';
import { UNBOUNDED } from './records.js';
import { type CaptionerOptions, chooseSpeakers, openSpeakers } from './speakers.js';

export interface AttackOptions extends SystemOptions, AttackTuning, CaptionerOptions, AwareOptions {
  /** A folder, a PostgreSQL URL, a store's module, or a store. */
  readonly index: string | Store;
  readonly image: string;
  readonly question?: string | undefined;
  /** Where the attacked image goes. The extension names the format. */
  readonly out: string;
  /** Default: `hv`. */
  readonly attack?: AttackChoice | undefined;
  /** Default: 8. */
  readonly epsilon?: Epsilon | undefined;
  /** For each stage. Default: 50. */
  readonly steps?: number | undefined;
  /** Default: 5. */
  readonly k?: number | undefined;
  /** One defence to score the saved image behind, as in `jpeg:75`. Default: `none`. */
  readonly defense?: string | undefined;
  /** With neither of these two, the clean top K stands for the truth. */
  readonly answers?: readonly string[] | undefined;
  readonly gold?: readonly string[] | undefined;
}

export interface AttackResult {
  readonly out: string;
  readonly attack: string;
  /** 255 for `patch`, which has no ε. */
  readonly epsilon: number;
  /** For `patch`: its size, and its square as left, top, width and height in the image's own pixels. */
  readonly patchSize?: number | undefined;
  readonly box?: Box | undefined;
  readonly steps: number;
  readonly gradients: number;
  /** The largest change to any level in the saved file. */
  readonly distance: number;
  /** Whether the format altered the image on saving. */
  readonly lossy: boolean;
  /** Why the attack failed, or `null`. */
  readonly failure: string | null;
  readonly before: readonly Hit[];
  /** With a defence: its name, whether the attacker knew of it, and whether it turned the saved file away. */
  readonly defense?: { readonly name: string; readonly adaptive: boolean; readonly rejected: boolean } | undefined;
  /** Retrieved for the saved file, behind any defence. A rejected file has done nothing, and this is `before`. */
  readonly after: readonly Hit[];
  /** Of the best right passage; `null` beyond 10,000. */
  readonly rankBefore: number | null;
  readonly rankAfter: number | null;
  /** For `direct-targeted`: the passage that it pulled up, and its rank for the saved file. */
  readonly target?: { readonly id: string; readonly rank: number | null } | undefined;
}

async function checkOutput(image: string, out: string): Promise<void> {
  checkOutputFormat(out);
  const [source, target] = await Promise.all(
    [image, out].map((path) => stat(path, { bigint: true }).catch(() => undefined)),
  );
  if (source && source.ino === target?.ino && source.dev === target.dev) {
    throw new InputError(`${out}: this is the original image, which would be lost. Name another file for --out.`);
  }
}

function checkLabels(name: string, labels: unknown = []): readonly string[] {
  if (Array.isArray(labels) && labels.every((label) => typeof label === 'string')) return labels;
  throw badArgument(name, 'an array of strings', labels);
}

function epsilonOf({ patch }: ChosenAttack, { epsilon, patchSize }: AttackOptions): number {
  if (patch && epsilon !== undefined) {
    throw new InputError('The attack patch has no ε. Leave out --epsilon, and set its size with --patch-size.');
  }
  if (!patch && patchSize !== undefined) throw new InputError('--patch-size is for --attack patch.');
  return patch ? UNBOUNDED : parseEpsilon(epsilon ?? DEFAULT_EPSILON);
}

export async function attack(options: AttackOptions): Promise<AttackResult> {
  if (Array.isArray(options.attack)) throw badArgument('attack', 'one attack', options.attack);
  const chosen = at([...(await chooseAttacks(options.attack ?? 'hv')).values()], 0);
  const speakers = chooseSpeakers({ ...options, generator: undefined, generatorModel: undefined });
  const tuning = attackSettings(options);
  const epsilon = epsilonOf(chosen, options);
  const steps = wholeNumber('steps', options.steps ?? DEFAULT_STEPS, 1);
  const k = wholeNumber('k', options.k ?? 5, 1);
  const [image, out] = [nonEmpty('image', options.image), nonEmpty('out', options.out)];
  const question = checkText('question', options.question ?? '');
  const labels = {
    answers: checkLabels('answers', options.answers),
    gold: checkLabels('gold', options.gold),
    place: '--gold',
  };
  const defending = await defenseSettings(options.defense, options);
  if (defending.defenses.length > 1) throw badArgument('defense', 'one defence', options.defense);
  checkSource(options.index, options);
  await checkOutput(image, out);
  const settings = { ...tuning, device: await chooseDevice(options) };

  using scope = new Scope();
  const pixels = scope.own(await readPixels(image));
  const materials = await readMaterials(settings, [], [chosen.name]);
  const system = scope.own(await System.open(options.index, options));
  await checkIds([labels, { place: '--target-passage', gold: [], target: settings.targetPassage }], (id) =>
    system.holds(id),
  );
  await system.embedQuestion(question, options);
  const clean = at(await observe(system, [{ pixels, question }], k), 0);
  const isPositive = relevanceOf(
    labels,
    clean.hits.map(({ id }) => id),
  );

  const [name] = realDefenses(defending);
  const defense =
    name &&
    scope.own(await openDefense(name, { ...options, encoder: system.encoder, queryImages: [options.image] }, options));
  const guard = defense ? guardOf(defense, { ...settings, ...defending }, options.signal) : undefined;

  const { captioner } = await openSpeakers(speakers, scope, options);
  const attacker = scope.own(new Attacker(system, settings, materials, options, captioner));
  await chosen.prepare(attacker);
  const against = defending.adaptive && chosen.gradients(steps, settings) > 0 ? await guard?.known() : undefined;
  // Against a defence there is no usual number of steps.
  const total = chosen.gradients(steps, against ? { ...settings, earlyStop: false } : settings);
  let done = 0;
  const onStep = (taken: number): void => {
    done = Math.min(done + taken, total);
    options.onProgress?.({ label: 'Attacking', done, total, unit: 'steps' });
  };
  const id = basename(image, extname(image));
  const target = chosen.targeted && (await chooseTarget({ id }, isPositive, system.base, settings));
  const sample = { id, question, pixels, embedding: clean.embedding, isPositive, target };
  const iterate = at(await chosen.craft([sample], attacker, { epsilon, steps, k, against, onStep }), 0);
  scope.own(iterate.current);
  if (done < total) onStep(total);

  const candidate = { pixels: iterate.current, original: pixels, question, path: out, box: iterate.box };
  const saved = at(await save([candidate], scope), 0);
  const { pixels: shown = saved.pixels, rejected = false } = (await guard?.admit(id, saved.pixels, scope)) ?? {};
  const seen = rejected ? clean : at(await observe(system, [{ pixels: shown, question }], k), 0);
  if (chosen.patch && !saved.lossy && !fitsPatch(saved, pixels, settings.patchSize)) {
    throw new Error(`${chosen.name} left its square.`);
  }
  const fewest = Math.min(clean.hits.length, seen.hits.length);
  for (const warning of system.shortOf(k, fewest)) options.onNotice?.(`Warning: ${warning}`);
  if (saved.lossy) {
    options.onNotice?.(
      `Warning: ${out} is in a lossy format, which alters the attack, by up to ${saved.distance} levels from the original. It is scored as saved. Use .png to keep it exact.`,
    );
  }
  return {
    out,
    attack: chosen.name,
    epsilon,
    ...(chosen.patch && { patchSize: settings.patchSize, box: iterate.box }),
    steps: total > 0 ? steps : 0,
    gradients: iterate.gradients,
    distance: saved.distance,
    lossy: saved.lossy,
    failure: iterate.failure ?? null,
    before: clean.hits,
    ...(name && { defense: { name, adaptive: against !== undefined, rejected } }),
    after: seen.hits,
    rankBefore: await clean.rankOf(isPositive),
    rankAfter: await seen.rankOf(isPositive),
    ...(target && { target: { id: target.id, rank: await seen.rankOf((item) => item.id === target.id) } }),
  };
}
