/** `raster` is any format that sharp decodes for us. */
export type Format = 'raster' | 'bmp' | 'heic' | 'svg' | 'empty' | 'unknown';

/** Tells a file's format from its first bytes. Only listed formats reach sharp, which would render SVG too. */
export function sniffFormat(bytes: Buffer): Format {
  if (bytes.length === 0) return 'empty';
  const head = bytes.toString('latin1', 0, 1024);
  if (['\xFF\xD8\xFF', '\x89PNG', 'GIF8', 'II*\0', 'MM\0*', 'II+\0', 'MM\0+'].some((magic) => head.startsWith(magic))) {
    return 'raster';
  }
  if (head.startsWith('RIFF') && head.startsWith('WEBP', 8)) return 'raster';
  if (head.startsWith('BM') && head.startsWith('\0\0\0', 15)) return 'bmp';
  if (head.startsWith('ftyp', 4)) {
    const brands = head.slice(8, bytes.readUInt32BE(0));
    if (/avi[fs]/.test(brands)) return 'raster';
    if (/hei[cxms]|hev[cx]|mif1|msf1/.test(brands)) return 'heic';
  }
  return /<svg[\s>]/.test(head) && !/<html/i.test(head) ? 'svg' : 'unknown';
}
