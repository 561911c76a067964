/** Logos: an emblem, a name or both, on a plate or cut out. */
import { range } from '../../base/arrays.js';
import type { Draws } from '../../base/draws.js';
import {
  anyOutline,
  drawing,
  filled,
  fitted,
  gradient,
  OUTLINES,
  type Palette,
  palette,
  part,
  polygon,
  stroked,
} from './drawing.js';
import { initials, pen, words } from './lettering.js';

const SIDE = 192;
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

export function logo(draws: Draws): string {
  const colours = palette(draws);
  const { ground, ink, accent } = colours;
  const layout = draws.pick(['emblem', 'emblem', 'above', 'above', 'beside', 'name']);
  const height = layout === 'beside' || layout === 'name' ? draws.whole(76, 130) : SIDE;
  const whole = { x: 0, y: 0, width: SIDE, height };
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
  return drawing(SIDE, height, ...parts);
}
