import { Scope } from '../base/scope.js';
import { openDefense } from '../defenses/catalogue.js';
import type { CatalogueFacts } from '../report/catalogue/types.js';
import { claimFolder } from '../store/manifest.js';
import { checkSameEntry } from './catalogue/baseline.js';
import { type Brief, checkBrief, readBrief } from './catalogue/brief.js';
import { fillLogs } from './catalogue/fill.js';
import { checkCatalogueNeeds } from './catalogue/needs.js';
import { writeCatalogueResults } from './catalogue/write.js';
import { fillLog } from './fill.js';
import { checkBaseline } from './gate/check-baseline.js';
import { checkMetric } from './gate/metric.js';
import { type Inputs, readInputs } from './inputs.js';
import { type AuditOptions, auditChoices, type Choices } from './options.js';
import { predatesAids } from './pins.js';
import { planTrials } from './plan.js';
import { withPreset } from './preset.js';
import { Link } from './queue/link.js';
import { checkQueueOptions } from './queue/options.js';
import { type Files, openStand } from './stand.js';
import type { AuditResult as Judged } from './verdicts.js';
import { writeResults } from './write-results.js';

/** What results.json holds. */
export interface AuditResult extends Judged {
  /** Under the `catalogue` threat: the entry, the split of the queries, and the crafting set's figures. */
  readonly catalogue?: CatalogueFacts | undefined;
}

/** Checks all that can be checked before slow work. */
async function prepare(options: AuditOptions): Promise<{ choices: Choices; inputs: Inputs | Brief; metric: string }> {
  const altersEntry = options.threat === 'catalogue';
  if (altersEntry) checkCatalogueNeeds(options);
  checkQueueOptions(options);
  const asked = await auditChoices(options);
  if (options.queue !== undefined) (await Link.open(options.queue, options))[Symbol.dispose]();
  const transfers = asked.surrogates.length > 0 || options.target !== undefined;
  const unstated = transfers && (await predatesAids(options.out));
  const choices = unstated ? { ...asked, settings: { ...asked.settings, plainTransfer: true } } : asked;
  const inputs = await (altersEntry ? readBrief : readInputs)(options, choices);
  const { k, threat, attacks } = choices.settings;
  const answers = choices.speakers.generator !== undefined || options.target !== undefined;
  const knownAnswers = inputs.queries.some(({ expected }) => expected.answers.length > 0);
  const metric = checkMetric(options.metric, k, answers, { threat, attacks, knownAnswers });
  if (options.baseline !== undefined) {
    await checkSameEntry(options.baseline, inputs.pinned);
    const upcoming = { ids: inputs.queries.map(({ id }) => id), trials: planTrials(inputs.attacks, choices.settings) };
    await checkBaseline(options.baseline, options.out, { ...upcoming, metric, signal: options.signal });
  }
  const plain = transfers && !unstated && { '--plain-transfer': choices.settings.plainTransfer };
  return { choices, metric, inputs: { ...inputs, pinned: { ...inputs.pinned, ...plain } } };
}

/** `audit`, with remarks of the caller's own at the head of the report's notes. `open` gives each defence. */
export async function auditWithNotes(
  given: AuditOptions,
  notes: readonly string[],
  open: typeof openDefense = openDefense,
): Promise<AuditResult> {
  const options = withPreset(given);
  const { choices, inputs, metric } = await prepare(options);
  const claim = await claimFolder(options.out, 'run');
  try {
    using scope = new Scope();
    const files: Files = [];
    try {
      if ('entry' in inputs) await checkBrief(options, inputs);
      const stand = await openStand(options, choices, inputs, { scope, files, open });
      if ('entry' in inputs) {
        const logs = await fillLogs(options, choices.settings, inputs, stand, files);
        return await writeCatalogueResults(
          options,
          choices.settings,
          { brief: inputs, stand, logs },
          { notes, metric },
        );
      }
      const logged = await fillLog(options, choices, inputs, stand, files);
      return await writeResults(options, stand.system, logged, { notes, metric });
    } finally {
      for (const file of files) await file.close();
    }
  } finally {
    await claim.release();
  }
}

/** Attacks every query, and writes the results, the log, the images and a report. Run again, it resumes. */
export function audit(options: AuditOptions): Promise<AuditResult> {
  return auditWithNotes(options, []);
}
