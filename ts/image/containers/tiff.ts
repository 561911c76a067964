import { tiffDirectories } from '../headers/tiff.js';
import { CutShort } from '../source.js';
import { checkCount, MOST_FRAMES, type Page, type ReadContainer } from './container.js';

const TAGS = { photometric: 262, subImages: 330 } as const;
const WHITE_IS_ZERO = 0;

export const tiffContainer: ReadContainer = async (source, bytes) => {
  const pages: Page[] = [];
  let undecodable: string | undefined;
  try {
    for await (const directory of tiffDirectories(source)) {
      const inverted = (await directory.lastOf(TAGS.photometric)) === WHITE_IS_ZERO;
      checkCount(source, pages.push({ bytes, page: pages.length, inverted }), MOST_FRAMES, 'pages');
      if (directory.has(TAGS.subImages)) undecodable = "it holds sub-images, as a camera's raw file does";
    }
  } catch (error) {
    if (!(error instanceof CutShort)) throw error;
    undecodable = 'its list of pages is damaged';
  }
  const [first = { bytes }, ...others] = pages;
  return { pages: [first, ...others], undecodable };
};
