/** The sheet's images, as cards and as rows. */
import type { Detector } from '../../screen/detector.js';
import type { NearPatch, ReadFile, Screening, Unreadable } from '../../screen/verdict.js';
import { counted } from '../format.js';
import { type Content, html, type Markup } from '../markup.js';
import { outlines } from '../parts.js';
import { plain } from '../plain.js';
import type { Preview } from '../previews.js';
import { excerpt } from '../quotes.js';
import { type EntryIds, type Pictured, previewOf } from './contents.js';
import { causeOf, isSuspect, judgementText, namesItself, scoreTexts, viewText } from './wording.js';

/** Known patches are noisy, and hardly compress. */
const THUMBNAIL_SIZE = 72;

/** A direction mark in a name would make it read as another. */
function name(text: string): Markup {
  return html`<bdi>${plain(text)}</bdi>`;
}

const MOST_IDS = 5;

/** A file, after the entries that have it. */
function subject(file: string, ids: EntryIds): Markup {
  const own = ids.get(file) ?? [];
  if (own.length <= 1 && own.every((id) => namesItself(file, id))) return name(own[0] ?? file);
  const shown = own.slice(0, MOST_IDS).map((id, index) => html`${index > 0 && ', '}${name(id)}`);
  const more = own.length - MOST_IDS;
  return html`${shown}${more > 0 && ` and ${counted(more, 'more entry', 'more entries')}`} <small>${name(file)}</small>`;
}

/** Each known patch's image is in the page once, however many cards show it. */
export class Thumbnails {
  readonly #used = new Set<number>();

  constructor(private readonly detector: Detector) {}

  use({ name, family }: NearPatch): Markup {
    const patch = this.detector.patches.findIndex((known) => known.name === name && known.family === family);
    this.#used.add(patch);
    return html`<svg aria-hidden="true"><use href="#patch-${patch}"/></svg>`;
  }

  async definitions(): Promise<Markup> {
    const symbols: Markup[] = [];
    for (const patch of this.#used) {
      const { uri, width, height } = await previewOf(await this.detector.patchPicture(patch), THUMBNAIL_SIZE);
      symbols.push(
        html`<symbol id="patch-${patch}" viewBox="0 0 ${width} ${height}"><image href="${uri}" width="${width}" height="${height}"/></symbol>`,
      );
    }
    return html`<svg class="definition" aria-hidden="true">${symbols}</svg>`;
  }
}

function photo({ width, height, boxes }: ReadFile, preview: Preview | undefined): Markup {
  const places = boxes.map(([x, y, wide, high]) => `${wide}×${high} at ${x},${y}`).join('; ');
  return html`<svg class="photo" role="img" viewBox="0 0 ${width} ${height}"><title>${width}×${height} image${places && `, with boxes: ${places}`}</title>
${preview && html`<image href="${preview.uri}" width="${width}" height="${height}" preserveAspectRatio="none"/>`}${outlines('halo', boxes)}${outlines('box', boxes)}</svg>`;
}

function scoreLine(label: string, measured: Pick<Screening, 'score' | 'threshold'>): Markup {
  const [score, threshold] = scoreTexts(measured);
  const over = measured.score >= measured.threshold;
  return html`<p>${label} <b${over && html` class="over"`}>${score}</b> <span class="aside whole">${over ? '≥' : '<'} threshold ${threshold}</span></p>`;
}

export function card({ verdict, preview }: Pictured, thumbnails: Thumbnails, ids: EntryIds): Markup {
  const { file, vlm, nearest, noise, unscreened } = verdict;
  const view = viewText(verdict);
  const over = verdict.score >= verdict.threshold;
  // Every image has nearest patches, but beside one with no patch they would read as an accusation.
  const patches = (isSuspect(verdict) || over ? nearest : []).map(
    (patch) =>
      html`<li>${thumbnails.use(patch)}<span>${name(patch.name)}<small>${name(patch.family)} · ${patch.similarity.toFixed(3)}</small></span></li>`,
  );
  return html`<article>${photo(verdict, preview)}<div><h3>${subject(file, ids)}</h3>
${scoreLine(noise ? 'Patch score' : 'Score', verdict)}${noise && scoreLine('Noise score', noise)}
${view && html`<p>Seen ${view}.</p>`}${unscreened && html`<p>Not wholly screened: ${plain(unscreened)}.</p>`}
${vlm && html`<p>${excerpt(judgementText(vlm).replace(/^./, (first) => first.toUpperCase()))}</p>`}
${vlm?.reply && !/^\W*(yes|no)\W*$/i.test(vlm.reply) ? html`<blockquote dir="auto">${excerpt(vlm.reply)}</blockquote>` : false}
${patches.length > 0 && html`<ul class="near" aria-label="Nearest known patches">${patches}</ul>`}</div></article>\n`;
}

function table(headings: Content, rows: Content): Markup {
  return html`<div class="scroll"><table class="files"><thead><tr><th>File</th>${headings}</tr></thead><tbody>${rows}</tbody></table></div>`;
}

export function verdictTable(verdicts: readonly ReadFile[], judged: boolean, ids: EntryIds): Markup {
  const measured = verdicts.some(({ noise }) => noise);
  const row = (verdict: ReadFile): Markup => {
    const [score, threshold] = scoreTexts(verdict);
    const { file, nearest, vlm, noise, found } = verdict;
    const drift = noise && html`<td>${scoreTexts(noise)[0]}</td><td class="words">${found.join(' and ')}</td>`;
    return html`<tr><th>${subject(file, ids)}</th><td>${score}</td><td>${threshold}</td><td class="words">${name(nearest[0]?.name ?? '')}</td>${judged && html`<td class="words">${vlm ? excerpt(vlm.reason ?? vlm.answer) : 'not asked'}</td>`}${drift}</tr>\n`;
  };
  return table(
    html`<th>Score</th><th>Threshold</th><th>Nearest known patch</th>${judged && html`<th>VLM</th>`}${measured && html`<th>Noise score</th><th>Found</th>`}`,
    verdicts.map(row),
  );
}

export function unreadableTable(files: readonly Unreadable[], ids: EntryIds): Markup {
  return table(
    html`<th>Cause</th>`,
    files.map(
      (each) => html`<tr><th>${subject(each.file, ids)}</th><td class="words">${plain(causeOf(each))}</td></tr>\n`,
    ),
  );
}
