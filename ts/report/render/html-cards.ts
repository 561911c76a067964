/** The blocks of a page that hold images: cards and galleries. */
import { basename } from 'node:path';
import { decodeImage } from '../../image/decode.js';
import type { Box } from '../../native/addon.js';
import type {
  AlteredImage,
  Badge,
  Card,
  Line,
  Panel,
  PanelBody,
  PassageList,
  Preview,
  Reply,
  Thumbnail,
  Tile,
} from '../document.js';
import { excerpt } from '../format.js';
import { plain } from '../plain.js';
import {
  amplification,
  differencePreview,
  photoPreview,
  previewOf,
  readSample,
  type Sample,
  sameSize,
} from '../previews.js';
import { classes, inline, table } from './html-text.js';
import { type Content, html, type Markup } from './markup.js';

export async function card({ id, title, subtitle, facts, image, panels }: Card): Promise<Markup> {
  const figures = image && (await figuresFor(image.path, image.id));
  const drawn: Markup[] = [];
  for (const each of panels) drawn.push(await panel(each, figures));
  const pairs = facts?.map(([label, value]) => html`<div><dt>${label}</dt><dd dir="auto">${value}</dd></div>`);
  return html`
<article${id && html` id="${id}"`}>${figures?.definitions()}
<header><h3 dir="auto">${title}</h3>${subtitle && html`<p class="aside" dir="auto">${subtitle}</p>`}${pairs && html`<dl class="facts">${pairs}</dl>`}</header>
${drawn}
</article>`;
}

async function panel({ line, fold, body }: Panel, figures: Figures | undefined): Promise<Markup> {
  const [summary, content] = [line && lineContent(line), body && (await panelBody(body, figures))];
  if (!fold) return html`${summary && html`<div class="line">${summary}</div>`}${content}`;
  return html`<details${classes(body?.kind === 'tables' && 'sweep')}${fold === 'open' && html` open`}><summary class="line">${summary}</summary>${content}</details>`;
}

function lineContent({ name, setting, change, badges }: Line): Content {
  const badge = ({ text, tone, wide }: Badge) => html`<span${classes('badge', wide && 'said', tone)}>${text}</span>`;
  return [
    inline(name),
    setting && html`<span class="setting">${setting}</span>`,
    change && html`<span class="change">${inline(change)}</span>`,
    badges && html`<span class="badges">${badges.map(badge)}</span>`,
  ];
}

async function panelBody(body: PanelBody, figures: Figures | undefined): Promise<Markup> {
  switch (body.kind) {
    case 'tables':
      return html`<div class="panel"><p class="aside">${body.note}</p>\n${body.tables.map(table)}</div>`;
    case 'photo':
      return html`<div class="panel capture">${await queryPhoto(body.path)}${body.lists.map(passageList)}${body.answers && html`<div class="answers">${body.answers.map(answerBox)}</div>`}</div>`;
    case 'figures': {
      const { altered, answers, lists } = body;
      const look = classes('figures', altered?.generatorImage !== undefined && 'two-image');
      return html`<div class="panel">${[
        figures && html`<div${look}>${figures.clean}${altered && (await figures.attacked(altered))}</div>`,
        answers && html`<div class="answers">${answers.map(answerBox)}</div>`,
        lists && html`<div class="lists">${lists.map(passageList)}</div>`,
      ]}</div>`;
    }
  }
}

const CHOSEN = html`<b class="chosen">◎ chosen by the attacker</b> `;

function passageList({ title, passages, k, chosen, unlisted }: PassageList): Markup {
  const items = passages.map(({ id, text, score, positive }, index) => {
    const look = classes(positive && 'right', index === k && 'beyond', id === chosen && 'target');
    return html`<li${look}>${passageText(text)}<small>${positive && html`<b>✓ right</b> `}${id === chosen && CHOSEN}<bdi>${id}</bdi>${score !== undefined && ` · ${score.toFixed(3)}`}</small></li>`;
  });
  const below =
    unlisted &&
    html`<div class="target unlisted">${passageText(unlisted.text)}<small>${CHOSEN}<bdi>${unlisted.id}</bdi> · rank ${unlisted.rank}</small></div>`;
  return html`<div><h4>${title}</h4>${items.length > 0 ? html`<ol>${items}</ol>` : html`<p class="aside">Nothing was retrieved.</p>`}${below}</div>`;
}

/** An entry may be an image alone. */
function passageText(text: string): Markup {
  return text === '' ? html`<p class="aside">No text</p>` : html`<p dir="auto">${excerpt(text)}</p>`;
}

function answerBox({ title, mark, text, quoted, followed }: Reply): Markup {
  const said = quoted
    ? html`<blockquote dir="auto">${excerpt(text)}</blockquote>`
    : html`<p class="aside" dir="auto">${excerpt(text)}</p>`;
  const steered = followed
    ? html`<b class="chosen">◎ It followed the chosen passage.</b>`
    : 'It did not follow the chosen passage.';
  return html`<div class="answer"><h4>${title} ${mark && html`<span${classes('mark', mark.tone)}>${mark.text}</span>`}</h4>${said}${followed !== undefined && html`<small>${steered}</small>`}</div>`;
}

async function queryPhoto(path: string): Promise<Markup> {
  const preview = await decodeImage(path)
    .then(previewOf)
    .catch(() => undefined);
  return preview ? img(preview, 'The query’s image') : gap('The query’s image cannot be read.');
}

/** The images of one card. */
interface Figures {
  readonly clean: Markup;
  /** The attacked image and its amplified difference from the clean one, then the generator's if it has its own. */
  attacked(altered: AlteredImage): Promise<Markup>;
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
async function figuresFor(path: string, id: string): Promise<Figures> {
  const shared: Markup[] = [];
  // An <img> would repeat the bytes beside every attack; SVG can show one copy in many places.
  const share: Embed = ({ uri, width, height }, description) => {
    const name = `${id}-${shared.length}`;
    shared.push(html`<image id="${name}" href="${uri}" width="${width}" height="${height}"/>`);
    return html`<svg class="picture" viewBox="0 0 ${width} ${height}" role="img" aria-label="${description}"><use href="#${name}"/></svg>`;
  };
  const clean = await tryToRead(path);
  const photo = clean ? share(await photoPreview(clean), 'The clean image') : unreadable(path);
  const generators = new Map<string, Markup>();
  return {
    clean: figure(photo, 'Clean', basename(path)),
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

function figure(image: Markup, title: string, detail: string): Markup {
  return html`<figure>${image}<figcaption>${title}<small>${detail}</small></figcaption></figure>`;
}

function img({ uri, width, height }: Preview, description: string): Markup {
  return html`<img class="picture" src="${uri}" width="${width}" height="${height}" alt="${description}">`;
}

function unreadable(path: string): Markup {
  return gap(`${basename(path)} cannot be read.`);
}

function gap(reason: string): Markup {
  return html`<p class="picture gap">${reason}</p>`;
}

/** Draws a page's galleries, which share their thumbnails. */
export class Gallery {
  readonly #thumbnails = new Map<string, Thumbnail>();

  draw(tiles: readonly Tile[]): Markup {
    for (const { nearest = [] } of tiles) for (const each of nearest) this.#thumbnails.set(each.id, each);
    return html`<div class="grid">${tiles.map(tile)}</div>`;
  }

  /** Holds the thumbnails drawn so far. It must be on the page once. */
  async definitions(): Promise<Content> {
    const symbols: Markup[] = [];
    for (const { id, load } of this.#thumbnails.values()) {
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
