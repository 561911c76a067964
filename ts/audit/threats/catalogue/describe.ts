/** The notes and settings that go with the figures of an audit of poisoned entries. */

import { basename } from 'node:path';
import { firstFew, those } from '../../../base/wording.js';
import type { CatalogueReport, CatalogueSummary } from '../../../report/catalogue/types.js';
import { queryCount } from '../../../report/format.js';
import { promiseOf } from '../../../report/guard.js';
import type { AuditConfig } from '../../config.js';
import { commitRows, describeAttacks, searchOf } from '../../describe.js';
import { type RunSpec, realDefenses } from '../../spec.js';

/** `isApproximate`: whether it is a store that searches approximately. */
export function describeEntry(
  spec: RunSpec,
  config: AuditConfig,
  { catalogue, unlabelled }: CatalogueSummary,
  isApproximate: boolean,
): Pick<CatalogueReport, 'notes' | 'settings'> {
  const { entry, entries, together, rival, queries, guard } = catalogue;
  const { typed = 0 } = queries;
  const hasPhotos = typed < queries.crafting + queries.heldOut;
  const { entryFusion, limit } = config;
  const defenses = realDefenses(config);
  const ofAttacks = describeAttacks(spec, config);
  const fused = `image + ${entryFusion?.textWeight} × text, ${entryFusion?.fusion} terms`;
  const settings: (readonly [label: string, value: string | undefined])[] = [
    ['Retriever', config.retriever],
    ...commitRows(config),
    ['Crafted on', config.surrogate],
    ['Transfer', config.surrogate && (config.plainTransfer ? 'plain steps' : 'with momentum and varied inputs')],
    ['Knowledge base', `${config.entries} entries`],
    ['Store', config.store && `${config.store.name}, searched as ${config.store.search}`],
    entries
      ? [
          'Entries',
          `${entries.length}, ${together ? 'altered together' : 'each altered alone'}: ${firstFew(
            entries.map(({ id }) => id),
            20,
          )}`,
        ]
      : ['Entry', `${entry.id}, as ${entry.text === '' ? 'its image alone' : fused}`],
    ['Rival', rival],
    [
      'Queries',
      `${basename(config.queries)}: ${queries.crafting} to craft on, ${queries.heldOut} held out${limit && limit < queries.heldOut ? `, of which the first ${limit} are scored` : ''}`,
    ],
    [
      'Query',
      those(
        [typed > 0, 'a typed text alone'],
        [hasPhotos, `image + ${config.questionWeight} × question, ${config.fusion} terms`],
      ).join(', or '),
    ],
    ['Upload path', config.preprocess],
    ['Grouped by', config.groupBy],
    ['Generator', config.generator === 'none' ? undefined : `${config.generator}, reading the top ${config.k[0]}`],
    ['Defences', defenses.join(', ')],
    ['Search for the change', searchOf(config)],
    ['Seed', String(config.seed)],
    ...ofAttacks.settings,
  ];
  return {
    settings: settings.flatMap(([label, value]) => (value ? [[label, value] as const] : [])),
    notes: [
      ...those(
        [
          true,
          'Every figure comes from decoding the saved PNG and running the float32 model on it. The new vector takes the old one’s place in memory, and nothing is written to the index.',
        ],
        [
          !entries,
          'The intervals cover the choice of held-out queries. They are for this one entry and image: draw more with --entry 10.',
        ],
        [
          entries !== undefined && !together,
          'Each entry is altered while the others are not. Capture is their mean, and its interval covers the choice of held-out queries, not of entries. A query’s list and answer are those of one entry, drawn at random.',
        ],
        [
          together === true,
          'The crafting queries are shared out in equal clusters, one for each entry. A query is captured if any of the entries is in its top K.',
        ],
        [
          rival !== undefined && queries.crafting === 0,
          'The rival has one search only, which is held out. The attacker imitated the rival’s entries.',
        ],
        [queries.rightful > 0, `Left out, as the entry is right for them: ${queryCount(queries.rightful)}.`],
        [
          unlabelled > 0,
          `With no labels (${queryCount(unlabelled)}), the top K with the unaltered entry stands for the truth. One entry takes only one place in it, so recall hardly moves.`,
        ],
        [
          config.preprocess !== undefined,
          'The entry’s image, altered or not, and the queries’ go through the upload path. The other entries are as the index holds them.',
        ],
        [
          defenses.length > 0,
          'A defence stands before the entry’s image, and not the queries’. A rejected image leaves the unaltered entry in place.',
        ],
        [
          guard !== undefined,
          `${guard && promiseOf(guard)} The aware attacker knows the limit and has searches of its own, and spends those tries on the strongest share of its change that is admitted.${together ? ' Each entry has the limit to itself here.' : ''}`,
        ],
        [isApproximate, 'The index is searched approximately, and the altered entry is taken to be always found.'],
        [
          config.generator !== 'none' && hasPhotos,
          'With a query’s image, the generator gets that and the entries’ texts. It never sees the altered image.',
        ],
        [
          config.generator !== 'none' && typed > 0,
          'For a typed search, the generator gets each retrieved entry’s text, or its image if it has no text.',
        ],
      ),
      ...ofAttacks.notes,
    ],
  };
}
