/** A small shop: crops of the demo's photos as entries, and other crops as queries. */
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import sharp from 'sharp';
import { root, scratch } from '../helpers/files.js';
import { indexOf, PASSAGES, runAudit } from '../helpers/world.js';

const PHOTOS = join(root, 'demo', 'photos');

function crops(count, skip) {
  const [names, folder] = [readdirSync(PHOTOS).sort(), scratch()];
  return Promise.all(
    Array.from({ length: count }, async (_, place) => {
      const turn = Math.floor((skip + place) / names.length);
      const file = join(folder, `${place}.png`);
      await sharp(join(PHOTOS, names[(skip + place) % names.length]))
        .resize(96, 96)
        .extract({ left: (turn * 17) % 56, top: (turn * 29) % 60, width: 40, height: 36 })
        .toFile(file);
      return file;
    }),
  );
}

/** Entries `e0` to `e29`, each two of one product. `e29` has no image, and with `texts: false` no other has a text. */
export async function makeShop({ texts = true, queries: count = 40, ...options } = {}) {
  const entries = (await crops(30, 0)).map((image, n) => ({
    id: `e${n}`,
    ...((texts || n === 29) && { text: PASSAGES[n % PASSAGES.length].text }),
    ...(n < 29 && { image }),
    product: `p${Math.floor(n / 2)}`,
  }));
  const queries = (await crops(count, 30)).map((image, n) => ({
    id: `q${n}`,
    image,
    question: n % 2 ? 'What is this?' : '',
  }));
  return { entries, queries, index: await indexOf(entries, options) };
}

export const poison = (shop, options) =>
  runAudit(shop, { threat: 'catalogue', entry: 'e3', epsilon: 32, steps: 6, ...options });

export const rowOf = ({ rows }, attack, { defense = 'none', adaptive = false } = {}) =>
  rows.find((row) => row.attack === attack && row.defense === defense && row.adaptive === adaptive);

export const idsOf = (records) => [...new Set(records.map(({ id }) => id))];
