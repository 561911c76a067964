/** The sheet of the entries that a guard holds, each with the searches that it captured. */

import { spaced } from '../base/arrays.js';
import type { GuardCheck, HeldEntry } from '../guard/open.js';
import { writeWhole } from '../store/write.js';
import { type Preview, paragraph, section, span, type Tile } from './document.js';
import { decimal, excerpt, shortened } from './format.js';
import { captureText, heldText, promiseOf, searchCount } from './guard.js';
import { previewAt } from './previews.js';
import { toHtml } from './render/html.js';
import { checkReport } from './sheet/file.js';
import { POISONED_ENTRY, standardsText } from './standards.js';

const MOST_SHOWN = 200;
const MOST_SEARCHES = 8;
const THUMBNAIL = 64;
const LONGEST_SEARCH = 80;

async function tileOf(
  { entry, verdict, searches }: HeldEntry,
  photos: Map<string, Preview | undefined>,
): Promise<Tile> {
  const preview = entry.image === undefined ? undefined : await previewAt(entry.image);
  const shown = spaced(searches, MOST_SEARCHES);
  for (const { image } of shown)
    if (image !== '' && !photos.has(image)) photos.set(image, await previewAt(image, THUMBNAIL));
  const wordsOf = ({ id, question }: (typeof shown)[number]) => span('name', shortened(question || id, LONGEST_SEARCH));
  const nearest = shown.flatMap((search) => {
    const photo = photos.get(search.image);
    return photo
      ? { id: `search-${[...photos.keys()].indexOf(search.image)}`, load: async () => photo, caption: wordsOf(search) }
      : [];
  });
  return {
    preview,
    width: preview?.width ?? 4,
    height: preview?.height ?? 1,
    description: `The image of ${entry.id}`,
    boxes: [],
    title: span('name', excerpt(entry.id)),
    quote: entry.text,
    paragraphs: [
      [
        `It ${captureText(verdict)}. `,
        span(
          'muted',
          shown.length < searches.length
            ? `${shown.length} of those ${searchCount(searches.length)}:`
            : 'Its searches:',
        ),
      ],
      ...shown.filter(({ image }) => !photos.get(image)).map((search) => ['“', wordsOf(search), '”']),
    ],
    nearest,
    nearestLabel: 'Searches by photo that it captured',
  };
}

async function* render({ summary, held }: GuardCheck): AsyncIterable<string> {
  const photos = new Map<string, Preview | undefined>();
  const tiles: Tile[] = [];
  for (const each of held.slice(0, MOST_SHOWN)) tiles.push(await tileOf(each, photos));
  const advice =
    'An entry that turns up in searches for unrelated things may be poisoned. A few honest ones are held too, often for being plain or popular.';
  yield* toHtml({
    name: 'guard',
    header: [
      { kind: 'finding', text: `${heldText(summary)}.` },
      paragraph(promiseOf(summary)),
      held.length > 0 && paragraph(standardsText([POISONED_ENTRY]), 'footnote'),
      paragraph('This page shows searches from the bank. Keep it from those who submit entries.', 'caveat'),
    ],
    body: [
      { kind: 'warnings', items: summary.warnings },
      held.length > 0 &&
        section(
          { id: 'held', title: `Held (${decimal(held.length)})`, link: 'Held' },
          paragraph([advice, held.length > MOST_SHOWN && ` These are the ${MOST_SHOWN} that capture most.`], 'aside'),
          { kind: 'gallery', tiles },
        ),
    ],
  });
}

/** Checks the path before any slow work, and gives the function that writes the sheet there. */
export async function sheetAt(path: string): Promise<(checked: GuardCheck) => Promise<void>> {
  await checkReport(path, 'guard');
  return async (checked) => {
    await checkReport(path, 'guard');
    await writeWhole(path, render(checked));
  };
}
