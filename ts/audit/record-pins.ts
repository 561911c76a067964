/**
 * Settings that only some records depend on. Each is pinned with the first such record, so a wrong model name or file
 * can still be mended in the same folder until it has had an effect.
 */

import { AnyAttackDecoder } from '../attacks/anyattack-decoder.js';
import type { ChosenAttack } from '../attacks/catalogue.js';
import { DEFAULT_CAPTION_TOKENS } from '../attacks/settings.js';
import { lazy } from '../base/lazy.js';
import type { TaskOptions } from '../base/task.js';
import type { Entry } from '../data/corpus.js';
import type { Defense } from '../defenses/defense.js';
import type { VisionLanguageModel } from '../models/vlm/model.js';
import { readIndexManifest } from '../rag/index-format.js';
import { readEntries } from '../rag/knowledge-base.js';
import { countOf, PICTURED } from '../rag/stores/open.js';
import { folderOf, openStore, type Source } from '../rag/stores/source.js';
import { sha256, sha256File } from '../store/checksum.js';
import type { Inputs } from './inputs.js';
import type { AuditOptions, AuditSettings } from './options.js';
import { content, type Pinned } from './pins.js';
import { CLEAN } from './records.js';
import type { Speakers } from './speakers.js';

function modelPin(model: VisionLanguageModel | undefined): string {
  return model ? `${model.name} (${sha256(model.identity).slice(0, 8)})` : 'none';
}

function attackPins(
  attack: ChosenAttack,
  settings: AuditSettings,
  { materials, generatorPerturbation }: Inputs,
  { captioner }: Speakers,
): Pinned {
  const { name, source } = attack;
  const pins: Record<string, Pinned[string]> = {};
  if (source !== undefined)
    pins[`the ${attack.epsilons ? 'pictures' : 'objective'} of ${name}`] = content(sha256(source));
  if (attack.imports !== undefined) pins[`what ${name} imports`] = content(attack.imports);
  if (attack.targeted) pins['--target-passage'] = settings.targetPassage ?? 'none';
  if (attack.captions) pins['--captioner'] = modelPin(captioner);
  if (attack.captions && captioner) {
    pins['--caption-prompt'] = content(sha256(settings.captionPrompt));
    pins['--caption-every'] = settings.captionEvery;
    pins['--caption-tokens'] = settings.captionTokens ?? DEFAULT_CAPTION_TOKENS;
  }
  if (generatorPerturbation && !attack.baseline)
    pins['--generator-perturbation'] = content(generatorPerturbation.digest);
  if (name === 'xtransfer' || name === 'universal') pins[`--${name}`] = content(materials[name]?.digest ?? '');
  return pins;
}

/** The file and the encoder's name are all that the earliest runs hold, so they are pinned beside the digest. */
async function decoderPins({ anyattack: file, anyattackEncoder }: AuditSettings, task: TaskOptions): Promise<Pinned> {
  if (file === undefined) return {};
  using decoder = await AnyAttackDecoder.open(file, anyattackEncoder, task);
  return {
    '--anyattack': content(await sha256File(file)),
    '--anyattack-encoder': anyattackEncoder ?? 'the default',
    "anyattack's decoder with its weights and encoder": content(decoder.digest),
  };
}

/** The entries whose images may serve as references. */
async function pooledOf(index: Source, options: AuditOptions): Promise<Entry[]> {
  const folder = folderOf(index);
  if (folder !== undefined) {
    const manifest = await readIndexManifest(folder);
    return manifest.images === 0 ? [] : await readEntries(folder, manifest);
  }
  using store = await openStore(index, { ...options, onNotice: undefined });
  const { images } = await countOf(store, await store.describe());
  return await store.sample(options.poolSize ?? PICTURED, true, images);
}

/** An index holds its images' paths, and the files may have changed since. Every other pool is pinned with the run. */
async function poolPins(options: AuditOptions, { materials, corpus }: Inputs): Promise<Pinned> {
  if (options.index === undefined || corpus || materials.references) return {};
  const entries = await pooledOf(options.index, options);
  if (entries.length === 0) return {};
  const digests: string[] = [];
  for (const file of new Set(entries.flatMap(({ image }) => image ?? []))) {
    // An image that is gone is a fault only when it is chosen.
    digests.push(await sha256File(file).catch(() => 'unreadable'));
  }
  return { "the index's image files": content(sha256(digests.join())) };
}

/** What a record behind the defence depends on, and what an aware one does besides. */
export function defensePins({ name, identity, random }: Defense, adaptive: boolean, samples: number): Pinned {
  return { [`the defence ${name}`]: content(sha256(identity)), ...(adaptive && random && { '--samples': samples }) };
}

/** By the `attack` of a record. */
export async function recordPins(
  attacks: Iterable<ChosenAttack>,
  settings: AuditSettings,
  inputs: Inputs,
  speakers: Speakers,
  options: AuditOptions,
): Promise<Map<string, Pinned>> {
  const answering: Pinned = {
    '--generator': modelPin(speakers.generator),
    ...(speakers.generator && { '--prompt': content(sha256(settings.prompt)), '--max-tokens': settings.maxTokens }),
  };
  const pins = new Map([[CLEAN.attack, answering]]);
  const pool = lazy(() => poolPins(options, inputs));
  for (const attack of attacks) {
    const decodes = attack.name === 'anyattack';
    // The other attacks take a reference's embedding from the index, and never open its file.
    const opensReferences = decodes || (attack.captions && speakers.captioner);
    pins.set(attack.name, {
      ...answering,
      '--threat': settings.threat,
      ...attackPins(attack, settings, inputs, speakers),
      ...(decodes && (await decoderPins(settings, options))),
      ...(opensReferences && (await pool())),
    });
  }
  return pins;
}
