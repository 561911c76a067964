/** Colours, shapes and letters for stickers, as SVG. */
import { range } from '../base/arrays.js';
import type { Draws } from '../base/draws.js';

export interface Area {
  readonly x: number;
  readonly y: number;
  readonly width: number;
  readonly height: number;
}

export interface Palette {
  readonly ground: string;
  /** Legible on `ground`. */
  readonly ink: string;
  accent(): string;
}

export function drawing(width: number, height: number, ...parts: readonly string[]): string {
  return `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}">${parts.join('')}</svg>`;
}

/** Bright, dull or grey, and dark on light or light on dark. */
export function palette(draws: Draws): Palette {
  const hue = draws.whole(0, 359);
  const saturation = draws.pick([100, 90, draws.whole(50, 90), draws.whole(15, 50), draws.whole(0, 25)]);
  const colour = (turn: number, light: number): string => `hsl(${(hue + turn) % 360},${saturation}%,${light}%)`;
  const light = draws.pick(['#fff', '#fff', colour(0, draws.whole(65, 95)), '#ffd700']);
  const dark = draws.pick(['#111', colour(draws.pick([0, 180]), draws.whole(15, 45)), colour(0, 45)]);
  const [ground, ink] = draws.fraction() < 0.5 ? [light, dark] : [dark, light];
  const spread = draws.pick([20, 90, 359, 359]);
  return { ground, ink, accent: () => colour(draws.whole(0, spread), draws.whole(30, 70)) };
}

/** Defines a gradient, to be painted with as `url(#id)`. */
export function gradient(id: string, colours: readonly string[], draws: Draws): string {
  const stops = colours.map(
    (colour, index) => `<stop offset="${index / (colours.length - 1)}" stop-color="${colour}"/>`,
  );
  const [tag, course] =
    draws.fraction() < 0.3
      ? ['radialGradient', `cx="${draws.between(0.2, 0.8)}" cy="${draws.between(0.2, 0.8)}" r="0.7"`]
      : ['linearGradient', `x2="${draws.fraction()}" y2="${draws.between(0.3, 1)}"`];
  return `<${tag} id="${id}" ${course}>${stops.join('')}</${tag}>`;
}

export function rectangle({ x, y, width, height }: Area, fill: string, more = ''): string {
  return `<rect x="${x}" y="${y}" width="${width}" height="${height}" fill="${fill}" ${more}/>`;
}

/** A part of an area, in fractions of its sides. */
export function part(area: Area, x: number, y: number, width = 1 - 2 * x, height = 1 - 2 * y): Area {
  return {
    x: area.x + x * area.width,
    y: area.y + y * area.height,
    width: width * area.width,
    height: height * area.height,
  };
}

/** Outlines are paths within a square of side 100 about the origin. */
export const OUTLINES = {
  square: 'M-50-50H50V50H-50Z',
  rounded: 'M-28-50H28Q50-50 50-28V28Q50 50 28 50H-28Q-50 50-50 28V-28Q-50-50-28-50Z',
  disc: 'M-50 0A50 50 0 0 0 50 0A50 50 0 0 0-50 0Z',
  shield: 'M0-50Q22-38 46-40V0Q44 34 0 50Q-44 34-46 0V-40Q-22-38 0-50Z',
  heart: 'M0 48C-80-8-38-74 0-28C38-74 80-8 0 48Z',
  drop: 'M0-50C60 16 34 50 0 50C-34 50-60 16 0-50Z',
  leaf: 'M-48 48Q-58-52 48-48Q52 58-48 48Z',
  bubble: 'M-34-46H34Q50-46 50-30V12Q50 28 34 28H-4L-30 50L-24 28H-34Q-50 28-50 12V-30Q-50-46-34-46Z',
  arrow: 'M-50-16H6V-42L50 0L6 42V16H-50Z',
  cross: 'M-16-50H16V-16H50V16H16V50H-16V16H-50V-16H-16Z',
  bolt: 'M14-50L-36 8H-4L-16 50L36-12H4Z',
  moon: 'M22-45A50 50 0 1 0 46 20A38 38 0 0 1 22-45Z',
  tick: 'M-50 4L-34-12L-14 10L34-42L50-26L-14 42Z',
  house: 'M0-48L50 0H36V46H10V14H-10V46H-36V0H-50Z',
};

/** A regular polygon, or with `inner` below 1 a star. */
export function polygon(corners: number, inner = 1, turn = 0): string {
  const count = inner < 1 ? 2 * corners : corners;
  const points = range(count).map((index) => {
    const [angle, radius] = [(2 * Math.PI * (index + turn)) / count, index % 2 ? 50 * inner : 50];
    return `${radius * Math.sin(angle)} ${-radius * Math.cos(angle)}`;
  });
  return `M${points.join('L')}Z`;
}

