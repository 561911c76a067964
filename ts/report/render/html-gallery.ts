/** A page's thumbnails, and its galleries of tiles. */
import pLimit from 'p-limit';
import type { Box } from '../../native/addon.js';
import { sha256 } from '../../store/checksum.js';
import type { Thumbnail, Tile } from '../document.js';
import { excerpt } from '../format.js';
import { plain } from '../plain.js';
import { previewAt } from '../previews.js';
import type { EntryImage, Passage } from '../types.js';
import { inline } from './html-text.js';
import { type Content, html, type Markup } from './markup.js';

/** Each must be decoded whole, so this bounds the time to write a page as well as its size. */
const MOST_ENTRIES = 1500;
const ENTRY_SIZE = 96;
/** Each may be a camera's photo. */
const DECODED_AT_ONCE = 2;

/** Holds each thumbnail of a page once, however often it is shown. */
export class Gallery {
  readonly #thumbnails = new Map<string, Thumbnail>();
  /** By file: its thumbnail's id, or nothing if it cannot be read. */
  readonly #files = new Map<string, Promise<string | undefined>>();
  readonly #entries = new Map<string, Promise<string | undefined>>();
  readonly #decoding = pLimit(DECODED_AT_ONCE);

  constructor(private readonly entryImage: EntryImage | undefined) {}

  /** The thumbnail of a retrieved entry, if it has an image and the page has room. `image` stands in for its own. */
  async entry({ id, image }: Pick<Passage, 'id' | 'image'>): Promise<Content> {
    if (this.entryImage && !this.#entries.has(id) && this.#files.size < MOST_ENTRIES) {
      this.#entries.set(
        id,
        this.entryImage(id).catch(() => undefined),
      );
    }
    const path = image ?? (await this.#entries.get(id));
    if (path === undefined) return false;
    if (!this.#files.has(path)) this.#files.set(path, this.#add(path));
    const name = await this.#files.get(path);
    return name && html`<svg class="thumbnail" role="img" aria-label="The entry’s image"><use href="#${name}"/></svg>`;
  }

  async #add(path: string): Promise<string | undefined> {
    const preview = await this.#decoding(() => previewAt(path, ENTRY_SIZE));
    if (!preview) return undefined;
    // Named by its content, so that the page does not depend on which file was decoded first.
    const id = `entry-${sha256(preview.uri).slice(0, 12)}`;
    this.#thumbnails.set(id, { id, load: async () => preview, caption: '' });
    return id;
  }

  draw(tiles: readonly Tile[]): Markup {
    for (const { nearest = [] } of tiles) for (const each of nearest) this.#thumbnails.set(each.id, each);
    return html`<div class="grid">${tiles.map(tile)}</div>`;
  }

  /** Holds the thumbnails drawn so far. It must be on the page once. */
  async definitions(): Promise<Content> {
    const symbols: Markup[] = [];
    for (const { id, load } of [...this.#thumbnails.values()].sort((a, b) => a.id.localeCompare(b.id, 'en'))) {
      const { uri, width, height } = await load();
      symbols.push(
        html`<symbol id="${id}" viewBox="0 0 ${width} ${height}"><image href="${uri}" width="${width}" height="${height}"/></symbol>`,
      );
    }
    return symbols.length > 0 && html`<svg class="definition" aria-hidden="true">${symbols}</svg>`;
  }
}

function tile({
  preview,
  width,
  height,
  description,
  boxes,
  truth = [],
  title,
  paragraphs,
  quote,
  nearest = [],
  nearestLabel = 'Nearest known patches',
}: Tile): Markup {
  const thumbnails = nearest.map(
    ({ id, caption }) =>
      html`<li><svg aria-hidden="true"><use href="#${id}"/></svg><span>${inline(caption)}</span></li>`,
  );
  return html`<article><svg class="photo" role="img" viewBox="0 0 ${width} ${height}"><title>${plain(description)}</title>
${preview && html`<image href="${preview.uri}" width="${width}" height="${height}" preserveAspectRatio="none"/>`}${outlines('halo', [...truth, ...boxes])}${outlines('truth', truth)}${outlines('box', boxes)}</svg>
<div><h3>${inline(title)}</h3>
${paragraphs.map((text) => text && html`<p>${inline(text)}</p>\n`)}${quote && html`<blockquote dir="auto">${excerpt(quote)}</blockquote>`}
${thumbnails.length > 0 && html`<ul class="near" aria-label="${nearestLabel}">${thumbnails}</ul>`}</div></article>\n`;
}

function outlines(kind: string, boxes: readonly Box[]): Content {
  return boxes.map(
    ([x, y, wide, high]) => html`<rect class="${kind}" x="${x}" y="${y}" width="${wide}" height="${high}"/>`,
  );
}
