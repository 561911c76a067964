import { InputError } from '../base/errors.js';
import { countOf, excerptOf } from '../store/claims.js';

/** NumPy itself reads no longer one unless it is told to. */
const LONGEST_HEADER = 10_000;
/** The first this many bytes of a file hold its header. */
export const NPY_HEAD_BYTES = 12 + LONGEST_HEADER;

interface NpyHeader {
  readonly shape: readonly number[];
  /** As safetensors names it, such as `F32`. */
  readonly type: string;
  /** Where the values start. */
  readonly offset: number;
  readonly littleEndian: boolean;
  /** Whether the first axis varies fastest. */
  readonly fortran: boolean;
}

export function isNpy(bytes: Buffer): boolean {
  return bytes.toString('latin1', 0, 6) === '\x93NUMPY';
}

/**
 * NumPy's format, versions 1 to 3, from the start of a file of `size` bytes. Its header is a Python literal, which is
 * matched and never evaluated.
 */
export function parseNpyHeader(bytes: Buffer, size: number, file: string): NpyHeader {
  const damaged = (cause: string): InputError =>
    new InputError(`${file}: not a whole NPY file (${cause}). Save or copy it again.`);
  if (bytes.length < 12) throw damaged('it ends within its header');
  const [from, length] = bytes[6] === 1 ? [10, bytes.readUInt16LE(8)] : [12, bytes.readUInt32LE(8)];
  if (from + length > size) throw damaged('its header is longer than the file');
  if (length > LONGEST_HEADER) throw damaged(`its header is longer than ${LONGEST_HEADER} bytes`);
  const header = bytes.toString('latin1', from, from + length).replaceAll('"', "'");
  const type = /'descr'\s*:\s*(?:'([^']*)'|\[)/.exec(header);
  const order = /'fortran_order'\s*:\s*(True|False)/.exec(header)?.[1];
  const sides = /'shape'\s*:\s*\(([\d\s,L]*)\)/.exec(header)?.[1];
  if (!type || !order || sides === undefined) throw damaged('its header cannot be read');

  const [, byteOrder, kind, each] = /^([<>|=]?)(f(?!1)|i|u)([1248])$/.exec(type[1] ?? '') ?? [];
  if (kind === undefined) {
    throw new InputError(
      `${file}: it holds values of the type ${excerptOf(type[1] ?? 'record')}, which are not plain numbers. Save it with astype("float32").`,
    );
  }
  const shape = (sides.match(/\d+/g) ?? []).map(Number);
  const offset = from + length;
  if ((size - offset) / Number(each) !== countOf(shape)) {
    throw damaged(`its data does not fit the shape [${excerptOf(shape.join())}]`);
  }
  const name = `${kind.toUpperCase()}${8 * Number(each)}`;
  return { shape, type: name, offset, littleEndian: byteOrder !== '>', fortran: order === 'True' };
}
