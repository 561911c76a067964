/** An audit, from its options to its report. */

import { existsSync } from 'node:fs';
import { rm, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { readMaterials } from '../attacks/attacker.js';
import { at, sum } from '../base/arrays.js';
import { roughly } from '../base/duration.js';
import { pinsOf } from '../base/schema.js';
import { Scope } from '../base/scope.js';
import { Faults } from '../data/checked.js';
import type { Query } from '../data/queries.js';
import type { openDefense } from '../defenses/registry.js';
import { readPixels } from '../image/pixels.js';
import { openTarget } from '../rag/target/open.js';
import type { Target } from '../rag/target/target.js';
import { counted } from '../report/format.js';
import { CONFIG_FILE } from '../report/step.js';
import { claimFolder } from '../store/manifest.js';
import { type Context, openContext, repliesFile, runPins, withResources } from './context.js';
import { escalate, escalated, generatorCounts, mayEscalate } from './escalation.js';
import { firstReadable } from './failures.js';
import { attackPart, fingerprintsFor, namedPin, RUN } from './fingerprints.js';
import { floorsFor } from './floors.js';
import { checkBaseline } from './gate/baseline.js';
import { checkMetric } from './gate/metric.js';
import { type Inputs, inputPins, isTyped, openAttacks, readLabelled } from './inputs.js';
import { sendToService } from './observe.js';
import { type AuditOptions, specForTyped, specOf } from './options.js';
import { type AttackTrial, callsOf, planTrials } from './plan.js';
import { Connection } from './queue/connection.js';
import { RECORDS_FILE } from './records.js';
import { runAudit } from './runner.js';
import { mostProbes } from './smallest.js';
import type { RunSpec } from './spec.js';
import { pinThreat, threatOf } from './threats/registry.js';
import type { Threat } from './threats/threat.js';
import { type AuditResult, writeJunit } from './verdicts.js';

/** Says how many calls may follow, and makes the first, so that a wrong address is found before any slow work. */
async function announceCalls(
  target: Target,
  queries: readonly Query[],
  attacks: Inputs['attacks'],
  spec: RunSpec,
): Promise<void> {
  const uploads = planTrials(attacks, spec).map(
    (trial) => 1 + callsOf(attacks, trial, spec) + (trial.findsSmallest ? mostProbes(trial.epsilon) : 0),
  );
  const calls = queries.length * (1 + sum(uploads) + floorsFor(queries, true).length);
  spec.onNotice?.(
    `This audit makes at most ${counted(calls, 'call')} to ${target.name}, which would take ${roughly(calls / target.rate)} at ${target.rate} a second. A resumed run sends a sample of its earlier calls again, to check that the service has not changed.`,
  );
  const { image, question } = at(await firstReadable(queries, 1), 0);
  using pixels = await readPixels(image);
  await sendToService(target, { pixels, question }, at(spec.k, -1), spec);
}

/** Reads every input, and reports all that is wrong with them in one error. */
async function readInputs(
  options: AuditOptions,
  usual: RunSpec,
  scope: Scope,
): Promise<{ spec: RunSpec; inputs: Inputs; threat: Threat }> {
  const faults = new Faults();
  const labelled = await readLabelled(usual, threatOf(usual).altersEntry === true, faults);
  // A query whose image is missing has none either.
  const chosen = labelled.areSound && isTyped(labelled.queries) ? await specForTyped(options, usual) : usual;
  const spec = { ...chosen, groupBy: labelled.groupBy };
  const threat = await threatOf(spec).open(spec, labelled, faults);
  // Imported images are matched to the queries, so with faulty queries they could only repeat those faults.
  const checkable = spec.attacks.filter(({ imported }) => labelled.areSound || !imported);
  const attacks = await openAttacks({ ...spec, attacks: checkable }, { ...threat.altered, scope }, faults);
  const materials = await readMaterials(spec, labelled.queries.map(({ image }) => image).filter(Boolean), faults);
  return faults.last(() => ({ spec, inputs: { ...labelled, attacks, materials, bank: threat.bank }, threat }));
}

/** Gives the metric that the gates judge, or refuses a gate that could not be judged. */
async function checkGates(spec: RunSpec, threat: Threat, trials: readonly AttackTrial[]): Promise<string> {
  const { queries } = threat;
  const metric = checkMetric(spec.metric, spec.k, spec.models.generator !== undefined || spec.target !== undefined, {
    altersEntry: threatOf(spec).altersEntry === true,
    targeted: spec.attacks.some(({ targeted }) => targeted),
    knownAnswers: queries.some(({ expected }) => expected.answers.length > 0),
  });
  if (spec.baseline !== undefined) {
    const upcoming = {
      ids: queries.map(({ id }) => id),
      k: spec.k[0],
      trials,
      metric,
      pins: threat.pins ?? {},
      signal: spec.signal,
    };
    await checkBaseline(spec.baseline, spec.out, upcoming);
  }
  return metric;
}

/** Cached replies are checked through the records that were made of them, so with no record they are dropped. */
async function dropUncheckedReplies(folder: string): Promise<void> {
  if ((await stat(join(folder, RECORDS_FILE)).catch(() => undefined))?.size) return;
  for (const role of ['target', 'generator', 'captioner']) await rm(repliesFile(folder, role), { force: true });
}

/** `audit`, with remarks of the caller's own at the head of the report's notes. `open` gives each defence. */
export async function auditWithNotes(
  options: AuditOptions,
  notes: readonly string[],
  open?: typeof openDefense,
): Promise<AuditResult> {
  const usual = await specOf(options);
  const { out, queue } = usual;
  if (queue !== undefined) (await Connection.open(queue, usual))[Symbol.dispose]();
  using scope = new Scope();
  const { spec, inputs, threat } = await readInputs(options, usual, scope);
  const trials = planTrials(inputs.attacks, spec);
  const metric = await checkGates(spec, threat, trials);

  const claim = await claimFolder(out, 'run');
  return await withResources(async (resources) => {
    const fingerprints = await fingerprintsFor(out);
    await threat.check?.(fingerprints.expected);
    await dropUncheckedReplies(out);
    const target = spec.target === undefined ? undefined : await openTarget(spec, repliesFile(out, 'target'));
    if (target) resources.files.push(target);
    await fingerprints.add(RUN, {
      ...runPins(spec, inputs),
      ...(await inputPins(inputs)),
      '--target': namedPin(target),
    });
    await pinThreat(spec, threat, fingerprints);
    const attacksOf = async (own: RunSpec): Promise<Inputs['attacks']> => {
      const added = { ...own, attacks: own.attacks.slice(spec.attacks.length) };
      return new Map([...inputs.attacks, ...(await openAttacks(added, { ...threat.altered, scope }, new Faults()))]);
    };
    const most = mayEscalate(spec) || generatorCounts(spec) ? escalated(spec) : spec;
    if (target) await announceCalls(target, threat.queries, await attacksOf(most), most);

    const context = await openContext(spec, inputs, {
      ...resources,
      folder: out,
      fingerprints,
      target,
      openDefense: open,
      uploads: threat.altered.allQueries.map(({ image }) => image).filter(Boolean),
    });
    await writeJunit(spec);
    // Its YAML library is slow to load, so it stays out of every command's start.
    const { writeConfig } = await import('./config-file.js');
    // A resumed run may yet be refused, and then keeps the options that it had.
    if (!existsSync(join(out, CONFIG_FILE))) await writeConfig(options);
    const complete = (whole: Context): Promise<AuditResult> =>
      withResources(async (logs) => {
        const { scorer, logged } = await runAudit({ context: whole, threat, fingerprints, resources: logs });
        await writeConfig(options);
        return await scorer.write({ ...logged, metric, notes });
      });
    const result = await complete(context);
    const further = escalate(spec, result);
    if (!further) return result;
    await pinThreat(further, threat, fingerprints);
    for (const { name, options: own } of further.attacks.slice(spec.attacks.length))
      await fingerprints.add(attackPart(name), pinsOf(own, further));
    return await complete({ ...context, spec: further, attacks: await attacksOf(further) });
  }).finally(claim.release);
}

/** Attacks every query, and writes the results, the log, the images and a report. Run again, it resumes. */
export function audit(options: AuditOptions): Promise<AuditResult> {
  return auditWithNotes(options, []);
}
