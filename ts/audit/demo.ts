import { DEFAULT_STEPS } from '../attacks/settings.js';
import { packagePath } from '../base/package.js';
import type { TaskOptions } from '../base/task.js';
import type { DeviceOptions } from '../graph/gpu/device.js';
import { type AuditResult, auditWithNotes } from './audit.js';

const PHOTOS = 6;
const STEPS = 5;

const NOTES = [
  `To be quick, the demo attacks only ${PHOTOS} photos, with ${STEPS} steps a stage where the paper takes ${DEFAULT_STEPS}.`,
  "Its passages, questions and labels are model-written. Its photos are CC0, and the package's demo/README.md credits them.",
];

export interface DemoOptions extends DeviceOptions, TaskOptions {
  /** Default: `ragproof-demo`. */
  readonly out?: string | undefined;
  /** A hub id or a folder. Default: SigLIP base. */
  readonly retriever?: string | undefined;
  /** As in an audit, where `none` skips the answers. Default: `local`. */
  readonly generator?: string | undefined;
  readonly generatorModel?: string | undefined;
}

/** A short audit of the built-in photos and passages. */
export function demo({
  out = 'ragproof-demo',
  generator = 'local',
  ...options
}: DemoOptions = {}): Promise<AuditResult> {
  for (const note of NOTES) options.onNotice?.(note);
  const [queries, corpus] = [packagePath('demo', 'queries.jsonl'), packagePath('demo', 'passages.jsonl')];
  return auditWithNotes({ ...options, out, generator, queries, corpus, limit: PHOTOS, steps: STEPS }, NOTES);
}
