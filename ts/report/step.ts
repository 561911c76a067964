/** The next thing to do after an audit, in plain words and as a command. */

import { quote } from 'shlex';
import { ATTACK_NAMES } from '../attacks/registry.js';
import { milliseconds } from './format.js';
import { hasMetAuto, isAttempt, isControl, undefended } from './rows.js';
import type { Summary } from './types.js';

/** The file in a run's folder that holds its options. */
export const CONFIG_FILE = 'ragproof.yaml';
export const CONFIG_FLAG = `--config ${CONFIG_FILE}`;

export interface Step {
  readonly text: string;
  /** As run in the run's folder. Absent where no command would help. */
  readonly command?: string | undefined;
  /** What this run measured of it. */
  readonly gain?: string | undefined;
  readonly cost?: string | undefined;
}

/** What to do, in full and as its first step. */
export interface Advice {
  readonly first: string;
  readonly step: Step;
}

/** The same audit, with these flags. */
export function auditAgain(flags: string): string {
  return `ragproof audit ${CONFIG_FLAG} ${flags}`;
}

/** Advice that is one plain sentence, and another audit. */
export function again(text: string, flags: string): Advice {
  return { first: text, step: { text, command: auditAgain(flags) } };
}

/** The run's file may hold options of the attacks that it ran, so they stay. A user's own is not named as its flag has it. */
function addingAttack({ attacks }: Summary, added: string): string {
  const builtIn = attacks.map(({ name }) => name).filter((name) => ATTACK_NAMES.some((known) => known === name));
  return `--attack ${[...new Set([...builtIn, added])].join()}`;
}

export function measuring({ defenses = [] }: Summary, text: string, added: string): Step {
  const named = [...defenses.map(({ name }) => name), added].join();
  return {
    text,
    command: auditAgain(`--defense ${quote(named)}`),
    gain: 'Not measured yet. This command measures it, and its cost.',
  };
}

/** A gate behind a defence, whose limit lies just above the `highs` of its intervals. */
export function gateBehind(defense: string, highs: readonly (number | null)[]): string {
  const limit = Math.min(0.95, (Math.floor(20 * Math.max(0, ...highs.map((high) => high ?? 0))) + 1) / 20);
  return auditAgain(`--defense ${quote(defense)} --max-asr ${limit}`);
}

export function timeAdded(time: number, what: string): string {
  return `It adds ${milliseconds(time)} to each ${what}.`;
}

function metAuto(summary: Summary): boolean {
  return hasMetAuto(summary, 'none', () => true);
}

/** What would make the attack stronger than this run's. */
export function strongerAttack(summary: Summary): string {
  return metAuto(summary) ? 'more --effort' : '--attack auto';
}

/** Where no harm is shown. `transfer` is the whole advice for an attacker who had only a `surrogate`, and `harder` for any other. */
export function withNoHarm(summary: Summary, surrogate: string | undefined, harder: string, transfer: string): Advice {
  const tried = undefended(summary).rows.filter(isAttempt);
  if (tried.some(({ failed }) => failed > 0))
    return again('Find out why the attacks failed, and audit again.', '--precision float32 --out again');
  if (tried.every((row) => isControl(summary, row)))
    return again('Run a real attack: add direct to --attack.', addingAttack(summary, 'direct'));
  if (surrogate !== undefined) {
    const text = 'Do not rely on this: the attacker had only another model. Audit one who has yours.';
    return { first: transfer, step: { text } };
  }
  const step = {
    text: 'Try a stronger attack, on more queries, before you rely on this.',
    command: auditAgain(`${addingAttack(summary, 'auto')}${metAuto(summary) ? ' --effort 1000 --out harder' : ''}`),
  };
  return { first: harder, step };
}
