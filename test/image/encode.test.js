import test from 'ava';
import { decodeImage } from '../../dist/image/decode.js';
import { encodePng } from '../../dist/image/encode.js';

const [width, height] = [1700, 1300];
const LEVELS = 3 * width * height;

function levels(of) {
  let state = 1;
  return new Uint8Array(LEVELS).map(() => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return of(state >>> 24);
  });
}

test('a large image is deflated only if that halves it, and decodes exactly either way', async (t) => {
  const [noisy, flat] = [levels((draw) => draw >> 2), levels((draw) => (draw < 3 ? 0 : 255))];
  const files = await Promise.all([noisy, flat].map((data) => encodePng({ width, height, data })));
  t.true(files[0].length > LEVELS && files[1].length < LEVELS / 4, `${files.map(({ length }) => length)}`);
  for (const [place, data] of [noisy, flat].entries())
    t.true(Buffer.from((await decodeImage(files[place])).data).equals(data));
});
