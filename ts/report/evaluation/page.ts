/** An evaluation as one HTML file that needs no network and no script. */
import { basename } from 'node:path';
import { at } from '../../base/arrays.js';
import { thresholdText } from '../format.js';
import { type Content, html, type Markup } from '../markup.js';
import { definitions, outlines, pageHead, warningSection } from '../parts.js';
import { plain } from '../plain.js';
import { SHEET_STYLES } from '../sheet/styles.js';
import { rocChart } from './roc.js';
import { type Cell, detailTables, summaryTables, type Table } from './tables.js';
import type { DefenceResult, Evaluation, Specimen } from './types.js';
import { groupName, headline, photosSentence } from './wording.js';

const STYLES = html`${SHEET_STYLES}
section > h3, details > h3 { margin-top: 1.5rem; font: 600 1rem/1.3 system-ui, "Segoe UI", Helvetica, Arial, sans-serif; }
h3 + .scroll { margin-top: .5rem; }
td small { display: inline; }
.photo .truth { stroke: #0b6cad; stroke-width: 2.5; stroke-dasharray: 5 3; }
.charts { grid-template-columns: repeat(auto-fill, minmax(min(100%, 18.5rem), 1fr)); }
.chart .plot { padding-right: .6rem; }
`;

const GALLERIES: readonly [title: string, holds: (specimen: Specimen) => boolean][] = [
  ['Missed', ({ patched, verdict }) => patched && verdict === 'clean'],
  ['Wrongly flagged', ({ patched, verdict }) => !patched && verdict === 'attacked'],
  ['Found', ({ patched, verdict }) => patched && verdict === 'attacked'],
  ['Rightly passed', ({ patched, verdict }) => !patched && verdict === 'clean'],
];

function table({ title, columns, rows, note }: Table): Markup {
  const cell = (content: Cell): Content =>
    typeof content === 'string' ? plain(content) : html`${content[0]} <small>${content[1]}</small>`;
  const line = ([name = '', ...cells]: readonly Cell[]): Markup =>
    cells.length === 0
      ? html`<tr class="group"><th colspan="${columns.length}"><span>${cell(name)}</span></th></tr>\n`
      : html`<tr><th scope="row">${cell(name)}</th>${cells.map((content) => html`<td>${cell(content)}</td>`)}</tr>\n`;
  return html`<h3>${plain(title)}</h3><div class="scroll" tabindex="0" role="region" aria-label="${title}"><table>
<thead><tr>${columns.map((name) => html`<th scope="col">${name}</th>`)}</tr></thead><tbody>${rows.map(line)}</tbody></table></div>
${note && html`<p class="footnote">${note}</p>`}`;
}

function charts({ patched, clean }: DefenceResult): Content {
  const drawn = patched.filter(({ roc }) => roc.length > 0);
  if (!clean || drawn.length === 0) return false;
  const sets = new Map(drawn.map((group) => [`${group.by} ${group.name}`, group]));
  return html`<h3>ROC curves</h3><p class="aside">The share of patches found, as the threshold falls. Dots mark the verdicts.</p>
<div class="charts">${[...sets.values()].map((one) =>
    rocChart(
      one.by === 'all' ? 'all patches' : plain(groupName(one)),
      drawn.filter(({ by, name }) => by === one.by && name === one.name),
      clean.flagged.value,
    ),
  )}</div>`;
}

function details(defence: DefenceResult, place: number, all: readonly DefenceResult[]): Markup {
  const body = html`${charts(defence)}${detailTables(defence).map(table)}`;
  if (all.length === 1) return body;
  return html`<details class="more"${place === 0 && html` open`}><summary>${defence.name}</summary>${body}</details>\n`;
}

function card({ preview, width, height, file, caption, truth, found, score }: Specimen): Markup {
  return html`<article><svg class="photo" role="img" viewBox="0 0 ${width} ${height}"><title>${plain(caption)}</title>
<image href="${preview.uri}" width="${width}" height="${height}" preserveAspectRatio="none"/>${outlines('halo', [...truth, ...found])}${outlines('truth', truth)}${outlines('box', found)}</svg>
<div><h3><bdi>${plain(caption)}</bdi></h3><p>${score !== null && html`Score <b>${thresholdText(score)}</b>`}<small><bdi>${plain(basename(file))}</bdi></small></p></div></article>\n`;
}

function examples(specimens: readonly Specimen[], { name, threshold }: DefenceResult): Markup {
  const galleries = GALLERIES.map(([title, holds]) => {
    const shown = specimens.filter(holds);
    return shown.length > 0 && html`<h3>${title}</h3><div class="grid">${shown.map(card)}</div>`;
  });
  return html`<section id="examples"><h2>Examples</h2>
<p class="aside">The first few of each sort, as “${name}” saw them${threshold !== null && ` at a threshold of ${thresholdText(threshold)}`}. A solid red box is the screen's, and a dashed blue one is the patch's or the sticker's. <code>records.jsonl</code> has every image.</p>
${galleries}</section>`;
}

export function renderEvaluation(evaluation: Evaluation, specimens: readonly Specimen[]): string {
  const { defences, warnings, photos, settings } = evaluation;
  const given = Object.entries(settings)
    .map(([name, value]): [string, string] => [name, [value ?? []].flat().join(', ')])
    .filter(([, value]) => value !== '');
  return String(html`${pageHead(headline(evaluation), STYLES)}<body><main>
<header><h1>${headline(evaluation)}</h1><p>${photosSentence(photos)}</p>
<p class="caveat">These figures hold for the patches that were tested. An attacker who knows of the screen may do better.</p>
<nav><span>A ragproof evaluation</span><a href="#results">Results</a><a href="#details">In detail</a><a href="#examples">Examples</a><a href="#settings">Settings</a></nav></header>
${warningSection(warnings)}
<section id="results"><h2>Results</h2>${summaryTables(evaluation).map(table)}</section>
<section id="details"><h2>In detail</h2>${defences.filter(({ clean }) => clean).map(details)}</section>
${examples(specimens, at(defences, 0))}
<section id="settings"><h2>Settings</h2>${definitions(given)}</section></main></body></html>\n`);
}
