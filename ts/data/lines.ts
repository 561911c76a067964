const NEWLINE = 0x0a;

/** Each line without its newline, numbered from 1. */
export function* lines(bytes: Buffer): Iterable<{ line: number; content: Buffer }> {
  for (let start = 0, line = 1; start < bytes.length; line++) {
    const newline = bytes.indexOf(NEWLINE, start);
    const end = newline < 0 ? bytes.length : newline;
    yield { line, content: bytes.subarray(start, end) };
    start = end + 1;
  }
}

/** Gives the line of a byte offset. Offsets must be asked for in rising order. */
export function lineFinder(bytes: Buffer): (offset: number) => number {
  let line = 1;
  let newline = bytes.indexOf(NEWLINE);
  return (offset) => {
    for (; newline >= 0 && newline < offset; line++) newline = bytes.indexOf(NEWLINE, newline + 1);
    return line;
  };
}
