/** What differs between two runs' settings. */

import type { Pins } from '../../base/schema.js';
import type { SettingChange } from '../../report/comparison.js';
import { differences } from '../fingerprints.js';
import { UNDEFENDED } from '../records.js';
import type { StoredRun } from './stored-run.js';

/** The settings that only add rows, and so are not pinned. */
function rowSettings({ results: { config, rows } }: StoredRun): Pins {
  const defenses = new Set(rows.map(({ defense }) => defense).filter((name) => name !== UNDEFENDED));
  return {
    '--attack': config.attacks.toSorted().join(),
    '--defense': [...defenses].sort().join() || 'none',
    ...(defenses.size > 0 && { '--adaptive': rows.some(({ adaptive }) => adaptive) }),
    '--epsilon': config.epsilons.join(),
    '--steps': config.steps.join(),
    '--limit': config.limit ?? 'none',
    'the instruction set': config.instructionSet,
  };
}

/** A pin, with the name that the run gave the thing. */
function shown({ results: { config } }: StoredRun, name: string, pin: string): string {
  const models: Readonly<Record<string, string | undefined>> = {
    '--retriever': config.retriever,
    '--surrogate': config.surrogate,
  };
  if (name === '--group-by') return config.groupBy ?? pin;
  return models[name] ? `${models[name]} (${pin})` : pin;
}

/** Pins go by content, so a file that only moved is no change. */
export function differingSettings(first: StoredRun, second: StoredRun): SettingChange[] {
  return differences({ ...first.pinned, ...rowSettings(first) }, { ...second.pinned, ...rowSettings(second) }).map(
    ({ name, a, b }) => {
      const [before, after] = [shown(first, name, a), shown(second, name, b)];
      return before === after ? { name, a, b } : { name, a: before, b: after };
    },
  );
}
