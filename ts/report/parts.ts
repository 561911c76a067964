/** What the pages have in common. */
import { createHash } from 'node:crypto';
import type { Box } from '../native/addon.js';
import { type Gated, gatesOf } from './gates.js';
import { type Content, html, type Markup } from './markup.js';

/** The start of a page that may use its own style sheet and images, and nothing else. */
export function pageHead(title: string, styles: Markup): Markup {
  const styleHash = createHash('sha256').update(String(styles)).digest('base64');
  return html`<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'sha256-${styleHash}'; base-uri 'none'; form-action 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>ragproof: ${title}</title>
<link rel="icon" href="data:,">
<style>${styles}</style></head>`;
}

export function bullets(items: readonly string[]): Content {
  return items.length > 0 && html`<ul>${items.map((item) => html`<li>${item}</li>`)}</ul>`;
}

export function definitions(entries: readonly (readonly [term: string, meaning: string])[]): Markup {
  return html`<dl class="pairs">${entries.map(([term, meaning]) => html`<dt>${term}</dt><dd>${meaning}</dd>`)}</dl>`;
}

/** Keeps each "ε = 8/255" on one line. */
export function sentence(text: string): Content {
  return text
    .split(/(ε = \d{1,3}\/255)/)
    .map((part, index) => (index % 2 ? html`<span class="whole">${part}</span>` : part));
}

export function gateLines(report: Gated): Content {
  return gatesOf(report).map(
    ({ flag, verdict, reason }) => html`<p class="gate ${verdict}"><b>${flag} ${verdict}.</b> ${sentence(reason)}</p>`,
  );
}

export function warningSection(warnings: readonly string[]): Content {
  if (warnings.length === 0) return false;
  return html`<section id="warnings"><h2>Reasons to doubt these figures</h2>${bullets(warnings)}</section>`;
}

/** To draw over an image, in its own coordinates. */
export function outlines(kind: string, boxes: readonly Box[]): Content {
  return boxes.map(
    ([x, y, wide, high]) => html`<rect class="${kind}" x="${x}" y="${y}" width="${wide}" height="${high}"/>`,
  );
}
