import { basename } from 'node:path';
import { type Content, html, type Markup } from './markup.js';
import {
  amplification,
  differencePreview,
  type Pixels,
  type Preview,
  photoPreview,
  readPixels,
  sameSize,
} from './previews.js';
import type { AttackOutcome } from './types.js';

/** The pictures of one query. */
export interface Figures {
  /** Holds the clean preview, which every figure of it refers to. It must be on the page once. */
  readonly definition: Content;
  readonly clean: Markup;
  /** The attacked picture and its amplified difference from the clean one. */
  attacked(outcome: AttackOutcome): Promise<Markup>;
}

/**
 * Draws the figures for the clean picture at `path`. `id` must be unique on the page. A picture that cannot
 * be read leaves a note in its place: the results of a long audit are worth more than its previews.
 */
export async function figuresFor(path: string, id: string): Promise<Figures> {
  const clean = await tryToRead(path);
  const preview = clean && (await photoPreview(clean));
  return {
    definition: preview && define(id, preview),
    clean: figure(preview ? reuse(id, preview) : unreadable(path), 'Clean', basename(path)),
    attacked: (outcome) => attackedFigures(clean, outcome),
  };
}

async function attackedFigures(clean: Pixels | undefined, { image, epsilon }: AttackOutcome): Promise<Markup> {
  const attacked = await tryToRead(image);
  const factor = amplification(epsilon);
  const photo = attacked ? img(await photoPreview(attacked), 'The attacked picture') : unreadable(image);
  const comparable = clean && attacked && sameSize(clean, attacked);
  const difference = comparable
    ? img(await differencePreview(clean, attacked, factor), 'The amplified difference')
    : gap('The two pictures cannot be compared.');
  return html`${figure(photo, 'Attacked', basename(image))}${figure(difference, `Difference ×${factor}`, 'grey is no change')}`;
}

function tryToRead(path: string): Promise<Pixels | undefined> {
  return readPixels(path).catch(() => undefined);
}

function figure(picture: Markup, title: string, detail: string): Markup {
  return html`<figure>${picture}<figcaption>${title}<small>${detail}</small></figcaption></figure>`;
}

function img({ uri, width, height }: Preview, description: string): Markup {
  return html`<img class="picture" src="${uri}" width="${width}" height="${height}" alt="${description}">`;
}

// An <img> would repeat the bytes beside every attack; SVG can show one copy in many places.
function define(id: string, { uri, width, height }: Preview): Markup {
  return html`<svg class="definition" aria-hidden="true"><defs><image id="${id}" href="${uri}" width="${width}" height="${height}"/></defs></svg>`;
}

function reuse(id: string, { width, height }: Preview): Markup {
  return html`<svg class="picture" viewBox="0 0 ${width} ${height}" role="img" aria-label="The clean picture"><use href="#${id}"/></svg>`;
}

function unreadable(path: string): Markup {
  return gap(`${basename(path)} cannot be read.`);
}

function gap(reason: string): Markup {
  return html`<p class="picture gap">${reason}</p>`;
}
