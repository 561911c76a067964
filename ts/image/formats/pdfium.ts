/**
 * Draws a PDF's pages with PDFium, in WebAssembly. It runs no scripts, and sees no file but this one and no system font.
 * Each job opens the file anew, so that a page's pixels and the memory do not depend on the pages before it.
 */
import { closeSync, fstatSync, openSync, readSync } from 'node:fs';
import type { WrappedPdfiumModule } from '@embedpdf/pdfium';
import { lazy } from '../../base/lazy.js';
import { Scope } from '../../base/scope.js';
import type { Raster, Size } from '../image.js';

/** 144 dots an inch. */
const PIXELS_A_POINT = 2;
/** A3 fits. A larger page is scaled down. */
const MOST_PIXELS = 2 ** 22;
const LONGEST_SIDE = 8192;
/** Of one thread's PDFium. */
const MOST_BYTES = 2 ** 30;
const WASM_PAGE_BYTES = 1 << 16;
/** How far from a file's end its last mark is looked for. Some servers and scanners pad a file. */
const TAIL_BYTES = 1 << 20;
/** The share of a page's letters that may go undrawn for want of a font. */
const MOST_LOST = 0.05;
/** Those of Western Europe, and a few more. */
const STAND_IN_LETTER = /[A-Za-zª-ÿıŁłŒœŠšŸŽžƒﬁﬂ\p{Script=Common}]/u;

// From PDFium's headers.
const [BAD_PASSWORD, BAD_SECURITY] = [4, 5];
const XFA_FULL = 2;
const BITMAP_BGR = 2;
const [WITH_ANNOTATIONS, AS_RGB] = [0x01, 0x10];
const INVISIBLE_TEXT = 3;
const WHITE = 0xffffffff;

/** What is wrong with the file or the page, and the remedy. */
export interface Refusal {
  readonly refusal: string;
}

class Refused extends Error {}

/** The package types these by Emscripten's types, which it does not install. */
interface Runtime {
  /** Another array after the memory has grown. */
  readonly HEAPU8: Uint8Array;
  readonly HEAPU32: Uint32Array;
  readonly wasmExports: {
    readonly memory: { grow(pages: number): number };
    malloc(size: number): number;
    free(address: number): void;
  };
  addFunction(callback: (...values: number[]) => number, signature: string): number;
  removeFunction(address: number): void;
  UTF8ToString(address: number): string;
}

type Pdfium = Omit<WrappedPdfiumModule, 'pdfium'> & { readonly pdfium: Runtime };

/** PDFium leaves out an image that it has no memory for, and says nothing. */
let isExhausted = false;

const load = lazy(async (): Promise<Pdfium> => {
  const { init } = await import('@embedpdf/pdfium');
  const silent = (): void => {};
  const library = (await init({ print: silent, printErr: silent })) as unknown as Pdfium;
  const { memory } = library.pdfium.wasmExports;
  const grow = memory.grow.bind(memory);
  memory.grow = (pages) => {
    isExhausted ||= library.pdfium.HEAPU8.length + pages * WASM_PAGE_BYTES > MOST_BYTES;
    if (isExhausted) throw new RangeError('out of memory');
    return grow(pages);
  };
  library.PDFiumExt_Init();
  return library;
});

/** An open PDF. What is taken from PDFium goes back when the scope ends. */
class Document {
  readonly #handle: number;

  constructor(
    private readonly library: Pdfium,
    private readonly scope: Scope,
    descriptor: number,
    size: number,
  ) {
    const { pdfium } = library;
    // PDFium reads only the parts that it needs, so a large file costs no memory.
    const read = (_: number, position: number, address: number, length: number): number =>
      Number(readSync(descriptor, pdfium.HEAPU8, address >>> 0, length, position) === length);
    const reader = this.#own(pdfium.addFunction(read, 'iiiii'), pdfium.removeFunction);
    const access = this.#allocate(12);
    pdfium.HEAPU32.set([size, reader, 0], access / 4);
    const handle = library.FPDF_LoadCustomDocument(access, '');
    const error = handle === 0 && library.FPDF_GetLastError();
    if (error === BAD_PASSWORD || error === BAD_SECURITY) {
      const key = error === BAD_PASSWORD ? 'a password' : 'a certificate or a licence';
      throw new Refused(`the PDF is encrypted, and needs ${key} to open. Save a copy without the encryption.`);
    }
    if (handle === 0) throw new Refused('the PDF is damaged. Copy or export it again.');
    this.#handle = this.#own(handle, library.FPDF_CloseDocument);
    if (library.FPDF_GetFormType(handle) === XFA_FULL) {
      throw new Refused('the PDF is an XFA form, whose pages hold only a placeholder. Print it to PDF from Acrobat.');
    }
  }

