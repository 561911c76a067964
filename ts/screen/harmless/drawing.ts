/** Colours and shapes for stickers, as SVG. */
import { range } from '../../base/arrays.js';
import type { Draws } from '../../base/draws.js';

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
