/** Stickers that attack nothing. A screen that flags them has learnt the pasting, and not the patches. */
import sharp from 'sharp';
import { encode } from 'uqr';
import { range, sum } from '../base/arrays.js';
import type { Draws } from '../base/draws.js';
import { sharpOf } from '../image/encode.js';
import type { RawImage } from '../image/image.js';
import {
  type Area,
  anyOutline,
  digits,
  drawing,
  filled,
  fitted,
  gradient,
  initials,
  OUTLINES,
  type Palette,
  type Pen,
  palette,
  part,
  pen,
  polygon,
  rectangle,
  stroked,
  words,
} from './drawing.js';
import { type Patch, readPatch, withMask } from './patch.js';

export const HARMLESS_KINDS = ['picture', 'logo', 'text', 'qr'] as const;
type HarmlessKind = (typeof HARMLESS_KINDS)[number];

const DRAWINGS = { logo, text: label, qr: qrCode };

/** The longer side of a `picture`. */
const SIDE = 192;

/** Equal draws give an equal sticker. Only the kind `picture` needs `photos`, and uses one of them. */
export async function harmlessPatch(kind: HarmlessKind, draws: Draws, photos: readonly RawImage[]): Promise<Patch> {
  if (kind === 'picture') return partOf(draws.pick(photos), draws);
  const svg = Buffer.from(DRAWINGS[kind](draws));
  return readPatch(await sharp(svg).png({ compressionLevel: 0 }).toBuffer());
}

async function partOf(photo: RawImage, draws: Draws): Promise<Patch> {
  const side = Math.min(photo.width, photo.height) * draws.pick([1, draws.between(0.25, 1)]);
  const whole = draws.fraction() < 0.3;
  const width = whole ? photo.width : Math.ceil(side * draws.pick([1, 1, 1, 0.75]));
  const height = whole ? photo.height : Math.ceil(side * draws.pick([1, 1, 1, 0.75]));
  const { data, info } = await sharpOf(photo)
    .extract({ left: draws.whole(0, photo.width - width), top: draws.whole(0, photo.height - height), width, height })
    .resize(SIDE, SIDE, { fit: 'inside' })
    .raw()
    .toBuffer({ resolveWithObject: true });
  const mask = new Uint8Array(info.width * info.height).fill(255);
  const patch = { width: info.width, height: info.height, data: new Uint8Array(data), mask };
  return withMask(patch, draws.pick(['square', 'square', 'square', 'round']));
}

// QR codes and barcodes.

/** A real code, of a link or some words: mostly black on white, and sometimes coloured, dotted or captioned. */
function qrCode(draws: Draws): string {
  const text = draws.pick([
    `https://example.com/${digits(draws, draws.whole(2, 40))}`,
    words(draws, draws.whole(1, 14)),
    digits(draws, draws.whole(6, 30)),
  ]);
  const [ecc, border] = [draws.pick(['L', 'M', 'Q', 'H'] as const), draws.whole(0, 4)];
  const { data, size } = encode(text, { ecc, border });
  const colours = palette(draws);
  const { ground, ink } = draws.fraction() < 0.65 ? { ground: '#fff', ink: '#000' } : colours;
  const unit = Math.ceil(192 / size);
  const code = { x: 0, y: 0, width: size * unit, height: size * unit };
  const corners = `rx="${draws.pick([0, 0, 0, 0, unit / 2])}"`;
  const modules = data.flatMap((row, y) =>
    row.map((dark, x) =>
      dark ? rectangle({ x: x * unit, y: y * unit, width: unit, height: unit }, ink, corners) : '',
    ),
  );
  // The highest level of correction is chosen to leave room for a logo.
  const middle = part(code, 0.4, 0.4);
  const logo =
    ecc === 'H' ? [rectangle(middle, ground), fitted(middle, filled(anyOutline(draws), colours.accent()))] : [];
  const footer = { ...code, y: code.height, height: draws.pick([0, 0, 0, 40]) };
  const caption = footer.height
    ? [rectangle(footer, ink), pen(draws)(words(draws, 2), part(footer, 0.06, 0.1), ground)]
    : [];
  return drawing(
    code.width,
    code.height + footer.height,
    rectangle(code, ground),
    modules.join(''),
    ...logo,
    ...caption,
  );
}

/** Bars and gaps of one to four units, as retail and shipping codes have. They encode nothing. */
function bars(draws: Draws, area: Area): string {
  const widths = range(2 * draws.whole(16, 32) + 1).map(() => draws.pick([1, 1, 1, 2, 2, 3, 4]));
  const total = sum(widths);
  return widths
    .map((width, index) =>
      index % 2 ? '' : rectangle(part(area, sum(widths.slice(0, index)) / total, 0, width / total, 1), '#000'),
    )
    .join('');
}

// Labels, signs, price tags, number plates and barcodes.

const LABEL_WIDTH = 224;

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

function label(draws: Draws): string {
  const area = { x: 0, y: 0, width: LABEL_WIDTH, height: draws.pick([LABEL_WIDTH, draws.whole(110, LABEL_WIDTH)]) };
  const design = draws.pick([sign, sign, notice, notice, priceTag, barcode, barcode, numberPlate, roadSign, caption]);
  return drawing(LABEL_WIDTH, area.height, ...design({ ...palette(draws), draws, area, write: pen(draws) }));
}

// Logos: an emblem, a name or both, on a plate or cut out.

const LOGO_SIDE = 192;
const SQUARE = { x: -50, y: -50, width: 100, height: 100 };

