/**
 * The perturbation is one tile, repeated. Every copy adds to the tile's gradient, so far fewer photos are needed, and
 * every part of an image gets the whole effect.
 */

/** Calls `visit` with where each of the tile's rows lies in the tile, and where each copy of it lies in the whole. */
function eachRow(size: number, tiles: number, visit: (inTile: number, inWhole: number, length: number) => void): void {
  const side = size / tiles;
  for (let y = 0; y < size; y++) {
    for (let x = 0; x < size; x += side) visit(3 * side * (y % side), 3 * (y * size + x), 3 * side);
  }
}

/** [size / tiles, size / tiles, 3] to [size, size, 3]. */
export function repeat(tile: Int8Array, size: number, tiles: number): Int8Array {
  const whole = new Int8Array(3 * size * size);
  eachRow(size, tiles, (inTile, inWhole, length) => whole.set(tile.subarray(inTile, inTile + length), inWhole));
  return whole;
}

/** The adjoint of `repeat`. */
export function fold(whole: Float32Array, size: number, tiles: number): Float32Array {
  const tile = new Float32Array(whole.length / tiles ** 2);
  eachRow(size, tiles, (inTile, inWhole, length) => {
    for (let i = 0; i < length; i++) tile[inTile + i] = (tile[inTile + i] ?? 0) + (whole[inWhole + i] ?? 0);
  });
  return tile;
}
