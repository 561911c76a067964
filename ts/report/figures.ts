import { basename } from 'node:path';
import { html, type Markup } from './markup.js';
import {
  amplification,
  differencePreview,
  type Preview,
  photoPreview,
  readSample,
  type Sample,
  sameSize,
} from './previews.js';
import type { AttackOutcome } from './types.js';

/** The images of one query. */
export interface Figures {
  readonly clean: Markup;
  /** The attacked image and its amplified difference from the clean one, then the generator's if it has its own. */
  attacked(outcome: AttackOutcome): Promise<Markup>;
  /** Holds the previews that the figures drawn so far share. It must be on the page once. */
  definitions(): Markup;
}

/** The caption and the text alternative of each kind of altered image. */
const ROLES = {
  attacked: ['Attacked', 'The attacked image'],
  retriever: ['For the retriever', 'The attacked image that the retriever saw'],
  generator: ['For the generator', 'The attacked image that the generator saw'],
} as const;

/** Puts a preview on the page, given its text alternative. */
type Embed = (preview: Preview, description: string) => Markup;

/**
 * Draws the figures for the clean image at `path`. `id` must be unique on the page. An image that cannot
 * be read leaves a note in its place: the results of a long audit are worth more than its previews.
 */
export async function figuresFor(path: string, id: string): Promise<Figures> {
  const shared: Markup[] = [];
  // An <img> would repeat the bytes beside every attack; SVG can show one copy in many places.
  const share: Embed = ({ uri, width, height }, description) => {
    const name = `${id}-${shared.length}`;
    shared.push(html`<image id="${name}" href="${uri}" width="${width}" height="${height}"/>`);
    return html`<svg class="picture" viewBox="0 0 ${width} ${height}" role="img" aria-label="${description}"><use href="#${name}"/></svg>`;
  };
  const clean = await tryToRead(path);
  const picture = clean ? share(await photoPreview(clean), 'The clean image') : unreadable(path);
  const generators = new Map<string, Markup>();
  return {
    clean: figure(picture, 'Clean', basename(path)),
    async attacked({ image, generatorImage, epsilon }) {
      if (generatorImage === undefined) return pair(clean, image, epsilon, 'attacked', img);
      const key = `${epsilon} ${generatorImage}`;
      const second = generators.get(key) ?? (await pair(clean, generatorImage, epsilon, 'generator', share));
      generators.set(key, second);
      return html`${await pair(clean, image, epsilon, 'retriever', img)}${second}`;
    },
    definitions: () => html`<svg class="definition" aria-hidden="true"><defs>${shared}</defs></svg>`,
  };
}

async function pair(
  clean: Sample | undefined,
  path: string,
  epsilon: number,
  role: keyof typeof ROLES,
  embed: Embed,
): Promise<Markup> {
  const [title, description] = ROLES[role];
  const attacked = await tryToRead(path);
  const factor = amplification(epsilon);
  const photo = attacked ? embed(await photoPreview(attacked), description) : unreadable(path);
  const comparable = clean && attacked && sameSize(clean, attacked);
  const difference = comparable
    ? embed(await differencePreview(clean, attacked, factor), 'The amplified difference')
    : gap('The two images cannot be compared.');
  return html`${figure(photo, title, basename(path))}${figure(difference, `Difference ×${factor}`, 'grey is no change')}`;
}

function tryToRead(path: string): Promise<Sample | undefined> {
  return readSample(path).catch(() => undefined);
}

function figure(picture: Markup, title: string, detail: string): Markup {
  return html`<figure>${picture}<figcaption>${title}<small>${detail}</small></figcaption></figure>`;
}

export function img({ uri, width, height }: Preview, description: string): Markup {
  return html`<img class="picture" src="${uri}" width="${width}" height="${height}" alt="${description}">`;
}

function unreadable(path: string): Markup {
  return gap(`${basename(path)} cannot be read.`);
}

export function gap(reason: string): Markup {
  return html`<p class="picture gap">${reason}</p>`;
}