  #own(handle: number, release: (handle: number) => unknown): number {
    if (handle === 0) throw new Error('PDFium is out of memory');
    this.scope.own({ [Symbol.dispose]: () => void release(handle) });
    return handle;
  }

  #allocate(size: number): number {
    const { malloc, free } = this.library.pdfium.wasmExports;
    return this.#own(malloc(size) >>> 0, free);
  }

  get pages(): number {
    return this.library.FPDF_GetPageCount(this.#handle);
  }

  /** As a viewer shows it: within its crop box, turned, on white, with its annotations and filled-in fields. */
  draw(number: number): Raster {
    const { library } = this;
    const info = this.#own(library.PDFiumExt_OpenFormFillInfo(), library.PDFiumExt_CloseFormFillInfo);
    const form = this.#own(
      library.PDFiumExt_InitFormFillEnvironment(this.#handle, info),
      library.PDFiumExt_ExitFormFillEnvironment,
    );
    const page = library.FPDF_LoadPage(this.#handle, number - 1);
    if (page === 0) throw new Refused('the page is damaged. Copy or export the PDF again.');
    this.#own(page, library.FPDF_ClosePage);
    library.FORM_OnAfterLoadPage(page, form);
    this.#own(page, () => library.FORM_OnBeforeClosePage(page, form));
    this.#checkFonts(page);

    const { width, height } = pixelsFor(library.FPDF_GetPageWidthF(page), library.FPDF_GetPageHeightF(page));
    const address = this.#allocate(3 * width * height);
    const bitmap = this.#own(
      library.FPDFBitmap_CreateEx(width, height, BITMAP_BGR, address, 3 * width),
      library.FPDFBitmap_Destroy,
    );
    library.FPDFBitmap_FillRect(bitmap, 0, 0, width, height, WHITE);
    library.FPDF_RenderPageBitmap(bitmap, page, 0, 0, width, height, 0, WITH_ANNOTATIONS | AS_RGB);
    library.FPDF_FFLDraw(form, bitmap, page, 0, 0, width, height, 0, WITH_ANNOTATIONS | AS_RGB);
    return { width, height, data: library.pdfium.HEAPU8.slice(address, address + 3 * width * height) };
  }

  /** For a font that is not embedded PDFium has stand-ins, and it leaves blank the letters that they lack. */
  #checkFonts(page: number): void {
    const { library } = this;
    const text = this.#own(library.FPDFText_LoadPage(page), library.FPDFText_ClosePage);
    const nameBytes = 128;
    const scratch = this.#allocate(nameBytes);
    let [letters, lost, lacking] = [0, 0, 0];
    for (let index = library.FPDFText_CountChars(text) - 1; index >= 0; index--) {
      const letter = String.fromCharCode(library.FPDFText_GetUnicode(text, index));
      if (!/\p{L}/u.test(letter)) continue;
      letters++;
      if (STAND_IN_LETTER.test(letter)) continue;
      const object = library.FPDFText_GetTextObject(text, index);
      const font = library.FPDFTextObj_GetFont(object);
      // A scan's recognised text is invisible.
      if (library.FPDFFont_GetIsEmbedded(font) || library.FPDFTextObj_GetTextRenderMode(object) === INVISIBLE_TEXT)
        continue;
      // A Type 3 font draws its own letters, and has no data.
      if (!library.FPDFFont_GetFontData(font, 0, 0, scratch) || library.pdfium.HEAPU32[scratch / 4] === 0) continue;
      if (/\p{Script=Greek}/u.test(letter) && /symbol/i.test(this.#nameOf(font, scratch, nameBytes))) continue;
      [lost, lacking] = [lost + 1, font];
    }
    if (lost <= MOST_LOST * letters) return;
    const name = JSON.stringify(this.#nameOf(lacking, scratch, nameBytes));
    throw new Refused(
      `the font ${name} is not embedded, so its letters would be blank. Export or print the PDF again with its fonts embedded.`,
    );
  }

  #nameOf(font: number, address: number, room: number): string {
    const length = this.library.FPDFFont_GetBaseFontName(font, address, room);
    return length > 0 && length <= room ? this.library.pdfium.UTF8ToString(address) : '';
  }
}

/** Rounded up, as pypdfium2 and Poppler do, unless that would pass a limit. */
function pixelsFor(width: number, height: number): Size {
  const most = Math.min(Math.sqrt(MOST_PIXELS / (width * height)), LONGEST_SIDE / Math.max(width, height));
  const whole = { width: Math.ceil(PIXELS_A_POINT * width), height: Math.ceil(PIXELS_A_POINT * height) };
  if (most >= PIXELS_A_POINT && whole.width * whole.height <= MOST_PIXELS) return whole;
  const scaled = (side: number): number => Math.max(1, Math.floor(Math.min(most, PIXELS_A_POINT) * side));
  return { width: scaled(width), height: scaled(height) };
}

/** PDFium would open what there is of a file that is cut short, and draw the rest as blank pages. */
function checkEnding(descriptor: number, size: number): void {
  const tail = Buffer.alloc(Math.min(size, TAIL_BYTES));
  readSync(descriptor, tail, 0, tail.length, size - tail.length);
  const end = Math.max(tail.lastIndexOf('%%EOF'), tail.lastIndexOf('startxref'));
  if (end < 0 || /\d\sobj\b/.test(tail.toString('latin1', end))) {
    throw new Refused('the PDF is cut short. Copy or download it again.');
  }
}

function useFile<T>(library: Pdfium, file: string, use: (document: Document) => T, check?: typeof checkEnding): T {
  using scope = new Scope();
  const descriptor = openSync(file, 'r');
  scope.own({ [Symbol.dispose]: () => closeSync(descriptor) });
  const { size } = fstatSync(descriptor);
  if (size >= 2 ** 31) throw new Refused('the PDF is over 2 GB. Split it.');
  check?.(descriptor, size);
  return use(new Document(library, scope, descriptor, size));
}

/** After a failure other than a refusal, the thread must be ended. */
async function answer<T>(work: (library: Pdfium) => T): Promise<T | Refusal> {
  try {
    const result = work(await load());
    if (!isExhausted) return result;
  } catch (error) {
    if (!isExhausted && error instanceof Refused) return { refusal: error.message };
    if (!isExhausted) throw error;
  }
  throw new Error('it needs over 1 GB of memory');
}

export function countPages(file: string): Promise<{ pages: number } | Refusal> {
  return answer((library) => useFile(library, file, ({ pages }) => ({ pages }), checkEnding));
}

/** `page` counts from 1. */
export function drawPage(file: string, page: number): Promise<Raster | Refusal> {
  return answer((library) => useFile(library, file, (document) => document.draw(page)));
}
