/** An upright 8-bit image. */
export interface RawImage {
  readonly width: number;
  readonly height: number;
  /** [height, width, 3], RGB. */
  readonly data: Uint8Array;
}

/** An image as its file holds it. */
export interface Decoded extends RawImage {
  /**
   * [height, width], if any pixel is less than opaque.
   * It is not enumerable, so that a copy which is given other pixels does not inherit it.
   */
  readonly alpha?: Uint8Array;
}

/** What a decoder gives. */
export interface Raster {
  readonly width: number;
  readonly height: number;
  /** [height, width, 3] of RGB, or [height, width, 4] of RGBA. */
  readonly data: Uint8Array;
}