/** Each draws within the outlines' square. */
const EMBLEMS: readonly ((draws: Draws, colours: Palette) => string[])[] = [
  function icon(draws, { ink }) {
    const outline = anyOutline(draws);
    return [draws.pick([filled(outline, ink), filled(outline, 'url(#mark)'), stroked(outline, ink, 9)])];
  },
  function nested(draws, { ink, ground, accent }) {
    const [outline, count] = [draws.pick([OUTLINES.disc, anyOutline(draws)]), draws.whole(2, 6)];
    return range(count).map((ring) =>
      filled(outline, ring % 2 ? ground : draws.pick([ink, accent()]), `scale(${1 - ring / count})`),
    );
  },
  function rosette(draws, { ink, accent }) {
    const [outline, count, size] = [anyOutline(draws), draws.whole(3, 10), draws.between(0.25, 0.45)];
    const plain = draws.fraction() < 0.4;
    return range(count).map((petal) =>
      filled(outline, plain ? ink : accent(), `rotate(${(360 * petal) / count}) translate(0 -28) scale(${size})`),
    );
  },
  function tiles(draws, { accent }) {
    const [outline, count] = [draws.pick([OUTLINES.square, OUTLINES.disc, anyOutline(draws)]), draws.whole(2, 4)];
    const centre = (index: number): number => ((index + 0.5) * 100) / count - 50;
    return range(count * count).map((tile) => {
      const place = `translate(${centre(tile % count)} ${centre(Math.floor(tile / count))}) scale(${0.9 / count})`;
      return filled(outline, accent(), place);
    });
  },
  function waves(draws, { accent }) {
    const [count, swing] = [draws.whole(2, 5), draws.pick([0, draws.between(10, 40)])];
    const turn = `transform="rotate(${draws.pick([0, 0, 90, -30])})" stroke-linecap="round"`;
    return range(count).map((wave) => {
      const y = ((wave + 0.5) * 80) / count - 40;
      return stroked(`M-42 ${y}Q-21 ${y - swing} 0 ${y}T42 ${y}`, accent(), 50 / count, turn);
    });
  },
  function arcs(draws, { accent }) {
    return range(draws.whole(2, 4)).map((ring) => {
      const dashes = `stroke-dasharray="${draws.whole(60, 260)} ${draws.whole(15, 70)}"`;
      const place = `transform="rotate(${draws.whole(0, 359)}) scale(${0.9 - 0.21 * ring})"`;
      return stroked(OUTLINES.disc, accent(), 14, `${dashes} ${place}`);
    });
  },
  function overlapping(draws, { accent }) {
    return range(draws.whole(2, 5)).map(() => {
      const place = `translate(${draws.whole(-20, 20)} ${draws.whole(-20, 20)}) scale(${draws.between(0.4, 0.7)})`;
      return `<g opacity="0.85">${filled(anyOutline(draws), accent(), place)}</g>`;
    });
  },
  function monogram(draws, { ink }) {
    return [pen(draws)(initials(draws, draws.whole(1, 3)), part(SQUARE, -0.05, -0.1), ink)];
  },
  function face(draws, { accent }) {
    const eyes = [-17, 17].map((x) => filled(OUTLINES.disc, '#222', `translate(${x} -14) scale(.12 .18)`));
    const mouth = stroked(`M-25 14Q0 ${draws.whole(0, 48)} 25 14`, '#222', 6, 'stroke-linecap="round"');
    return [filled(OUTLINES.disc, draws.pick(['#fc3', accent()])), ...eyes, mouth];
  },
];

function logo(draws: Draws): string {
  const colours = palette(draws);
  const { ground, ink, accent } = colours;
  const layout = draws.pick(['emblem', 'emblem', 'above', 'above', 'beside', 'name']);
  const height = layout === 'beside' || layout === 'name' ? draws.whole(76, 130) : LOGO_SIDE;
  const whole = { x: 0, y: 0, width: LOGO_SIDE, height };
  const { square, rounded, disc, shield } = OUTLINES;
  const badges = [disc, disc, shield, polygon(draws.whole(6, 8)), polygon(draws.whole(12, 28), 0.88)];
  const plate = draws.pick(['', square, square, rounded, ...(layout === 'beside' ? [] : badges)]);
  const inside = badges.includes(plate) ? part(whole, 0.2, 0.2) : part(whole, 0.1, 0.1);
  const parts = [
    gradient('plate', [ground, ...range(draws.whole(1, 2)).map(accent)], draws),
    gradient('mark', range(draws.whole(2, 4)).map(accent), draws),
  ];
  if (plate) {
    const rim = stroked(plate, draws.pick([ink, accent()]), draws.between(1.5, 7), 'transform="scale(.9)"');
    parts.push(fitted(whole, filled(plate, draws.pick([ground, ground, 'url(#plate)'])), draws.pick([rim, ''])));
  }
  const emblem = draws.pick(EMBLEMS)(draws, colours);
  const [write, name] = [pen(draws), words(draws, 1)];
  if (layout === 'emblem') parts.push(fitted(inside, ...emblem));
  else if (layout === 'name') parts.push(write(name, inside, ink));
  else if (layout === 'above') {
    parts.push(fitted(part(inside, 0.16, 0, 0.68, 0.68), ...emblem), write(name, part(inside, 0, 0.72, 1, 0.28), ink));
  } else {
    const mark = { x: 12, y: height / 2 - 28, width: 56, height: 56 };
    parts.push(fitted(mark, ...emblem), write(name, part(whole, 0.4, 0.2, 0.55), ink));
  }
  return drawing(LOGO_SIDE, height, ...parts);
}
