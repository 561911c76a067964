/** Letters drawn as strokes, so that a sticker is the same whichever fonts a machine has. */
import { range } from '../../base/arrays.js';
import type { Draws } from '../../base/draws.js';
import type { Area } from './drawing.js';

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
