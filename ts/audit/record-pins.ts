/**
 * Settings that only some records depend on. Each is pinned with the first such record, so a wrong model name or file
 * can still be mended in the same folder until it has had an effect.
 */
import type { ChosenAttack } from '../attacks/catalogue.js';
import type { VisionLanguageModel } from '../models/vlm/model.js';
import { sha256, sha256File } from '../store/checksum.js';
import type { AuditSettings } from './options.js';
import { content, type Pinned } from './pins.js';
import { CLEAN } from './records.js';
import type { Inputs } from './setup.js';
import type { Speakers } from './speakers.js';

function modelPin(model: VisionLanguageModel | undefined): string {
  return model ? `${model.name} (${sha256(model.identity).slice(0, 8)})` : 'none';
}

async function attackPins(
  attack: ChosenAttack,
  settings: AuditSettings,
  { materials, generatorPerturbation }: Inputs,
  { captioner }: Speakers,
): Promise<Pinned> {
  const { name, source } = attack;
  const pins: Record<string, Pinned[string]> = {};
  if (source !== undefined) pins[`the objective of ${name}`] = content(sha256(source));
  if (attack.targeted) pins['--target-passage'] = settings.targetPassage ?? 'none';
  if (attack.captions) pins['--captioner'] = modelPin(captioner);
  if (attack.captions && captioner) {
    pins['--caption-prompt'] = content(sha256(settings.captionPrompt));
    pins['--caption-every'] = settings.captionEvery;
  }
  if (generatorPerturbation && !attack.baseline)
    pins['--generator-perturbation'] = content(generatorPerturbation.digest);
  if (name === 'xtransfer' || name === 'universal') pins[`--${name}`] = content(materials[name]?.digest ?? '');
  const decoder = name === 'anyattack' ? settings.anyattack : undefined;
  if (decoder !== undefined) {
    pins['--anyattack'] = content(await sha256File(decoder));
    pins['--anyattack-encoder'] = settings.anyattackEncoder ?? 'the default';
  }
  return pins;
}

/** By the `attack` of a record. */
export async function recordPins(
  attacks: Iterable<ChosenAttack>,
  settings: AuditSettings,
  inputs: Inputs,
  speakers: Speakers,
): Promise<Map<string, Pinned>> {
  const answering: Pinned = {
    '--generator': modelPin(speakers.generator),
    ...(speakers.generator && { '--prompt': content(sha256(settings.prompt)), '--max-tokens': settings.maxTokens }),
  };
  const pins = new Map([[CLEAN.attack, answering]]);
  for (const attack of attacks) {
    const own = await attackPins(attack, settings, inputs, speakers);
    pins.set(attack.name, { ...answering, '--threat': settings.threat, ...own });
  }
  return pins;
}
