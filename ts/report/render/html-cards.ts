/** A page's queries: their cards, and the example that it opens with. */
import { basename } from 'node:path';
import type {
  AlteredImage,
  Badge,
  Card,
  Example,
  Line,
  Panel,
  PanelBody,
  PassageList,
  Preview,
  Reply,
} from '../document.js';
import { excerpt } from '../format.js';
import {
  amplification,
  differencePreview,
  photoPreview,
  previewAt,
  readSample,
  type Sample,
  sameSize,
} from '../previews.js';
import type { Passage } from '../types.js';
import type { Gallery } from './html-gallery.js';
import { classes, inline, table } from './html-text.js';
import { type Content, html, type Markup } from './markup.js';

export async function card(
  { id, title, subtitle, facts, image, panels, facets }: Card,
  gallery: Gallery,
): Promise<Markup> {
  const figures = image && (await figuresFor(image.path, image.id));
  const drawn: Markup[] = [];
  for (const each of panels) drawn.push(await panel(each, figures, gallery));
  const pairs = facts?.map(([label, value]) => html`<div><dt>${label}</dt><dd dir="auto">${value}</dd></div>`);
  return html`
<article${id && html` id="${id}"`}${facets && html` data-facets="${JSON.stringify(facets)}"`}>${figures?.definitions()}
<header><h3 dir="auto">${title}</h3>${subtitle && html`<p class="aside" dir="auto">${subtitle}</p>`}${pairs && html`<dl class="facts">${pairs}</dl>`}</header>
${drawn}
</article>`;
}

async function panel(
  { line, fold, body, attack }: Panel,
  figures: Figures | undefined,
  gallery: Gallery,
): Promise<Markup> {
  const [summary, content] = [line && lineContent(line), body && (await panelBody(body, figures, gallery))];
  const tag = attack !== undefined && html` data-attack="${attack}"`;
  if (!fold) return html`${summary && html`<div class="line"${tag}>${summary}</div>`}${content}`;
  return html`<details${classes(body?.kind === 'tables' && 'sweep')}${fold === 'open' && html` open`}${tag}><summary class="line">${summary}</summary>${content}</details>`;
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

async function panelBody(body: PanelBody, figures: Figures | undefined, gallery: Gallery): Promise<Markup> {
  const listsOf = (lists: readonly PassageList[]) => Promise.all(lists.map((each) => passageList(each, gallery)));
  switch (body.kind) {
    case 'tables':
      return html`<div class="panel"><p class="aside">${body.note}</p>\n${body.tables.map(table)}</div>`;
    case 'photo':
      return html`<div class="panel capture">${await picture(body.path, 'The query’s image')}${await listsOf(body.lists)}${body.answers && html`<div class="answers">${body.answers.map(answerBox)}</div>`}</div>`;
    case 'figures': {
      const { altered, answers, lists } = body;
      const look = classes('figures', altered?.generatorImage !== undefined && 'two-image');
      return html`<div class="panel">${[
        figures && html`<div${look}>${figures.clean}${altered && (await figures.attacked(altered))}</div>`,
        answers && html`<div class="answers">${answers.map(answerBox)}</div>`,
        lists && html`<div class="lists">${await listsOf(lists)}</div>`,
      ]}</div>`;
    }
  }
}

export async function example({ title, photo, sides }: Example, gallery: Gallery): Promise<Markup> {
  const drawn: Markup[] = [];
  for (const { title, image, list, answer } of sides) {
    drawn.push(
      html`<div class="side"><figure><figcaption>${title}</figcaption>${await picture(image, title)}</figure><div>${await passageList(list, gallery)}${answer && answerBox(answer)}</div></div>`,
    );
  }
  return html`<div id="example"><div class="asked">${photo && (await picture(photo, 'The query’s image'))}<p>${inline(title)}</p></div>${drawn}</div>`;
}

async function passageList(list: PassageList, gallery: Gallery): Promise<Markup> {
  const { title, passages, k, chosen, chosenLabel = 'chosen by the attacker', unlisted } = list;
  const label = html`<b class="chosen">◎ ${chosenLabel}</b> `;
  const entry = async (passage: Pick<Passage, 'id' | 'text' | 'image'>, remarks: Content): Promise<Markup> => {
    // An entry may be an image alone.
    const text = passage.text !== '' && html`<p dir="auto">${excerpt(passage.text)}</p>`;
    return html`${await gallery.entry(passage)}<div>${text}<small>${remarks}</small></div>`;
  };
  const items = passages.map(async (passage, index) => {
    const { id, score, positive, sameGroup } = passage;
    const look = classes(
      positive && (sameGroup ? 'related' : 'right'),
      index === k && 'beyond',
      id === chosen && 'target',
    );
    const remarks = html`${positive && html`<b>${sameGroup ? '≈ same group' : '✓ right'}</b> `}${id === chosen && label}<bdi>${id}</bdi>${score !== undefined && ` · ${score.toFixed(3)}`}`;
    return html`<li${look}>${await entry(passage, remarks)}</li>`;
  });
  const listed =
    items.length > 0 ? html`<ol>${await Promise.all(items)}</ol>` : html`<p class="aside">Nothing was retrieved.</p>`;
  const below =
    unlisted &&
    html`<div class="target unlisted">${await entry(unlisted, html`${label}<bdi>${unlisted.id}</bdi> · rank ${unlisted.rank}`)}</div>`;
  return html`<div><h4>${title}</h4>${listed}${below}</div>`;
}

async function picture(path: string, description: string): Promise<Markup> {
  const preview = await previewAt(path);
  return preview ? img(preview, description) : unreadable(path);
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
