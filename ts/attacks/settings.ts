/** The options that all attacks share. Each attack's own are in its file. */
import { badArgument, InputError } from '../base/errors.js';
import { wholeNumber } from '../base/options.js';
import { contentPin, type Kind, kind, option, type Parsed } from '../base/schema.js';
import { DEVICES, type Device } from '../graph/gpu/device.js';
import { PRECISIONS } from '../models/tower.js';
import { sha256 } from '../store/checksum.js';

/** In 8-bit levels, as a number or a string such as `8/255`. */
export type Epsilon = number | string;

export const DEFAULT_EPSILON = 8;
/** The ε that allows any change. */
export const UNBOUNDED = 255;
export const DEFAULT_STEPS = 50;
/** With less, `auto` has too few steps for its survivors to mean much. */
export const LEAST_EFFORT = 100;
/** And the same for an attack on the generator. */
export const LEAST_GENERATOR_STEPS = 10;
/** In levels. Papers seldom use a larger ε, so a larger fraction was meant as part of a level. */
const MOST_SUGGESTED = 32;

/** `8` and `8/255` are the same. A fraction of 1, as other tools take, is refused rather than guessed at. */
export function parseEpsilon(given: Epsilon, name = 'epsilon'): number {
  const text = String(given)
    .replace(/\s*\/\s*255\s*$/, '')
    .trim();
  const value = text === '' ? Number.NaN : Number(text);
  if (value > 0 && value < 1 && !String(given).includes('/')) {
    const levels = Math.max(1, Math.round(value * 255));
    const remedy =
      levels <= MOST_SUGGESTED
        ? `Did you mean ${levels}, or ${levels}/255?`
        : 'A saved image cannot change by less, so give at least 1.';
    throw new InputError(`${name} is in 8-bit levels from 0 to 255, so ${given} is less than one level. ${remedy}`);
  }
  if (!Number.isInteger(value) || value < 0 || value > 255) {
    throw badArgument(name, 'a whole number of 8-bit levels from 0 to 255, such as 8 or 8/255', given);
  }
  return value;
}

/** A value of ε for the option `name`. */
export function levels(name: string): Kind<Epsilon, number> {
  return kind.checked((given: Epsilon) => parseEpsilon(given, name));
}

export const ATTACKER_OPTIONS = {
  device: option(kind.oneOf(['auto', ...DEVICES]), {
    argument: '<kind>',
    help: 'where gradients are taken: cpu, cuda, or auto for a GPU if one works',
    default: 'auto',
  }),
  precision: option(kind.oneOf(PRECISIONS), {
    argument: '<kind>',
    help: 'of gradients: int8 (float16 on a GPU), int16 or float32; scoring is float32',
    default: 'int8',
  }),
  seed: option(kind.whole(0), { argument: '<n>', help: 'for noise and intervals', default: 0 }),
  stepSize: option(
    kind.checked((given: number) => wholeNumber('stepSize', parseEpsilon(given, 'stepSize'), 1)),
    { argument: '<levels>', help: 'α, for the attacks that take steps of one size', default: 1 },
  ),
  effort: option(kind.whole(1), {
    argument: '<steps>',
    help: `the most steps that auto takes on an image; a pass needs ${LEAST_EFFORT}`,
    default: 300,
    pin: 'rows',
  }),
  earlyStop: option(kind.boolean(), { help: 'spend every step, even once the attack has worked', default: true }),
  captions: option(kind.path(), {
    argument: '<file>',
    help: "the captioner's bank (default: the knowledge base's texts)",
    pin: 'content',
  }),
  references: option(kind.path(), {
    argument: '<dir>',
    help: 'reference images, for the attacks that pull toward one',
    pin: 'content',
  }),
  poolSize: option(kind.whole(1), { argument: '<n>', help: 'most reference files to embed', default: 256 }),
};

/** They count only where a model writes the captions. */
export const CAPTION_OPTIONS = {
  captionEvery: option(kind.whole(1), {
    argument: '<steps>',
    help: 'steps between two captions by that model',
    default: 10,
  }),
  captionPrompt: option(kind.text(), {
    argument: '<text>',
    help: 'what that model is asked',
    default: 'Describe this image in one short sentence.',
    pin: (text) => contentPin(sha256(text)),
  }),
  captionTokens: option(kind.whole(1), { argument: '<n>', help: "that model's longest caption", default: 32 }),
};

export interface AttackSettings extends Omit<Parsed<typeof ATTACKER_OPTIONS & typeof CAPTION_OPTIONS>, 'device'> {
  readonly device: Device;
}
