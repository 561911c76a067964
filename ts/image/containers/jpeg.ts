/** A JPEG may list further images: an MPO's other eye, or a phone's gain map. Pillow gives them as frames. */
import { imageFormat } from '../format.js';
import { tiffDirectories } from '../headers/tiff.js';
import { CutShort, Source } from '../source.js';
import { checkCount, MOST_FRAMES, type ReadContainer } from './container.js';

/** A scan's marker, and the upper byte of its header's length. */
const SCAN = '\xFF\xDA\0';
/** Each scan of a progressive JPEG is a pass over the whole image, however short it is. Encoders write about ten. */
const MOST_SCANS = 64;
const INDEX = { marker: 0xe2, name: 'MPF\0', tag: 0xb002, entryBytes: 16 } as const;

function placesOf(wanted: string, source: Source, bytes: Buffer, what: string): number[] {
  const places: number[] = [];
  const next = (from: number): number => bytes.indexOf(wanted, from, 'latin1');
  for (let place = next(0); place >= 0; place = next(place + 1)) {
    checkCount(source, places.push(place), MOST_SCANS, what);
  }
  return places;
}

/** Where the listed images start, counted from the list. The first entry is the file itself. */
async function listedIn(list: Source): Promise<number[]> {
  const offsets: number[] = [];
  try {
    const { value: directory } = await tiffDirectories(list).next();
    const entries = await directory?.placeOf(INDEX.tag);
    if (!directory || !entries) return [];
    for (let entry = INDEX.entryBytes; entry < entries.count; entry += INDEX.entryBytes) {
      offsets.push(await directory.integer(entries.start + entry + 8, 4));
    }
  } catch (error) {
    if (!(error instanceof CutShort)) throw error;
  }
  return offsets;
}

export const jpegContainer: ReadContainer = async (source, bytes) => {
  placesOf(SCAN, source, bytes, 'scans');
  const starts = new Set<number>();
  let listed = 0;
  for (const place of placesOf(INDEX.name, source, bytes, 'lists of images')) {
    if (bytes[place - 3] !== INDEX.marker) continue;
    const from = place + INDEX.name.length;
    const list = bytes.subarray(from, place - 2 + bytes.readUInt16BE(place - 2));
    for (const offset of await listedIn(Source.of(source.name, list))) {
      checkCount(source, ++listed, MOST_FRAMES, 'frames');
      // Editors often keep the list and drop the images.
      if (imageFormat(bytes.subarray(from + offset, from + offset + 3)) === 'jpeg') starts.add(from + offset);
    }
  }
  return { pages: [{ bytes }, ...[...starts].map((start) => ({ bytes: bytes.subarray(start) }))] };
};