export function anyOutline(draws: Draws): string {
  const star = polygon(draws.whole(4, 12), draws.between(0.35, 0.75));
  return draws.pick([...Object.values(OUTLINES), star, star, polygon(draws.whole(3, 8))]);
}

/** Stretches what was drawn in the outlines' square over an area. */
export function fitted({ x, y, width, height }: Area, ...parts: readonly string[]): string {
  const transform = `translate(${x + width / 2} ${y + height / 2}) scale(${width / 100} ${height / 100})`;
  return `<g transform="${transform}">${parts.join('')}</g>`;
}

export function filled(outline: string, fill: string, transform = 'scale(1)'): string {
  return `<path d="${outline}" fill="${fill}" transform="${transform}"/>`;
}

export function stroked(outline: string, colour: string, width: number, more = ''): string {
  return `<path d="${outline}" fill="none" stroke="${colour}" stroke-width="${width}" ${more}/>`;
}

// Letters drawn as strokes, so that a sticker is the same whichever fonts a machine has.

const O = 'M2 0Q0 0 0 3Q0 6 2 6Q4 6 4 3Q4 0 2 0Z';
const P = 'M0 6V0H2Q4 0 4 1.7Q4 3.4 2 3.4H0';
const S = 'M3.8 1Q3.4 0 2 0Q.2 0 .2 1.5Q.2 2.6 2 3Q4 3.4 4 4.5Q4 6 2 6Q.4 6 0 4.8';
const BOWL = 'M2 2Q0 2 0 4Q0 6 2 6Q4 6 4 4Q4 2 2 2Z';
const ARCH = 'M0 3.6Q.6 2 2.2 2Q4 2 4 3.6V6';

/** Each is 4 wide, with capitals from 0 down to the baseline at 6. */
const GLYPHS: Readonly<Record<string, string>> = {
  A: 'M0 6L2 0L4 6M.7 4H3.3',
  B: 'M0 3H2Q3.7 3 3.7 1.5Q3.7 0 2 0H0V6H2Q4 6 4 4.5Q4 3 2 3',
  C: 'M4 1.2Q3.5 0 2.2 0Q0 0 0 3Q0 6 2.2 6Q3.5 6 4 4.8',
  D: 'M0 0V6H1.5Q4 6 4 3Q4 0 1.5 0Z',
  E: 'M4 0H0V6H4M0 3H3.2',
  F: 'M4 0H0V6M0 3H3.2',
  G: 'M4 1.2Q3.5 0 2.2 0Q0 0 0 3Q0 6 2.2 6Q4 6 4 3.3H2.3',
  H: 'M0 0V6M4 0V6M0 3H4',
  I: 'M2 0V6M1 0H3M1 6H3',
  J: 'M3.5 0V4Q3.5 6 1.8 6Q.2 6 .2 4.4',
  K: 'M0 0V6M4 0L0 3.8M1.4 2.6L4 6',
  L: 'M0 0V6H4',
  M: 'M0 6V0L2 4L4 0V6',
  N: 'M0 6V0L4 6V0',
  O,
  P,
  Q: `${O}M2.4 4.4L4 6.4`,
  R: `${P}M2 3.4L4 6`,
  S,
  T: 'M0 0H4M2 0V6',
  U: 'M0 0V4Q0 6 2 6Q4 6 4 4V0',
  V: 'M0 0L2 6L4 0',
  W: 'M0 0L.9 6L2 2L3.1 6L4 0',
  X: 'M0 0L4 6M4 0L0 6',
  Y: 'M0 0L2 3.3L4 0M2 3.3V6',
  Z: 'M0 0H4L0 6H4',
  a: `${BOWL}M4 2V6`,
  b: `${BOWL}M0 0V6`,
  c: 'M3.8 2.7Q3.2 2 2 2Q0 2 0 4Q0 6 2 6Q3.2 6 3.8 5.3',
  d: `${BOWL}M4 0V6`,
  e: 'M0 4H4Q4 2 2 2Q0 2 0 4Q0 6 2 6Q3.2 6 3.8 5.4',
  f: 'M3.6 0Q1.6 0 1.6 2V6M.4 2.4H3.4',
  g: `${BOWL}M4 2V6Q4 8.4 .6 7.6`,
  h: `M0 0V6${ARCH}`,
  i: 'M1 2H2V6M.8 6H3.2M2 0V.4',
  k: 'M.4 0V6M3.6 2L.4 4.5M1.6 3.6L3.8 6',
  l: 'M1 0H2V5Q2 6 3.4 6',
  m: 'M0 6V2H3Q4 2 4 3V6M2 2V6',
  n: `M0 2V6${ARCH}`,
  o: BOWL,
  p: `${BOWL}M0 2V8`,
  q: `${BOWL}M4 2V8`,
  r: 'M.6 2V6M.6 3.8Q1.4 1.6 3.8 2.2',
  s: 'M3.6 2.4Q.4 1.3 .4 3.1Q.4 3.8 2 4Q3.7 4.2 3.7 5Q3.7 6.7 .2 5.6',
  t: 'M1.6 .5V4.8Q1.6 6.3 3.6 5.9M.3 2.2H3.5',
  u: 'M0 2V4.4Q0 6 1.8 6Q3.4 6 4 4.4M4 2V6',
  v: 'M0 2L2 6L4 2',
  w: 'M0 2L1 6L2 3L3 6L4 2',
  x: 'M0 2L4 6M4 2L0 6',
  y: 'M0 2L2 6M4 2L1 8',
  z: 'M0 2H4L0 6H4',
  0: O,
  1: 'M.8 1.3L2.4 0V6',
  2: 'M.2 1.4Q.4 0 2 0Q3.8 0 3.8 1.7Q3.8 3 0 6H4',
  3: 'M.2 1Q.7 0 2 0Q3.7 0 3.7 1.4Q3.7 2.9 1.6 2.9Q4 2.9 4 4.4Q4 6 2 6Q.5 6 0 4.9',
  4: 'M3 6V0L0 4.3H4',
  5: 'M3.7 0H.6L.3 2.7Q4 1.6 4 4.2Q4 6 2 6Q.6 6 0 5',
  6: 'M3.4 0Q0 0 0 4Q0 6 2 6Q4 6 4 4.2Q4 1.2 0 3.4',
  7: 'M0 0H4L1.4 6',
  8: 'M2 2.8C-.4 2.6-.4 0 2 0C4.4 0 4.4 2.6 2 2.8C-.7 3-.7 6 2 6C4.7 6 4.7 3 2 2.8Z',
  9: 'M.6 6Q4 6 4 2Q4 0 2 0Q0 0 0 1.8Q0 4.8 4 2.6',
  $: `${S}M2-.8V6.8`,
  '%': 'M4 0L0 6M.8 .5V1.5M3.2 4.5V5.5',
  '.': 'M2 5.5V6',
  '-': 'M.6 3.4H3.4',
  '!': 'M2 0V3.8M2 5.5V6',
};

