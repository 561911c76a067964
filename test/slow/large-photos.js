/** A 48-megapixel photo through embed, search, attack and scan. Run it with `node test/slow/large-photos.js`. */
import { test } from 'node:test';
import { CLIP } from '../helpers/world.js';
import { written } from '../image/samples.js';
import { openUses, stretched } from '../image/uses.js';

test('a 48-megapixel photo, stored on its side', async (t) => {
  const uses = await openUses([CLIP]);
  t.after(uses.dispose);
  const bytes = await stretched(8000, 6000).withMetadata({ orientation: 6 }).jpeg().toBuffer();
  await uses.all(written('photo.jpg', bytes), { width: 6000, height: 8000 });
});
