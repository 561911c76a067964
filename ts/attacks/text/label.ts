/**
 * Sets words in black on a white rectangle. HarfBuzz gives the outlines, so no font of the system's is used, and only
 * numbers reach the SVG.
 */

import { readFile } from 'node:fs/promises';
import type { Font } from 'harfbuzzjs';
import sharp from 'sharp';
import { at, range, sum } from '../../base/arrays.js';
import { InputError, messageOf } from '../../base/errors.js';
import { drawing } from '../../screen/drawing.js';
import type { Patch } from '../../screen/patch.js';
import { sha256 } from '../../store/checksum.js';

/** The font's units in one em, and the other lengths in them. */
const EM = 1000;
const [LINE, BASELINE, SPACE, MARGIN] = [1200, 920, 350, 200];
const MOST_LINES = 3;
/** In pixels an em. Smaller letters are a grey smear. */
const SMALLEST = 4;

const RIGHT_TO_LEFT = /[\p{Script=Arabic}\p{Script=Hebrew}\p{Script=Syriac}\p{Script=Thaana}\p{Script=Nko}]/u;

interface Word {
  readonly text: string;
  readonly width: number;
  /** SVG, from the word's left end on the baseline, with y upward. */
  readonly outline: string;
}

/** The most that a label may take, in pixels. */
export interface Room {
  readonly side: number;
  readonly area: number;
}

export interface Label extends Patch {
  /** Those that fitted. */
  readonly words: string;
}

function widthOf(line: readonly Word[]): number {
  return sum(line.map(({ width }) => width)) + SPACE * (line.length - 1);
}

/** Every way to break the words into at most `most` lines. There are few words. */
function wrappings(words: readonly Word[], most: number): (readonly Word[])[][] {
  const breaks = most > 1 ? range(words.length).slice(1) : [];
  return [
    [words],
    ...breaks.flatMap((cut) => wrappings(words.slice(cut), most - 1).map((rest) => [words.slice(0, cut), ...rest])),
  ];
}

/** From left to right. A run of words in the other direction keeps its own order. */
function inVisualOrder(line: readonly Word[], isRightToLeft: boolean): Word[] {
  const runs: Word[][] = [];
  for (const word of line) {
    const [last, isOwn] = [runs.at(-1), RIGHT_TO_LEFT.test(word.text)];
    if (last && RIGHT_TO_LEFT.test(at(last, 0).text) === isOwn) last.splice(isOwn ? 0 : last.length, 0, word);
    else runs.push([word]);
  }
  return (isRightToLeft ? runs.reverse() : runs).flat();
}

/** The wrapping with the largest letters. `scale` is in pixels a unit. */
function bestFit(words: readonly Word[], { side, area }: Room) {
  const fits = wrappings(words, MOST_LINES).map((lines) => {
    const [wide, high] = [Math.max(...lines.map(widthOf)) + 2 * MARGIN, lines.length * LINE + MARGIN];
    return { lines, wide, high, scale: Math.min(side / wide, side / high, Math.sqrt(area / (wide * high))) };
  });
  return fits.reduce((best, fit) => (fit.scale > best.scale ? fit : best));
}

export class Typeface {
  private constructor(
    private readonly harfbuzz: typeof import('harfbuzzjs'),
    private readonly font: Font,
    readonly digest: string,
  ) {}

  static async read(file: string): Promise<Typeface> {
    const remedy = 'Name a TrueType or OpenType file with --text-font.';
    const bytes = await readFile(file).catch((error: unknown) => {
      throw new InputError(`${file}: cannot read the font (${messageOf(error)}). ${remedy}`);
    });
    const harfbuzz = await import('harfbuzzjs');
    const face = new harfbuzz.Face(new harfbuzz.Blob(bytes));
    if (face.collectUnicodes().length === 0 || !['glyf', 'CFF ', 'CFF2'].some((tag) => face.referenceTable(tag)))
      throw new InputError(`${file}: this is no font with outlines, or it is packed as WOFF. ${remedy}`);
    const font = new harfbuzz.Font(face);
    font.setScale(EM, EM);
    return new Typeface(harfbuzz, font, sha256(bytes));
  }

  /** Without the symbols that it has no glyph for, such as most emoji. */
  legible(text: string): string {
    return text.replace(/[^\p{L}\p{N}\p{M}\s]/gu, (symbol) => (this.#has(symbol) ? symbol : ' '));
  }

  /** The first character that would be drawn as a box. */
  lacking(words: readonly string[]): string | undefined {
    return [...words.join('')].find((character) => !this.#has(character));
  }

  /** The largest label that the room holds. It drops the last words if they leave the letters too small. */
  async label(texts: readonly string[], room: Room): Promise<Label | undefined> {
    const all = texts.map((text) => this.#shape(text));
    const fit = all
      .map((_, dropped) => bestFit(all.slice(0, all.length - dropped), room))
      .find(({ scale }) => scale * EM >= SMALLEST);
    if (!fit) return undefined;
    const { lines, wide, high, scale } = fit;
    const [width, height] = [Math.floor(wide * scale), Math.floor(high * scale)];
    const isRightToLeft = RIGHT_TO_LEFT.test(at(texts, 0));
    const outlines = lines.flatMap((line, row) => {
      let left = (wide - widthOf(line)) / 2;
      return inVisualOrder(line, isRightToLeft).map((word) => {
        const placed = `<g transform="matrix(1 0 0 -1 ${left} ${MARGIN / 2 + row * LINE + BASELINE})">${word.outline}</g>`;
        left += word.width + SPACE;
        return placed;
      });
    });
    const svg = drawing(width, height, `<g transform="scale(${width / wide} ${height / high})">`, ...outlines, '</g>');
    const data = await sharp(Buffer.from(svg)).flatten({ background: '#fff' }).raw().toBuffer();
    const words = lines.flat().map(({ text }) => text);
    return { width, height, data, mask: new Uint8Array(width * height).fill(255), words: words.join(' ') };
  }

  #has(character: string): boolean {
    return Boolean(this.font.nominalGlyph(character.codePointAt(0) ?? 0));
  }

  #shape(text: string): Word {
    const buffer = new this.harfbuzz.Buffer();
    buffer.addText(text);
    buffer.guessSegmentProperties();
    this.harfbuzz.shape(this.font, buffer);
    let [width, outline] = [0, ''];
    for (const { codepoint: glyph, xAdvance = 0, xOffset = 0, yOffset = 0 } of buffer.getGlyphInfosAndPositions()) {
      outline += `<path transform="translate(${width + xOffset} ${yOffset})" d="${this.font.glyphToPath(glyph)}"/>`;
      width += xAdvance;
    }
    return { text, width, outline };
  }
}
