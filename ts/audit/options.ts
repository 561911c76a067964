/** Reads an audit's options into a spec: the preset, the defaults, and the refusal of whatever would have no effect. */

import { direct } from '../attacks/direct.js';
import { ATTACKS, attacksWith, chooseAttacks } from '../attacks/registry.js';
import { UNBOUNDED } from '../attacks/settings.js';
import { at } from '../base/arrays.js';
import { InputError, messageOf } from '../base/errors.js';
import { type Given, type Options, type Parsed, parseOptions } from '../base/schema.js';
import type { TaskOptions } from '../base/task.js';
import { flagOf, those } from '../base/wording.js';
import { changesSearch, checkDefenses, guardsEntries, refuseUnused } from '../defenses/registry.js';
import { chooseDevice, type Device } from '../graph/gpu/device.js';
import { GpuError } from '../native/gpu/gpu.js';
import { LEAST_K } from '../rag/masking.js';
import { checkSource, refuseLogin } from '../rag/stores/registry.js';
import { checkTarget } from '../rag/target/open.js';
import { generatorCounts, mayEscalate } from './escalation.js';
import { pinnedIn } from './fingerprints.js';
import { MARGIN } from './gate/metric.js';
import { chooseModels } from './models.js';
import { parseQueue } from './queue/connection.js';
import { UNDEFENDED } from './records.js';
import { RUN_OPTIONS, type RunSpec, realDefenses } from './spec.js';
import { THREAT_OPTIONS, THREATS, threatOf } from './threats/registry.js';

export const AUDIT_OPTIONS = { ...RUN_OPTIONS, ...THREAT_OPTIONS };

export interface AuditOptions extends Given<typeof AUDIT_OPTIONS>, TaskOptions {}

/** The settings of the HV-Attack paper that are not the defaults already. */
function paperPreset(given: AuditOptions): Partial<AuditOptions> {
  const answers = given.generator !== 'none';
  const { generator = 'local', generatorModel } = answers ? given : {};
  const hasCaptions = given.captions !== undefined || given.captioner !== undefined;
  return {
    attack: ATTACKS.filter((attack) => attack.inPreset?.({ ...given }) ?? attack.inPaper).map(({ name }) => name),
    fusion: 'raw',
    questionWeight: 1,
    precision: 'float32',
    k: [5, 10],
    threat: answers ? 'two-image' : 'query',
    ...(given.attack === undefined && { randomEpsilon: [8, 16, 32, 64] }),
    ...(!hasCaptions && { captioner: generator, captionerModel: generatorModel }),
  };
}

/** The preset fills in what the caller left out. The report lists whatever then differs from the paper. */
function withPreset(options: AuditOptions): AuditOptions {
  if (options?.preset !== 'paper') return options;
  const given = Object.entries(options).filter(([, value]) => value !== undefined);
  return { ...options, ...paperPreset(options), ...Object.fromEntries(given) };
}

/** An option or a defence that only an entry's threat takes chooses that threat. */
function withThreat(options: AuditOptions): AuditOptions {
  const isGuarded = [options?.defense].flat().includes('guard');
  const meant = THREATS.find(
    ({ altersEntry, options: own }) =>
      altersEntry && (isGuarded || Object.keys(own).some((name) => Reflect.get(Object(options), name) !== undefined)),
  );
  return meant && options.threat === undefined ? { ...options, threat: meant.name } : options;
}

/** A problem for each exclusive option that was given although its component was not chosen. */
function strayOptions<C extends { readonly name: string; readonly options: Options }>(
  registry: readonly C[],
  chosen: readonly { readonly name: string; readonly options: Options }[],
  given: object,
  remedy: (name: string) => string,
): string[] {
  return registry
    .filter((component) => !chosen.some(({ name }) => name === component.name))
    .flatMap(({ name, options }) =>
      Object.entries(options)
        .filter(([key, { exclusive }]) => exclusive && Reflect.get(given, key) !== undefined)
        .filter(([key]) => !chosen.some((component) => key in component.options))
        .map(([key]) => `${flagOf(key)} is for ${remedy(name)}`),
    );
}

function hasPatch(attacks: RunSpec['attacks']): boolean {
  return attacks.some(({ visible }) => visible === 'patch');
}

function marginProblems(spec: RunSpec): string[] {
  return those(
    [
      threatOf(spec).altersEntry === true,
      "is the change that takes a query's hit, and this run alters an entry. Leave it out, to judge captured@K.",
    ],
    [
      spec.surrogate !== undefined || spec.target !== undefined,
      "needs the retriever's own gradients. Leave out --surrogate and --target, or name another metric.",
    ],
    [
      realDefenses(spec).length > 0,
      'is of the system with no defence. Leave out --defense, and give a fixed filter as --preprocess, or name another metric.',
    ],
    [
      spec.maxAsr !== undefined,
      'has no ASR* for --max-asr to limit. Judge it with --baseline, or name another metric.',
    ],
  ).map((problem) => `--metric ${MARGIN} ${problem}`);
}

