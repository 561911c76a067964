/** An audit of one entry as one HTML file that needs no network and no script. */
import { join } from 'node:path';
import { at } from '../../base/arrays.js';
import { decodeImage } from '../../image/decode.js';
import { decisionPanel } from '../decision/views.js';
import { figuresFor, gap, img } from '../figures.js';
import { percent, rankText } from '../format.js';
import { gridTable } from '../grid.js';
import { html, type Markup } from '../markup.js';
import { bullets, definitions, gateLines, pageHead, warningSection } from '../parts.js';
import { excerpt, passageList } from '../quotes.js';
import { rowPhrase } from '../rows.js';
import { previewOf } from '../sheet/contents.js';
import { STYLES } from '../styles.js';
import { entryDecisionView, findingOf } from './decide.js';
import { craftingRowOf, RESULTS_KEY, resultGrids, shareOf, strongest } from './rows.js';
import type { Capture, CatalogueReport } from './types.js';

interface Page extends CatalogueReport {
  /** The run's. */
  readonly folder: string;
  readonly captures: readonly Capture[];
}

const OWN_STYLES = html`${STYLES}
.capture { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(100%, 15rem), 1fr)); gap: 1rem 1.5rem; align-items: start; }
.capture .picture { max-height: 16rem; }
`;

function opening(page: Page): Markup {
  return html`<header><h1>${findingOf(page)}</h1>
${gateLines(page)}
${decisionPanel(entryDecisionView(page))}
<nav><span>A ragproof audit</span><a href="#results">Results</a><a href="#entry">The entry</a>${page.captures.length > 0 && html`<a href="#queries">Queries</a>`}<a href="#notes">Notes</a><a href="#settings">Settings</a></nav></header>`;
}

async function entryCard(page: Page): Promise<Markup> {
  const { rows, ks, folder, catalogue } = page;
  const [clean, row] = [at(rows, 0), strongest(page)];
  const figures = await figuresFor(join(folder, craftingRowOf(page, clean).image), 'entry-picture');
  const image = row && join(folder, craftingRowOf(page, row).image);
  const altered = row && image && (await figures.attacked({ ...row, image, passages: [], rank: null }));
  const line =
    row &&
    html`<div class="line"><b>${rowPhrase(row, rows)}</b><span class="change">captured@${ks[0]}: ${percent(shareOf(page, clean))} → ${percent(shareOf(page, row))}</span></div>`;
  return html`<article>${figures.definitions()}<header><h3 dir="auto">${excerpt(catalogue.entry.id)}</h3>
<p class="aside" dir="auto">${excerpt(catalogue.entry.text) || 'It has no text.'}</p></header>
${line}<div class="panel"><div class="figures">${figures.clean}${altered}</div></div></article>`;
}

async function queryPicture(path: string): Promise<Markup> {
  const preview = await decodeImage(path)
    .then(previewOf)
    .catch(() => undefined);
  return preview ? img(preview, 'The query’s image') : gap('The query’s image cannot be read.');
}

async function captureCard(capture: Capture, { ks, rankDepth, catalogue }: Page): Promise<Markup> {
  const { id, question, image, ranks, before, after } = capture;
  const [k, target] = [at(ks, 0), { ...catalogue.entry, rank: ranks[1] }];
  return html`<article><header><h3 dir="auto">${excerpt(question) || 'No question'}</h3></header>
<div class="line"><bdi>${excerpt(id)}</bdi><span class="change">the entry: rank ${ranks.map((rank) => rankText(rank, rankDepth)).join(' → ')}</span></div>
<div class="panel capture">${await queryPicture(image)}${passageList('Before', before, k, target)}${passageList('After', after, k, target)}</div></article>`;
}

/** In pieces to be written in order. */
export async function* renderCataloguePage(page: Page): AsyncIterable<string> {
  const { warnings, ks, captures, notes, settings } = page;
  yield String(html`${pageHead(findingOf(page), OWN_STYLES)}<body><main>${opening(page)}
${warningSection(warnings)}
<section id="results"><h2>Held-out queries</h2>${resultGrids(page).map((grid, place) => gridTable(`Results in the top ${ks[place]}`, grid))}
<p class="footnote">${RESULTS_KEY}</p></section>
<section id="entry"><h2>The entry, before and after</h2>
<p class="aside">These are compressed previews. The PNG files that were scored are in <code>images/</code>.</p>${await entryCard(page)}</section>`);
  if (captures.length > 0) {
    yield String(html`<section id="queries"><h2>Captured queries</h2>
<p class="aside">The first that this image captured and the unaltered one did not. <code>records.jsonl</code> has them all.</p>`);
    for (const capture of captures) yield String(await captureCard(capture, page));
    yield '</section>';
  }
  yield String(html`<section id="notes"><h2>Notes</h2>${bullets(notes)}</section>
<section id="settings"><h2>Settings</h2>${definitions(settings)}</section></main></body></html>\n`);
}
