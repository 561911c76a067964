/** The demo's two audits as one story, for a terminal. */

import { decide } from './audit/decision.js';
import { openingOf } from './audit/opening.js';
import { decideOnEntry } from './catalogue/decide.js';
import { openingOf as openingOfEntry } from './catalogue/opening.js';
import { briefTable } from './catalogue/report.js';
import type { CatalogueSummary } from './catalogue/types.js';
import { type Blocks, lines, tight } from './document.js';
import { type Opening, stepBlock } from './opening.js';
import { toTerminal } from './render/terminal.js';
import type { Summary } from './types.js';

function part(title: string, { sentence, remarks }: Opening, { warnings }: Summary): Blocks {
  return [
    tight(
      { kind: 'heading', text: title },
      { kind: 'finding', text: [sentence, ...remarks].join(' ') },
      { kind: 'warnings', items: warnings },
    ),
  ];
}

export function renderStory(photos: Summary, shop: CatalogueSummary): string {
  const { sentence, remarks } = openingOf(photos);
  return toTerminal({
    header: [
      part(
        '1. HV-Attack, on photos that people ask about',
        { sentence, remarks: [...remarks, decide(photos).step.text] },
        photos,
      ),
      part('2. A poisoned entry, in a shop with typed searches', openingOfEntry(shop), shop),
      briefTable(shop),
      tight({ kind: 'heading', text: '3. The fix for a poisoned entry' }, stepBlock(decideOnEntry(shop).step, shop)),
    ],
    body: [lines(`Report on the photos: ${photos.report}`, `Report on the shop:   ${shop.report}`)],
  });
}
