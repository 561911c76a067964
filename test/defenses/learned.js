/** What the tests of SAC and DIFFender share. The references come from scripts/reference/{sac,diffender}.py. */
import { readFileSync } from 'node:fs';
import { InputError } from '../../dist/base/errors.js';
import { checkDefenses } from '../../dist/defenses/registry.js';
import { readSafetensors } from '../../dist/models/safetensors.js';
import { loadWeights } from '../../dist/native/session.js';
import { fixture } from '../helpers/files.js';

export const learned = (name) => fixture('learned', name);
export const json = (name) => JSON.parse(readFileSync(learned(name), 'utf8'));

export async function tensors(name) {
  const stored = [...(await readSafetensors(learned(name)))];
  const loaded = await loadWeights(stored.map(([, { shape, run }]) => ({ shape, runs: [run] })));
  return Object.fromEntries(await Promise.all(stored.map(async ([key], i) => [key, await loaded[i].floats()])));
}

export const farthest = (a, b) =>
  a.length === b.length ? a.reduce((most, value, i) => Math.max(most, Math.abs(value - b[i])), 0) : Number.NaN;

/** The check that comes before slow work refuses the folder in one line. */
export async function refuses(t, name, folder, message) {
  const checking = checkDefenses(name, { [`${name}Weights`]: folder });
  const error = await t.throwsAsync(checking, { instanceOf: InputError, message });
  t.notRegex(error.message, /\n/);
}

/** Whether every pixel that differs lies in a box, and how many differ. */
export function changes(before, after, width, boxes) {
  const places = new Set([...before.keys()].filter((i) => before[i] !== after[i]).map((i) => Math.floor(i / 3)));
  const near = (x, y) => boxes.some(([l, t, w, h]) => x >= l - 2 && x < l + w + 2 && y >= t - 2 && y < t + h + 2);
  return { count: places.size, boxed: [...places].every((i) => near(i % width, Math.floor(i / width))) };
}
