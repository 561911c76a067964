/** Labels, signs, price tags, number plates and barcodes. */
import { range } from '../../base/arrays.js';
import type { Draws } from '../../base/draws.js';
import { bars } from './codes.js';
import {
  type Area,
  drawing,
  filled,
  fitted,
  OUTLINES,
  type Palette,
  palette,
  part,
  polygon,
  rectangle,
  stroked,
} from './drawing.js';
import { digits, initials, type Pen, pen, words } from './lettering.js';

const WIDTH = 224;

interface Sheet extends Palette {
  readonly draws: Draws;
  readonly area: Area;
  readonly write: Pen;
}

function lines({ write }: Sheet, texts: readonly string[], area: Area, colour: string): string[] {
  return texts.map((text, row) => write(text, part(area, 0, row / texts.length, 1, 1 / texts.length), colour));
}

function phrases(draws: Draws, count: number, length: number): string[] {
  return range(count).map(() => words(draws, length));
}

function sign(sheet: Sheet): string[] {
  const { draws, area, ground, ink } = sheet;
  const corners = `rx="${draws.pick([0, 0, 14])}"`;
  const border = rectangle(part(area, 0.04, 0.05), 'none', `stroke="${ink}" stroke-width="4" ${corners}`);
  const text = lines(sheet, phrases(draws, draws.whole(1, 3), 1), part(area, 0.1, 0.12), ink);
  return [rectangle(area, ground, corners), draws.pick([border, '']), ...text];
}

function notice(sheet: Sheet): string[] {
  const { draws, area, accent, write } = sheet;
  const rows = draws.whole(2, 9);
  return [
    rectangle(area, draws.pick(['#fff', '#f4efe1', '#ddd', '#fff6a0'])),
    rectangle(part(area, 0, 0, 1, 0.28), accent()),
    write(words(draws, 1), part(area, 0.08, 0.03, 0.84, 0.22), draws.pick(['#fff', '#000'])),
    ...lines(sheet, phrases(draws, rows, Math.ceil(rows / 2) + 1), part(area, 0.06, 0.33, 0.88, 0.62), '#222'),
  ];
}

function priceTag(sheet: Sheet): string[] {
  const { draws, area, ground, ink, write } = sheet;
  const tag = 'M-50 0L-32-50H50V50H-32Z';
  const outline = draws.pick([tag, OUTLINES.square, OUTLINES.disc, polygon(draws.whole(10, 20), 0.8)]);
  const price = draws.pick([`$${draws.whole(1, 99)}.${digits(draws, 2)}`, `-${5 * draws.whole(1, 15)}%`]);
  return [
    fitted(area, filled(outline, ground)),
    write(words(draws, 1), part(area, 0.27, 0.2, 0.46, 0.18), ink),
    write(price, part(area, 0.15, 0.38, 0.7, 0.38), ink),
  ];
}

function barcode({ draws, area, write }: Sheet): string[] {
  const top = draws.pick([0.08, 0.3]);
  return [
    rectangle(area, draws.pick(['#fff', '#fff', '#eee8d8', '#fe6'])),
    top > 0.1 ? write(words(draws, 2), part(area, 0.06, 0.04, 0.88, 0.22), '#000') : '',
    bars(draws, part(area, 0.07, top, 0.86, 0.76 - top)),
    write(digits(draws, draws.whole(8, 13)), part(area, 0.07, 0.78, 0.86, 0.18), '#000'),
  ];
}

function numberPlate({ draws, area, ground, ink, write }: Sheet): string[] {
  const plate = { ...area, height: draws.whole(56, 90) };
  const text = `${initials(draws, draws.whole(1, 3))}${draws.pick([' ', '-'])}${digits(draws, draws.whole(2, 4))}`;
  return [rectangle(plate, ground, 'rx="8"'), write(text, part(plate, 0.06, 0.1), ink)];
}

function roadSign({ draws, area, write }: Sheet): string[] {
  const square = { ...area, width: area.height };
  const [outline, fill, rim, ink, text] = draws.pick([
    [OUTLINES.disc, '#fff', '#d11', '#111', `${10 * draws.whole(1, 12)}`],
    [polygon(8, 1, 0.5), '#c11', '#fff', '#fff', words(draws, 1).toUpperCase()],
    [polygon(4), '#fc0', '#111', '#111', draws.pick(['!', words(draws, 1)])],
    [OUTLINES.rounded, '#15b', '#fff', '#fff', initials(draws, 1)],
  ] as const);
  const border = stroked(outline, rim, outline === OUTLINES.disc ? 12 : 3, 'transform="scale(.89)"');
  return [fitted(square, filled(outline, fill), border), write(text, part(square, 0.2, 0.24), ink)];
}

/** Words with nothing behind them, as on a meme or a watermark. */
function caption(sheet: Sheet): string[] {
  const { draws, area, ground, ink } = sheet;
  const texts = phrases(draws, draws.whole(2, 3), 1);
  const inside = part(area, 0.04, 0.04);
  const shadow = { ...inside, x: inside.x + 3, y: inside.y + 3 };
  return [...lines(sheet, texts, shadow, ground), ...lines(sheet, texts, inside, ink)];
}

export function label(draws: Draws): string {
  const area = { x: 0, y: 0, width: WIDTH, height: draws.pick([WIDTH, draws.whole(110, WIDTH)]) };
  const design = draws.pick([sign, sign, notice, notice, priceTag, barcode, barcode, numberPlate, roadSign, caption]);
  return drawing(WIDTH, area.height, ...design({ ...palette(draws), draws, area, write: pen(draws) }));
}
