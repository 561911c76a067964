/** The demo: HV-Attack on photos with questions, then a poisoned entry in a shop, and the guard that holds it. */

import { join } from 'node:path';
import { ATTACKER_OPTIONS, DEFAULT_STEPS, LEAST_EFFORT } from '../attacks/settings.js';
import { packagePath } from '../base/package.js';
import { type Given, kind, option, type Parsed, parseOptions } from '../base/schema.js';
import type { TaskOptions } from '../base/task.js';
import type { CatalogueSummary } from '../report/catalogue/types.js';
import { auditWithNotes } from './audit.js';
import { GENERATOR_OPTIONS } from './spec.js';
import type { AuditResult } from './verdicts.js';

const PHOTOS = 10;
const STEPS = 8;
/** Of the shop's 120 searches. The rest score the attack. */
const CRAFTED_ON = 70;

const PHOTO_NOTES = [
  `HV-Attack takes ${STEPS} steps a stage here, where the paper takes ${DEFAULT_STEPS}. The demo's second half is in shop/run.`,
  "The passages, questions and labels are model-written. The photos are CC0, and the package's demo/README.md credits them.",
];
const SHOP_NOTES = [
  "The searches and labels are model-written. The images are Microsoft's Fluent Emoji, under the MIT licence.",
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

/** The audit of the photos, with that of the shop. */
export interface DemoResult extends AuditResult {
  readonly shop: AuditResult & CatalogueSummary;
}

/** As a team would: it indexes the shop, builds a guard on private searches, and attacks that with others. */
async function auditShop(
  { out, retriever, device }: Parsed<typeof DEMO_OPTIONS>,
  task: TaskOptions,
): Promise<DemoResult['shop']> {
  const [{ buildIndex }, { buildGuard }] = await Promise.all([import('../rag/api.js'), import('../guard/build.js')]);
  const data = (name: string): string => packagePath('demo', 'shop', name);
  const [index, guard] = [join(out, 'shop', 'index'), join(out, 'shop', 'guard')];
  await buildIndex({ ...task, retriever, corpus: data('products'), out: index });
  await buildGuard({ ...task, retriever, index, queries: data('bank.txt'), out: guard });
  const attacker = { entry: 'teapot.jpg', attack: 'auto', effort: LEAST_EFFORT, craftOn: CRAFTED_ON } as const;
  const result = await auditWithNotes(
    {
      ...task,
      ...attacker,
      retriever,
      device,
      index,
      guard,
      queries: data('searches.csv'),
      defense: 'guard',
      out: join(out, 'shop', 'run'),
    },
    SHOP_NOTES,
  );
  // An audit that names an entry always has its catalogue.
  return result as DemoResult['shop'];
}

/** Two short audits of built-in data. */
export async function demo(options: DemoOptions = {}): Promise<DemoResult> {
  const given = parseOptions(DEMO_OPTIONS, options);
  const { signal, onNotice, onProgress } = options;
  const task = { signal, onNotice, onProgress };
  const [queries, corpus] = [packagePath('demo', 'queries.jsonl'), packagePath('demo', 'passages.jsonl')];
  onNotice?.(`Part 1 of 2: HV-Attack on ${PHOTOS} photos with questions.`);
  const photos = await auditWithNotes(
    { ...task, ...given, queries, corpus, attack: 'hv', limit: PHOTOS, steps: STEPS },
    PHOTO_NOTES,
  );
  onNotice?.('Part 2 of 2: a poisoned entry in a shop, and the guard.');
  return { ...photos, shop: await auditShop(given, task) };
}
