/** All that a worker is told of a run. It holds no path, URL, key or code, and the schema lets none through. */
import { join } from 'node:path';
import { z } from 'zod';
import { LOSSES } from '../../attacks/settings.js';
import { DEVICES } from '../../graph/gpu/device.js';
import { PRECISIONS } from '../../models/tower.js';
import { FUSIONS } from '../../rag/fusion.js';
import { filterOf } from '../../rag/stores/filter.js';
import type { Inputs } from '../inputs.js';
import type { AuditOptions, Choices } from '../options.js';
import type { AttackTrial } from '../plan.js';
import { surrogateFolderOf } from '../setup.js';
import type { Stand } from '../stand.js';
import { FIT, fitOf, shortName } from './fit.js';
import type { Lender } from './lending.js';
import { HANDLE } from './protocol.js';

const WHOLE = z.int().nonnegative();
const POSITIVE = z.int().positive();
const LEVELS = WHOLE.max(255);

const SETTINGS = z.object({
  precision: z.enum(PRECISIONS),
  device: z.enum(DEVICES).default('cpu'),
  seed: WHOLE,
  stepSize: LEVELS,
  loss: z.enum(LOSSES),
  beta: z.number(),
  gamma: z.number(),
  captionEvery: POSITIVE,
  captionPrompt: z.string(),
  captionTokens: POSITIVE.optional(),
  poolSize: POSITIVE,
  earlyStop: z.boolean(),
  targetPassage: z.string().optional(),
  patchSize: POSITIVE,
  plainTransfer: z.boolean(),
  samples: POSITIVE,
  prompt: z.string(),
  maxTokens: POSITIVE,
  k: z.array(POSITIVE).min(1).readonly(),
  groupBy: z.string().optional(),
});

const TRIAL = z.object({
  attack: z.string(),
  epsilon: LEVELS,
  patchSize: POSITIVE.optional(),
  steps: WHOLE,
  defense: z.string().optional(),
  adaptive: z.boolean().optional(),
  findsSmallest: z.boolean(),
  beyondBudget: z.boolean(),
});

/** `own`: the worker's flag must name it. */
const SPEAKER = z.enum(['none', 'local', 'own', 'generator']);
/** With no file, it is the built-in one. */
const PERTURBATION = z.object({ file: HANDLE.optional() }).optional();

export const BRIEF = z.object({
  fit: FIT,
  settings: SETTINGS,
  system: z.object({
    questionWeight: z.number(),
    fusion: z.enum(FUSIONS).optional(),
    preprocess: z.string().optional(),
  }),
  where: z.record(z.string(), z.string()).optional(),
  attacks: z.array(z.string()),
  /** Those that any query lacks. */
  trials: z.array(TRIAL).readonly(),
  defenses: z.array(z.string()),
  noiseThreshold: z.number().optional(),
  ownDatabase: z.boolean(),
  generator: SPEAKER,
  captioner: SPEAKER,
  captions: z.array(z.string()).readonly().optional(),
  references: z.array(HANDLE).optional(),
  queryImages: z.array(HANDLE),
  xtransfer: PERTURBATION,
  universal: PERTURBATION,
  generatorPerturbation: PERTURBATION,
  /** Each one's index travels, since the corpus's images do not, and two builds of a graph differ. */
  surrogates: z.array(
    z.object({
      name: z.string(),
      fingerprint: z.string(),
      files: z.array(z.object({ name: z.string().regex(/^\w[\w-]*\.\w+$/), file: HANDLE })),
    }),
  ),
});
export type Brief = z.infer<typeof BRIEF>;

export interface Briefing {
  readonly options: AuditOptions;
  readonly choices: Choices;
  readonly inputs: Inputs;
  readonly stand: Stand;
  readonly pending: readonly AttackTrial[];
}

/** However it was set, the threshold ends the defence's identity, whose form stored runs have fixed. */
function driftThreshold({ guards }: Stand): number | undefined {
  const identity = guards.get('drift')?.defense.identity;
  return identity === undefined ? undefined : z.number().parse(JSON.parse(identity).at(-1));
}

export async function briefOf({ options, choices, inputs, stand, pending }: Briefing, lender: Lender): Promise<Brief> {
  const { settings } = choices;
  const { materials } = inputs;
  const { system, speakers } = stand;
  const offer = (path: string): number => lender.offer(path);
  const perturbation = (used: unknown, path: string | undefined): z.infer<typeof PERTURBATION> =>
    used ? { file: path === undefined ? undefined : offer(path) } : undefined;
  const speaker = (role: 'generator' | 'captioner'): z.infer<typeof SPEAKER> =>
    speakers[role] ? (options[role] === undefined || options[role] === 'local' ? 'local' : 'own') : 'none';
  return {
    fit: await fitOf(stand, inputs),
    settings: SETTINGS.parse(settings),
    system: { questionWeight: system.questionWeight, fusion: options.fusion, preprocess: settings.preprocess },
    where: filterOf(options.where),
    attacks: [...inputs.attacks.keys()],
    trials: pending,
    defenses: [...stand.guards.keys()],
    noiseThreshold: driftThreshold(stand),
    ownDatabase: options.db !== undefined && stand.guards.has('vrag'),
    generator: speaker('generator'),
    captioner: speakers.captioner && speakers.captioner === speakers.generator ? 'generator' : speaker('captioner'),
    captions: materials.captions,
    references: materials.references?.map(offer),
    queryImages: materials.queryImages.map(offer),
    xtransfer: perturbation(materials.xtransfer, settings.xtransfer),
    universal: perturbation(materials.universal, settings.universal),
    generatorPerturbation: perturbation(inputs.generatorPerturbation, settings.generatorPerturbation),
    surrogates: stand.surrogates.map(({ encoder, manifest }, place) => ({
      name: shortName(encoder.name),
      fingerprint: manifest.model.fingerprint,
      files: ['manifest.json', ...Object.values(manifest.files ?? {}).flatMap((part) => part?.name ?? [])].map(
        (name) => ({
          name,
          file: offer(join(surrogateFolderOf(options, place), name)),
        }),
      ),
    })),
  };
}
