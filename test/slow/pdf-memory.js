// Memory stays flat over a PDF's 1,000 pages. Run it with `.ci/slow pdf`.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { readdirSync, statSync } from 'node:fs';
import test from 'node:test';
import { fileURLToPath } from 'node:url';
import { range } from '../../dist/base/arrays.js';
import { buildIndex } from '../../dist/index.js';
import { scratch } from '../helpers/files.js';
import { pdf, saved, stream } from '../helpers/pdf.js';
import { SIGLIP } from '../helpers/world.js';

const PAGES = 1000;
/** Keeping each page's pixels would add 3 GB between the two samples, and keeping what was read of the file 115 MB. */
const MOST_GROWTH = 60e6;

/** Letter pages, each with text and an image of its own. */
function writeLongPdf(folder) {
  const image = '/Subtype /Image /Width 256 /Height 256 /ColorSpace /DeviceRGB /BitsPerComponent 8';
  const objects = range(PAGES).map(() => stream(randomBytes(3 * 256 * 256).toString('latin1'), image));
  const pages = range(PAGES).map((page) => ({
    size: [612, 792],
    content: `BT /F 12 Tf 14 TL 72 740 Td ${`(A line on page ${page + 1}) ' `.repeat(20)} ET 200 0 0 200 72 72 cm /I Do`,
    entries: `/Resources << /XObject << /I ${3 + page} 0 R >> /Font << /F << /Subtype /Type1 /BaseFont /Helvetica >> >> >>`,
  }));
  return saved(pdf(pages, { objects }), 'long.pdf', folder);
}

const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];
const megabytes = (bytes) => `${Math.round(bytes / 1e6)} MB`;

if (process.argv[2] === 'write') console.log(writeLongPdf(process.argv[3]));
else {
  test('1,000 pages are indexed in flat memory, and no file stays open', async (t) => {
    // Another process writes the file, so that its garbage hides no growth here.
    const corpus = execFileSync(process.execPath, [fileURLToPath(import.meta.url), 'write', scratch()], {
      encoding: 'utf8',
    }).trim();
    const [early, late] = [[], []];
    function onProgress({ unit, done }) {
      const sample = { memory: process.memoryUsage.rss(), files: readdirSync('/dev/fd').length };
      if (unit === 'images' && done > 0.2 * PAGES && done <= 0.4 * PAGES) early.push(sample);
      if (unit === 'images' && done > 0.8 * PAGES) late.push(sample);
    }
    assert.equal((await buildIndex({ corpus, out: scratch(), retriever: SIGLIP, onProgress })).images, PAGES);
    const both = (name) => [early, late].map((samples) => median(samples.map((sample) => sample[name])));
    const [[before, after], files] = [both('memory'), both('files')];
    t.diagnostic(`a file of ${megabytes(statSync(corpus).size)}: ${megabytes(before)} early, ${megabytes(after)} late`);
    assert.ok(after - before < MOST_GROWTH);
    assert.ok(files[1] - files[0] < 10);
  });
}
