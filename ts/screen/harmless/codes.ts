/** QR codes and barcodes. */
import { encode } from 'uqr';
import { range, sum } from '../../base/arrays.js';
import type { Draws } from '../../base/draws.js';
import { type Area, anyOutline, drawing, filled, fitted, palette, part, rectangle } from './drawing.js';
import { digits, pen, words } from './lettering.js';

/** A real code, of a link or some words: mostly black on white, and sometimes coloured, dotted or captioned. */
export function qrCode(draws: Draws): string {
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
export function bars(draws: Draws, area: Area): string {
  const widths = range(2 * draws.whole(16, 32) + 1).map(() => draws.pick([1, 1, 1, 2, 2, 3, 4]));
  const total = sum(widths);
  return widths
    .map((width, index) =>
      index % 2 ? '' : rectangle(part(area, sum(widths.slice(0, index)) / total, 0, width / total, 1), '#000'),
    )
    .join('');
}
