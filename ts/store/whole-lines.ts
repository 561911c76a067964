/** Each line that ends in a line feed, with it. A long line is put together once, however many chunks it spans. */
export async function* wholeLines(chunks: AsyncIterable<Buffer>): AsyncIterable<Buffer> {
  const pieces: Buffer[] = [];
  for await (const chunk of chunks) {
    let start = 0;
    for (let end = chunk.indexOf('\n') + 1; end > 0; end = chunk.indexOf('\n', start) + 1) {
      yield Buffer.concat([...pieces.splice(0), chunk.subarray(start, end)]);
      start = end;
    }
    pieces.push(chunk.subarray(start));
  }
}