const WORDS = (
  'sale open exit stop fresh coffee north market city club team new free wifi parking only keep clear handle with ' +
  'care fragile organic hello welcome danger caution wet paint push pull studio motor river garden best price thank ' +
  'you made in quality express hotel pizza books music zone private road the and of for daily local original'
).split(' ');

export function digits(draws: Draws, count: number): string {
  return range(count)
    .map(() => draws.whole(0, 9))
    .join('');
}

/** In capitals, in lower case, or with a capital first. */
export function words(draws: Draws, count: number): string {
  const text = range(count)
    .map(() => draws.pick(WORDS))
    .join(' ');
  return draws.pick([text.toUpperCase(), text.toUpperCase(), text, text.charAt(0).toUpperCase() + text.slice(1)]);
}

export function initials(draws: Draws, count: number): string {
  return range(count)
    .map(() => String.fromCharCode(draws.whole(65, 90)))
    .join('');
}

/** Writes one line in the middle of an area, as large as fits. */
export type Pen = (text: string, area: Area, colour: string) => string;

/** A face of its own weight, slant, spacing and corners. */
export function pen(draws: Draws): Pen {
  const weight = draws.between(0.55, 1.5);
  const advance = 4 + weight + draws.between(0.4, 1.3);
  const [slant, stretch] = [draws.pick([0, 0, 0, -12]), draws.between(0.75, 1.25)];
  const [cap, join] = draws.fraction() < 0.5 ? ['round', 'round'] : ['square', 'bevel'];
  return (text, { x, y, width, height }, colour) => {
    const length = text.length * advance;
    const across = Math.min(width / length, (stretch * height) / 8.5);
    const down = Math.min(height / 8.5, across * 1.7);
    const glyphs = [...text].map(
      (letter, index) =>
        `<path d="${GLYPHS[letter] ?? ''}" transform="translate(${(index + 0.5) * advance - length / 2 - 2} -3.2)"/>`,
    );
    const place = `translate(${x + width / 2} ${y + height / 2}) scale(${across} ${down}) skewX(${slant})`;
    const face = `stroke-width="${weight}" stroke-linecap="${cap}" stroke-linejoin="${join}"`;
    return `<g transform="${place}" fill="none" stroke="${colour}" ${face}>${glyphs.join('')}</g>`;
  };
}
