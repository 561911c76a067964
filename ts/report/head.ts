import { createHash } from 'node:crypto';
import { html, type Markup } from './markup.js';

/** The start of a page that may use its own style sheet and pictures, and nothing else. */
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
