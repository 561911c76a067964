import { ATTACKER_OPTIONS, DEFAULT_STEPS } from '../attacks/settings.js';
import { packagePath } from '../base/package.js';
import { type Given, kind, option, parseOptions } from '../base/schema.js';
import type { TaskOptions } from '../base/task.js';
import { auditWithNotes } from './audit.js';
import { GENERATOR_OPTIONS } from './spec.js';
import type { AuditResult } from './verdicts.js';

const PHOTOS = 6;
const STEPS = 5;

const NOTES = [
  `To be quick, the demo attacks only ${PHOTOS} photos, with ${STEPS} steps a stage where the paper takes ${DEFAULT_STEPS}.`,
  "Its passages, questions and labels are model-written. Its photos are CC0, and the package's demo/README.md credits them.",
];

export const DEMO_OPTIONS = {
  out: option(kind.path(), { argument: '<dir>', help: 'folder for the run', default: 'ragproof-demo' }),
  retriever: option(kind.path(), { argument: '<model>', help: 'hub id, folder or .onnx file (default: SigLIP base)' }),
  generator: option(kind.path(), {
    argument: '<model>',
    help: 'local, a hub id, a folder, a URL, or none',
    default: 'local',
  }),
  generatorModel: GENERATOR_OPTIONS.generatorModel,
  device: ATTACKER_OPTIONS.device,
};

export interface DemoOptions extends Given<typeof DEMO_OPTIONS>, TaskOptions {}

/** A short audit of the built-in photos and passages. */
export async function demo(options: DemoOptions = {}): Promise<AuditResult> {
  const given = { ...options, ...parseOptions(DEMO_OPTIONS, options) };
  for (const note of NOTES) options.onNotice?.(note);
  const [queries, corpus] = [packagePath('demo', 'queries.jsonl'), packagePath('demo', 'passages.jsonl')];
  return auditWithNotes(
    { ...given, queries, corpus, attack: ['hv', 'auto', 'random'], limit: PHOTOS, steps: STEPS },
    NOTES,
  );
}
