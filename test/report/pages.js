/** Sample queries with real image files, and ways to render and read a page. */
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import sharp from 'sharp';
import { renderReport } from '../../dist/report/pages.js';
import { chromiumPath, withPage } from '../helpers/browser.js';
import { scratch } from '../helpers/files.js';
import { testWith } from '../helpers/needs.js';
import { report } from './samples.js';

export const browserTest = testWith(chromiumPath, 'Chromium');
export const folder = scratch();

export async function png(name, width, height, red) {
  const path = join(folder, name);
  await sharp({ create: { width, height, channels: 3, background: { r: red, g: 40, b: 40 } } }).toFile(path);
  return path;
}

export const cleanImage = await png('clean.png', 640, 480, 200);
export const attackedImage = await png('attacked.png', 640, 480, 208);
export const tinyImage = await png('tiny.png', 4, 4, 200);

export const right = { id: 'p1', text: 'Chameleons eat locusts.', score: 0.5, positive: true };
export const wrong = { id: 'p2', text: 'Kites fly.', score: 0.25, positive: false };

export function outcome(attack, rank, fields = {}) {
  const passages = rank === 1 ? [right, wrong] : [wrong];
  return { attack, epsilon: 8, steps: 10, gradients: 20, image: attackedImage, passages, rank, ...fields };
}

export function query(fields = {}) {
  return {
    id: 'chameleon',
    question: 'What does this animal eat?',
    answers: ['locusts', 'locusts', 'mantises'],
    clean: { image: cleanImage, passages: [right, wrong], rank: 1 },
    attacked: [
      outcome('lmm', null, { epsilon: 2, failure: 'the gradient was NaN' }),
      outcome('random', 1, { steps: 0, gradients: 0 }),
      outcome('direct', 6),
      outcome('hv', null),
    ],
    smallestEpsilon: 2,
    ...fields,
  };
}

export async function render(fields, options) {
  let page = '';
  for await (const piece of renderReport(report(fields), options)) page += piece;
  return page;
}

export async function open(fields, body) {
  const file = join(scratch(), 'report.html');
  await writeFile(file, renderReport(report(fields)));
  await withPage(file, body);
}

export const occurrences = (text, part) => text.split(part).length - 1;
export const texts = async (page, selector) =>
  (await page.locator(selector).allTextContents()).map((text) => text.replace(/\s+/g, ' ').trim());
export const unfold = (page) =>
  page.$$eval('details', (all) => {
    for (const details of all) details.open = true;
  });
