import { isUtf8 } from 'node:buffer';
import { InputError } from '../base/errors.js';
import { pacer, slices } from '../base/pace.js';
import type { TaskOptions } from '../base/task.js';
import { gather, type Unit } from './gather.js';
import { lines } from './lines.js';
import { isParquet, openSource, type Source } from './source.js';

/** Zstandard, bzip2, xz, 7-Zip and LZ4. */
const ARCHIVE = /^(28b52ffd|425a683.314159|fd377a585a|377abcaf|04224d18)/;
const TAR = /^7573746172(00|202000)/;

/** A text file as UTF-8 with no byte-order mark, however it was saved. Bytes, since a string ends at 512 MB. */
export async function readUtf8(
  file: string,
  what: string,
  unit: Unit,
  onNotice?: TaskOptions['onNotice'],
): Promise<Buffer> {
  using source = await openSource(file, what);
  return await readText(source, file, what, unit, onNotice);
}

/** The same, of a file that is open. */
export async function readText(
  { head, chunks }: Source,
  file: string,
  what: string,
  unit: Unit,
  onNotice?: TaskOptions['onNotice'],
): Promise<Buffer> {
  if (ARCHIVE.test(head.toString('hex', 0, 8)) || TAR.test(head.toString('hex', 257, 265))) {
    throw new InputError(`${file}: the ${what} is an archive, or is packed with something other than gzip. Unpack it.`);
  }
  const wide = utf16Order(head);
  if (isBinary(wide === undefined ? head : Buffer.from(new TextDecoder(wide).decode(head)))) {
    const remedy = unit === 'record' ? 'Export it as CSV or JSON Lines.' : 'Save it as plain text.';
    throw new InputError(`${file}: the ${what} is not a text file. ${remedy}`);
  }
  let bytes = await gather(wide === undefined ? chunks : transcode(chunks, wide), file, unit);
  if (bytes.toString('hex', 0, 3) === 'efbbbf') bytes = bytes.subarray(3);
  if (!isUtf8(bytes)) {
    await refuseMixed(bytes, file);
    onNotice?.(
      `${file}: this is not UTF-8, so it is read as Windows-1252. If it is in another code page, save it as UTF-8.`,
    );
    const parts: Buffer[] = [];
    for await (const part of transcode(slices(bytes), 'windows-1252')) parts.push(part);
    bytes = Buffer.concat(parts);
  }
  // Excel's "CSV (Macintosh)" ends lines with a bare CR.
  if (bytes.indexOf('\r') >= 0 && !bytes.subarray(0, -1).includes('\n')) {
    for (let at = bytes.indexOf('\r'); at >= 0; at = bytes.indexOf('\r', at)) bytes.write('\n', at);
  }
  return bytes;
}

/** NULs further in prove nothing, since fixed-width exports pad their texts with them. */
function isBinary(bytes: Buffer): boolean {
  const head = bytes.toString('latin1', 0, 1024);
  return head.startsWith('%PDF') || isParquet(bytes) || head.slice(0, 16).includes('\0') || head.startsWith('\x89PNG');
}

function utf16Order(bytes: Buffer): string | undefined {
  // With no byte-order mark, the zero halves of the first ASCII characters give it away.
  const head = bytes.toString('hex', 0, 4);
  if (/^(fffe(?!0000)|((?!00)..00){2})/.test(head)) return 'utf-16le';
  return /^(feff|(00(?!00)..){2})/.test(head) ? 'utf-16be' : undefined;
}

/** Reading UTF-8 as Windows-1252 for the sake of one bad byte would silently garble every other accent. */
async function refuseMixed(bytes: Buffer, file: string): Promise<void> {
  const pace = pacer();
  let firstBad: number | undefined;
  let lead = 0;
  for (const { line, content } of lines(bytes)) {
    if (!isUtf8(content)) {
      firstBad ??= line;
      lead--;
    } else if (content.toString().length < content.length) lead++;
    await pace();
  }
  if (lead >= 0) throw new InputError(`${file}, line ${firstBad}: not UTF-8, unlike other lines. Save all as UTF-8.`);
}

async function* transcode(chunks: AsyncIterable<Buffer>, encoding: string): AsyncIterable<Buffer> {
  // Streaming also avoids a shortcut in some Node versions that decodes Windows-1252 as Latin-1.
  const decoder = new TextDecoder(encoding);
  for await (const chunk of chunks) yield Buffer.from(decoder.decode(chunk, { stream: true }));
}