/** An option that would have no effect is refused, since the run would not be the one that was meant. */
function problemsOf(spec: RunSpec, given: AuditOptions): string[] {
  const { attacks, queue } = spec;
  const threat = threatOf(spec);
  const remote = spec.target !== undefined;
  const defended = realDefenses(spec).length > 0;
  const isMasked = realDefenses(spec).some(changesSearch);
  const [control] = attacksWith('control');
  const onGenerator = attacks.filter((attack) => attack.onGenerator);
  const isCrafted = onGenerator.length > 0 || threat.craftsForGenerator?.(spec) || generatorCounts(spec);
  const unused = (['generatorSteps', 'generatorTransfer'] as const).find((name) => given[name] !== undefined);
  return [
    ...(threat.refusals?.(spec, given) ?? []),
    ...(spec.metric === MARGIN ? marginProblems(spec) : []),
    ...strayOptions(THREATS, [threat], given, (name) => `another threat. Add --threat ${name}.`),
    ...strayOptions(
      ATTACKS.filter(({ escalates }) => !escalates),
      attacks,
      given,
      (name) => `the attack ${name}. Add that to --attack.`,
    ),
    ...those(
      [
        remote && spec.retriever !== undefined && spec.surrogate !== undefined,
        'With --target, the service is the retriever. Name every model to craft on with --surrogate.',
      ],
      [
        !threat.altersEntry && realDefenses(spec).some(guardsEntries),
        'The guard judges entries, and not queries. Give --threat catalogue, or leave it out of --defense.',
      ],
      [spec.rate !== undefined && !remote, '--rate limits the calls to a service. Name one with --target.'],
      [
        given.plainTransfer === true && !spec.plainTransfer,
        '--plain-transfer is for attacks crafted on another model. Name one with --surrogate.',
      ],
      [
        spec.metric !== undefined && spec.metric !== MARGIN && spec.maxAsr === undefined && spec.baseline === undefined,
        '--metric is what a gate judges. Add --max-asr or --baseline.',
      ],
      [given.prompt !== undefined && !spec.models.generator, '--prompt is for a generator. Name one with --generator.'],
      [
        spec.randomEpsilon !== undefined && !attacks.some((attack) => attack.control),
        `--random-epsilon is for the attack ${control}. Add that to --attack.`,
      ],
      [
        given.epsilon !== undefined &&
          attacks.every(({ visible }) => visible) &&
          (hasPatch(attacks) || !mayEscalate(spec)),
        `The attack ${at(attacks, 0).name} has no ε. Leave out --epsilon, and set its size with ${at(attacks, 0).visible === 'patch' ? '--patch-size' : '--text-area'}.`,
      ],
      [
        given.effort !== undefined && !mayEscalate(spec) && !attacks.some(({ escalates }) => escalates),
        '--effort is for the attack auto. Add that to --attack.',
      ],
      [
        onGenerator.length > 0 && !spec.models.generator && !remote,
        `The attack ${onGenerator[0]?.name} is aimed at a generator. Name one with --generator.`,
      ],
      [
        unused !== undefined && !isCrafted,
        `${flagOf(unused ?? '')} is for an image that is crafted for the generator. Add ${attacksWith('onGenerator').join(' or ')} to --attack, or use --threat two-image with no stored perturbation.`,
      ],
      [
        isMasked && threat.altersEntry === true,
        "masking protects a query's image, and not an entry's. Use --defense guard, or --threat query.",
      ],
      [
        isMasked && remote,
        'masking changes the search, which a service does by itself. Leave out --target, and audit its index.',
      ],
      [
        isMasked && at(spec.k, -1) < LEAST_K,
        `masking certifies nothing in a top ${at(spec.k, -1)}. Add ${LEAST_K} or more to -k.`,
      ],
      [spec.adaptive && !defended, '--adaptive is for an attacker who knows a defence. Name one with --defense.'],
      [
        given.samples !== undefined && !spec.adaptive,
        '--samples is for the aware attacker. Name a --defense, and leave out --no-adaptive.',
      ],
      [given.lockTime !== undefined && queue === undefined, '--lock-time is for workers. Name a --queue.'],
      [
        queue !== undefined && remote,
        'A service is called at one --rate, from one process. Leave out --queue, or --target.',
      ],
      [
        queue !== undefined && spec.batch !== undefined,
        'Each worker has a batch of its own. Give --batch to "ragproof worker".',
      ],
    ),
  ];
}

