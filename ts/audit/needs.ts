import { InputError } from '../base/errors.js';
import type { AuditOptions, Choices } from './options.js';

/** An option that would have no effect is refused, since the run would not be the one that was meant. */
export function checkNeeds(options: AuditOptions, { settings, speakers }: Choices): void {
  const answers = speakers.generator !== undefined;
  const remote = options.target !== undefined;
  const needs: [unmet: boolean, problem: string][] = [
    [
      remote && settings.threat === 'two-image',
      'A service takes one image. Leave out --threat two-image, or --target.',
    ],
    [
      remote && settings.threat === 'catalogue',
      'Nothing is written to a store, so a service cannot be sent an altered entry. Leave out --target, and name its model with --retriever.',
    ],
    [
      remote && options.retriever !== undefined && options.surrogate !== undefined,
      'With --target, the service is the retriever. Name every model to craft on with --surrogate.',
    ],
    [options.rate !== undefined && !remote, '--rate limits the calls to a service. Name one with --target.'],
    [
      options.plainTransfer === true && !remote && options.surrogate === undefined,
      '--plain-transfer is for attacks crafted on another model. Name one with --surrogate.',
    ],
    [
      options.entry !== undefined && settings.threat !== 'catalogue',
      '--entry names the entry to alter. Add --threat catalogue.',
    ],
    [
      options.craftOn !== undefined && settings.threat !== 'catalogue',
      '--craft-on splits the queries for an attack on an entry. Add --threat catalogue.',
    ],
    [
      options.metric !== undefined && options.maxAsr === undefined && options.baseline === undefined,
      '--metric is what a gate judges. Add --max-asr or --baseline.',
    ],
    [settings.threat === 'two-image' && !answers, '--threat two-image needs a generator. Leave out --generator none.'],
    [options.prompt !== undefined && !answers, '--prompt is for a generator. Name one with --generator.'],
    [
      options.generatorPerturbation !== undefined && settings.threat !== 'two-image',
      '--generator-perturbation is for a second image. Add --threat two-image.',
    ],
    [
      options.randomEpsilon !== undefined && !settings.attacks.includes('random'),
      '--random-epsilon is for the attack random. Add that to --attack.',
    ],
    [
      options.patchSize !== undefined && !settings.attacks.includes('patch'),
      '--patch-size is for the attack patch. Add that to --attack.',
    ],
    [
      options.epsilon !== undefined && settings.attacks.every((attack) => attack === 'patch'),
      'The attack patch has no ε. Leave out --epsilon, and set its size with --patch-size.',
    ],
    [
      options.targetPassage !== undefined && !settings.attacks.includes('direct-targeted'),
      '--target-passage is for the attack direct-targeted. Add that to --attack.',
    ],
  ];
  const [, problem] = needs.find(([unmet]) => unmet) ?? [];
  if (problem) throw new InputError(problem);
}
