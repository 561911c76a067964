/** A document as one HTML file that needs no network. Its one script only sorts and filters. */
import { createHash } from 'node:crypto';
import { chunks } from '../../base/arrays.js';
import type { TaskOptions } from '../../base/task.js';
import { type Blocks, type Document, type Pair, type Shown, shownIn } from '../document.js';
import { FILTER_SCRIPT, FILTERS } from './filters.js';
import { card, example } from './html-cards.js';
import { bars, chart } from './html-charts.js';
import { Gallery } from './html-gallery.js';
import { inline, table } from './html-text.js';
import { type Content, html, type Markup } from './markup.js';
import { STYLES } from './styles.js';

/** Cards drawn at once, since decoding a large image keeps only one thread busy. */
const CARDS_AT_ONCE = 4;

interface Page {
  readonly gallery: Gallery;
  readonly task: TaskOptions;
}

/** The start of the navigation, which tells what kind of report a page is. */
export function pageLabel(name: string): Markup {
  return html`<span>A ragproof ${name}</span>`;
}

/** In pieces, to be written in order. */
export async function* toHtml(document: Document, task: TaskOptions = {}): AsyncIterable<string> {
  const { name, header, body } = document;
  const page = { gallery: new Gallery(document.entryImage), task };
  const links = shownIn('html', body).map(
    (block) => block.kind === 'section' && block.link && html`<a href="#${block.id}">${block.link}</a>`,
  );
  yield String(html`${head(document)}<body><main class="${name}"><header>`);
  yield* pieces(header, page);
  yield String(html`<nav>${pageLabel(name)}${links}</nav></header>\n`);
  yield* pieces(body, page);
  const script = isFiltered(body) && html`<script>${FILTER_SCRIPT}</script>`;
  yield String(html`${await page.gallery.definitions()}</main>${script}</body></html>\n`);
}

function findings(blocks: Blocks): string[] {
  return shownIn('html', blocks).flatMap((block) => {
    if (block.kind === 'finding') return block.text;
    return 'blocks' in block ? findings(block.blocks) : [];
  });
}

function isFiltered(blocks: Blocks): boolean {
  return shownIn('html', blocks).some((block) =>
    block.kind === 'cards' ? block.filtered : 'blocks' in block && isFiltered(block.blocks),
  );
}

function hashOf(source: Markup): string {
  return createHash('sha256').update(String(source)).digest('base64');
}

/** The page may use its own style sheet, script and images, and nothing else. */
function head({ name, header, body }: Document): Markup {
  const title = findings(header)[0] ?? name;
  const script = isFiltered(body) && html` script-src 'sha256-${hashOf(FILTER_SCRIPT)}';`;
  return html`<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'sha256-${hashOf(STYLES)}';${script} base-uri 'none'; form-action 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>ragproof: ${title}</title>
<link rel="icon" href="data:,">
<style>${STYLES}</style></head>`;
}

async function* pieces(blocks: Blocks, page: Page): AsyncIterable<string> {
  for (const block of shownIn('html', blocks)) {
    if (block.kind === 'cards') yield* cards(block, page);
    else if (block.kind === 'example') yield String(await example(block, page.gallery));
    else if ('blocks' in block) yield* container(block, page);
    else yield String(html`${leaf(block, page)}\n`);
  }
}

async function* cards(
  { cards: all, filtered }: Extract<Shown, { kind: 'cards' }>,
  { gallery, task }: Page,
): AsyncIterable<string> {
  const { signal, onProgress } = task;
  if (filtered) yield String(FILTERS);
  let done = 0;
  for (const batch of chunks(all, CARDS_AT_ONCE)) {
    signal?.throwIfAborted();
    for (const drawn of await Promise.all(batch.map((build) => card(build(), gallery)))) {
      signal?.throwIfAborted();
      yield String(drawn);
      onProgress?.({ label: 'Writing the report', done: ++done, total: all.length, unit: 'queries' });
    }
  }
}

async function* container(block: Extract<Shown, { blocks: Blocks }>, page: Page): AsyncIterable<string> {
  async function* between(start: Markup, end: Markup): AsyncIterable<string> {
    yield String(start);
    yield* pieces(block.blocks, page);
    yield `${end}\n`;
  }
  switch (block.kind) {
    case 'section':
      return yield* between(html`<section id="${block.id}"><h2>${block.title}</h2>`, html`</section>`);
    case 'fold':
      return yield* between(
        html`<details class="more"${block.open && html` open`}><summary>${block.title}</summary>`,
        html`</details>`,
      );
    case 'group':
      return yield* block.id ? between(html`<div id="${block.id}">`, html`</div>`) : pieces(block.blocks, page);
    case 'recap':
      return;
  }
}

function leaf(block: Exclude<Shown, { blocks: Blocks } | { kind: 'cards' | 'example' }>, { gallery }: Page): Content {
  switch (block.kind) {
    case 'finding':
      return html`<h1>${inline(block.text)}</h1>${block.more && html`<p class="lead">${inline(block.more)}</p>`}`;
    case 'gate':
      return html`<p class="gate ${block.verdict}"><b>${block.flag} ${block.verdict}.</b> ${inline(block.reason)}</p>`;
    case 'heading':
      return html`<h3>${block.text}</h3>`;
    case 'paragraph':
      return html`<p${block.style && html` class="${block.style}"`}>${inline(block.text)}</p>`;
    case 'callout':
      return html`<p class="callout"><b>${block.label}</b> ${block.text}</p>`;
    case 'step':
      return html`<div id="step"><p><b>What to do</b> ${block.text}</p>${block.command && html`<pre><code>${block.command}</code></pre>`}${block.measured.length > 0 && definitions(block.measured)}</div>`;
    case 'list':
      return [block.title && block.items.length > 0 && html`<h3>${block.title}</h3>`, bullets(block.items)];
    case 'lines':
      return bullets(block.items);
    case 'definitions':
      return definitions(block.entries);
    case 'warnings':
      if (block.items.length === 0) return false;
      return html`<section id="warnings"><h2>Reasons to doubt these figures</h2>${bullets(block.items)}</section>`;
    case 'table':
      return table(block);
    case 'legend': {
      const lists = block.lists.filter(({ entries }) => entries.length > 0);
      return html`<section class="legend">${lists.map(({ title, entries }) => html`<div><h2>${title}</h2>${definitions(entries)}</div>`)}</section>`;
    }
    case 'bars':
      return bars(block.bars);
    case 'charts':
      return html`<div class="charts">${block.charts.map(chart)}</div>`;
    case 'gallery':
      return gallery.draw(block.tiles);
  }
}

function bullets(items: readonly string[]): Content {
  return items.length > 0 && html`<ul>${items.map((item) => html`<li>${item}</li>`)}</ul>`;
}

function definitions(entries: readonly Pair[]): Markup {
  return html`<dl class="pairs">${entries.map(([term, meaning]) => html`<dt>${term}</dt><dd>${meaning}</dd>`)}</dl>`;
}
