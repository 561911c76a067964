/** The flags of `audit` and `attack` by purpose, for `--help`. A component's own flags follow its registry. */

import { ATTACK_OPTIONS } from '../attacks/registry.js';
import { ATTACKER_OPTIONS, CAPTION_OPTIONS } from '../attacks/settings.js';
import { ADAPTIVE_OPTIONS, ANSWER_OPTIONS, CAPTIONER_OPTIONS, GENERATOR_OPTIONS } from '../audit/spec.js';
import { THREAT_OPTIONS } from '../audit/threats/registry.js';
import { QUERY_READ_OPTIONS, READ_OPTIONS } from '../data/options.js';
import { DEFENSE_OPTIONS } from '../defenses/registry.js';
import { SYSTEM_OPTIONS } from '../rag/options.js';
import { STORE_OPTIONS } from '../rag/stores/registry.js';
import type { Groups } from './flags.js';

const { keys } = Object;

export const AUDIT_GROUPS: Groups = {
  'For a first run': [
    'config',
    'queries',
    'image',
    'question',
    'corpus',
    'index',
    'out',
    'retriever',
    'generator',
    'limit',
  ],
  'Reading your files': [
    'images',
    'annotations',
    ...keys(READ_OPTIONS),
    ...keys(QUERY_READ_OPTIONS),
    'relevance',
    'groupBy',
  ],
  'Your system': [
    'k',
    ...keys(SYSTEM_OPTIONS).filter((name) => !(name in STORE_OPTIONS)),
    ...keys({ ...GENERATOR_OPTIONS, ...ANSWER_OPTIONS }),
    ...['target', 'rate', 'concurrency', 'timeout'],
  ],
  'Your store': keys(STORE_OPTIONS),
  'The attacker': [
    'attack',
    'epsilon',
    'steps',
    'effort',
    'threat',
    ...keys(THREAT_OPTIONS),
    'surrogate',
    'plainTransfer',
    'preset',
  ],
  Defences: ['defense', ...keys({ ...ADAPTIVE_OPTIONS, ...DEFENSE_OPTIONS })],
  'Gates for CI': ['maxAsr', 'baseline', 'metric'],
  'Speed and scale': ['device', 'precision', 'batch', 'smallestEpsilon', 'queue', 'lockTime'],
  'Tuning the attacks': [
    'randomEpsilon',
    ...keys({ ...ATTACKER_OPTIONS, ...CAPTIONER_OPTIONS, ...CAPTION_OPTIONS, ...ATTACK_OPTIONS }),
  ],
};
