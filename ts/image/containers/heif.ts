import { range } from '../../base/arrays.js';
import { imageFormat } from '../format.js';
import { heifHeader, holdsSequence } from '../headers/heif.js';
import { openWithSharp } from '../vips.js';
import type { ReadContainer } from './container.js';

/** sharp reads a HEIC's header too, though not its pixels. libheif itself bounds the number of images. */
export const heifContainer: ReadContainer = async (source, bytes) => {
  const format = imageFormat(bytes) === 'avif' ? 'avif' : 'heic';
  const [, { pages = 1, pagePrimary = 0 }] = await openWithSharp(bytes, format, source.name);
  const first = format === 'heic' ? pagePrimary : 0;
  const others = range(pages).filter((page) => page !== first);
  const coded = await heifHeader(source);
  return {
    pages: [{ bytes, page: first, coded }, ...others.map((page) => ({ bytes, page, coded }))],
    undecodable: (await holdsSequence(source)) ? 'it holds a video track, whose frames cannot be decoded' : undefined,
  };
};
