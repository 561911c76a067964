import { at } from '../dist/base/arrays.js';
import { openIndex } from '../dist/index.js';
import { type Section, short } from './context.js';
import { photoFiles } from './photos.js';
import { type Contender, race } from './race.js';

const PATCH_SIZE = 32;

/** In CPU time, since a masked search spreads its views over the threads and a server pays for all of them. */
export const masking: Section = async (context) => {
  const [index, files] = [await openIndex(await context.indexFolder()), await photoFiles(context, 4)];
  const searching =
    (size?: number): Contender =>
    async () => {
      const before = process.cpuUsage();
      for (const image of files) await index.search({ image, masking: size });
      const { user, system } = process.cpuUsage(before);
      return (user + system) / 1e6;
    };
  const timings = await race(context, {
    name: 'a search by image, in CPU time',
    items: files.length,
    unit: 'searches',
    ours: { plain: searching(), masked: searching(PATCH_SIZE) },
  }).finally(index.dispose);
  const ratio = at(timings, 1).median / at(timings, 0).median;
  context.print({ name: 'masking', text: `${short(ratio)} plain float32 searches`, figures: { ratio } });
};
