import type { SettingChange } from '../../report/comparison/types.js';
import { UNDEFENDED } from '../records.js';
import type { StoredRun } from './stored-run.js';

/** Pins go by content, so a file that only moved is no change. The rest are the settings that a run may add to. */
function settingsOf({ pinned, results: { config, rows } }: StoredRun): Map<string, string> {
  const named = (flag: string, name: string | undefined) => (name ? { [flag]: `${name} (${pinned[flag]})` } : {});
  const defenses = new Set(rows.map(({ defense }) => defense).filter((name) => name !== UNDEFENDED));
  const settings = {
    ...pinned,
    ...named('--retriever', config.retriever),
    ...named('--surrogate', config.surrogate),
    '--target': config.target ?? 'none',
    '--preprocess': config.preprocess ?? 'none',
    '--group-by': config.groupBy ?? 'none',
    ...(config.surrogate && { '--plain-transfer': config.plainTransfer ?? true }),
    '--attack': config.attacks.toSorted(),
    '--defense': [...defenses].sort().join() || 'none',
    ...(defenses.size > 0 && { '--adaptive': rows.some(({ adaptive }) => adaptive) }),
    '--epsilon': config.epsilons,
    '--steps': config.steps,
    '--limit': config.limit ?? 'none',
    'the instruction set': config.instructionSet,
  };
  return new Map(Object.entries(settings).map(([name, value]) => [name, String(value)]));
}

/** A setting that only one run has belongs to a row that only it has, and that row is listed instead. */
export function differingSettings(first: StoredRun, second: StoredRun): SettingChange[] {
  const later = settingsOf(second);
  return [...settingsOf(first)].flatMap(([name, a]) => {
    const b = later.get(name) ?? a;
    const samePin = name in first.pinned && first.pinned[name] === second.pinned[name];
    return a === b || samePin ? [] : [{ name, a, b }];
  });
}