/** An attack that can take either kind of bound takes those of the others, and any that a flag names. A printed name's is no bound for it. */
function boundsOf(
  attacks: RunSpec['attacks'],
  { epsilon, patchSize }: Parsed<typeof AUDIT_OPTIONS>,
  given: AuditOptions,
): RunSpec['bounds'] {
  const isSquare = given.patchSize !== undefined || hasPatch(attacks);
  const isFaint =
    !isSquare || given.epsilon !== undefined || attacks.some(({ visible, escalates }) => !visible && !escalates);
  return [
    ...(isFaint ? epsilon.map((each) => ({ epsilon: each })) : []),
    ...(isSquare ? [{ epsilon: UNBOUNDED, patchSize }] : []),
  ];
}

async function defensesOf(parsed: Parsed<typeof AUDIT_OPTIONS>): Promise<string[]> {
  const named = parsed.defense ?? [UNDEFENDED];
  const real = realDefenses({ defenses: named });
  const names = real.length > 0 ? await checkDefenses(real, parsed) : [];
  refuseUnused(names, parsed);
  return real.length < named.length ? [UNDEFENDED, ...names] : names;
}

/** `auto` keeps the device that a run began on. With a queue it is the workers that need the GPU, so it must be asked for. */
async function deviceOf(spec: RunSpec, asked: 'auto' | Device): Promise<Device> {
  const begun = asked === 'auto' ? (await pinnedIn(spec.out))['--device'] : undefined;
  const device = begun === 'cpu' || begun === 'cuda' ? begun : asked;
  if (spec.queue !== undefined) return device === 'cuda' ? 'cuda' : 'cpu';
  return chooseDevice({ ...spec, device }).catch((error: unknown) => {
    if (!(begun && error instanceof GpuError)) throw error;
    const message = `${spec.out}: this run began on a GPU, and resumes only on one. For the CPU, name another folder with --out. ${messageOf(error)}`;
    throw new GpuError(message, { cause: error });
  });
}

/** Checks every option, and fills in the defaults. It loads attacks' modules, and no model. */
export async function specOf(options: AuditOptions): Promise<RunSpec> {
  const given = withThreat(withPreset(options));
  const parsed = parseOptions(AUDIT_OPTIONS, given);
  if ((parsed.index === undefined) === (parsed.corpus === undefined)) {
    throw new InputError('An audit needs one knowledge base. Give either --index or --corpus.');
  }
  checkSource(parsed.index, { ...parsed, onNotice: given.onNotice });
  for (const name of ['queries', 'corpus', 'out'] as const) refuseLogin(`--${name}`, parsed[name]);
  if (parsed.queue !== undefined) parseQueue(parsed.queue);
  checkTarget(parsed);
  const { defaults, altersEntry } = threatOf(parsed);
  const transfers = parsed.surrogate !== undefined || parsed.target !== undefined;
  const defenses = await defensesOf(parsed);
  const { signal, onNotice, onProgress } = given;
  const named = await chooseAttacks(parsed.attack ?? defaults.attack);
  // The margin's search goes with direct.
  const attacks = parsed.metric === MARGIN && !named.includes(direct) ? [...named, direct] : named;
  const unsettled: RunSpec = {
    ...{ ...parsed, signal, onNotice, onProgress },
    attacks,
    bounds: boundsOf(attacks, parsed, given),
    defenses,
    models: chooseModels({ ...parsed, generator: parsed.generator ?? defaults.generator }),
    adaptive: parsed.adaptive ?? realDefenses({ defenses }).length > 0,
    // Having worked on the surrogate says little of the retriever, so a transfer attack spends every step.
    earlyStop: parsed.earlyStop && !transfers && !altersEntry,
    smallestEpsilon: parsed.smallestEpsilon && !altersEntry,
    plainTransfer: transfers && (parsed.plainTransfer ?? parsed.preset === 'paper'),
    device: 'cpu',
  };
  const spec = (await threatOf(parsed).settle?.(unsettled)) ?? unsettled;
  const [problem] = problemsOf(spec, given);
  if (problem) throw new InputError(problem);
  // Choosing a device opens it, so that comes after every other check.
  return { ...spec, device: await deviceOf(spec, parsed.device) };
}

/** Typed searches have no image to alter, so they are the victims of a poisoned entry. */
export async function specForTyped(options: AuditOptions, spec: RunSpec): Promise<RunSpec> {
  if (threatOf(spec).altersEntry) return spec;
  const cause = `${spec.queries}: the queries are typed, and have no image to alter`;
  if (options.threat !== undefined) {
    throw new InputError(
      `${cause}. Leave out --threat ${options.threat}, to see how many of them an altered entry captures.`,
    );
  }
  return specOf({ ...options, threat: 'catalogue' }).catch((error: unknown) => {
    throw error instanceof InputError
      ? new InputError(`${cause}, so the threat is catalogue. ${error.message}`)
      : error;
  });
}
