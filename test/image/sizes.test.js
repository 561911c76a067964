/** Images of odd sizes and kinds, through each command's function. test/slow/large-photos.js has the large ones. */
import test from 'ava';
import { bytesOf, written } from './samples.js';
import { openUses, stretched } from './uses.js';

const uses = await openUses();
test.after.always(uses.dispose);

for (const [width, height] of [
  [1, 1],
  [70_000, 1],
  [2, 70_000],
]) {
  test.serial(`${width}×${height} is embedded, searched, attacked and scanned`, async (t) => {
    await t.notThrowsAsync(
      uses.all(written('photo', await stretched(width, height).png().toBuffer()), { width, height }),
    );
  });
}

for (const name of ['turned.heic', 'alpha.bmp']) {
  test.serial(`so is ${name}, under another extension`, async (t) => {
    const [width, height] = name === 'turned.heic' ? [26, 37] : [37, 26];
    await t.notThrowsAsync(uses.all(written('photo.jpg', bytesOf(name)), { width, height }));
  });
}
