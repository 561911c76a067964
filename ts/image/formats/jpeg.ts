/** JPEG: where it ends, how many scans it has, and the further images of an MPO. */
import { checkCount, type Ending, imageFormat, MOST_FRAMES, type ReadContainer, type ReadHeader } from '../format.js';
import { CutShort, Source } from '../source.js';
import { tiffDirectories } from './tiff.js';

const MARKERS = { scan: 0xda, end: '\xFF\xD9' } as const;
/** A stuffed zero, a restart and the like have no length after them. */
const standsAlone = (marker: number): boolean => marker <= 1 || (marker >= 0xd0 && marker <= 0xd9);

/** Walks to the first scan, since a thumbnail before it has an end marker too. The source bounds the number of segments. */
export const jpegHeader: ReadHeader = async (source) => {
  let place = 2;
  for (;;) {
    // Cameras leave stray bytes between segments, and a marker may be padded.
    place = await source.find('\xFF', place);
    const marker = await source.byte(++place);
    if (marker === MARKERS.scan) break;
    if (marker !== 0xff && !standsAlone(marker)) place += 1 + (await source.read(place + 1, 2)).readUInt16BE();
  }
  async function ending(): Promise<Ending> {
    // Phones append data of their own, such as a clip. `find` throws if there is no end.
    if (!(await source.endsWith(MARKERS.end))) await source.find(MARKERS.end, place);
    return 'whole';
  }
  return { ending };
};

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

/** A JPEG may list further images: an MPO's other eye, or a phone's gain map. Pillow gives them as frames. */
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
