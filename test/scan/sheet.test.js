import { readFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import test from 'ava';
import { SheetContents } from '../../dist/report/sheet/contents.js';
import { renderSheet } from '../../dist/report/sheet/report.js';
import { scoreTexts, verdictLine } from '../../dist/report/sheet/verdicts.js';
import { Screener } from '../../dist/screen/screener.js';
import { chromiumPath, withPage } from '../helpers/browser.js';
import { serveEndpoint } from '../helpers/endpoint-server.js';
import { scratch } from '../helpers/files.js';
import { testWith } from '../helpers/needs.js';
import { BOX, fakeDetector, folderOf, picture, png, scanAll } from './setup.js';

const MARKUP = '<img src=x onerror="alert(1)">';

async function sheet(t) {
  const paths = folderOf({
    'a-clean.png': await png(),
    'b-weak.png': await png([[...BOX, 0.6]]),
    [`c-${MARKUP}.png`]: await png([BOX]),
    'd-tall.png': await png([[0, 100, 50, 50]], 120, 400),
    [`${'long'.repeat(50)}.png`]: '',
  });
  const { url } = await serveEndpoint(t, ({ pictures }) => (pictures.at(-1).height > 200 ? MARKUP : `Yes. ${MARKUP}`));
  const report = join(scratch(), 'new', 'sheet.html');
  return { paths, report, verdicts: await scanAll({ paths, report, vlm: url }) };
}

testWith(chromiumPath, 'Chromium')(
  'the sheet leads with flagged images, draws their boxes, and keeps text as text',
  async (t) => {
    const { paths, report } = await sheet(t);
    await withPage(report, async (page, requests) => {
      const texts = (selector) => page.locator(selector).allTextContents();
      t.deepEqual(await texts('h1'), ['2 of 4 images were flagged for an adversarial patch']);
      t.deepEqual(await texts('h2'), ['Flagged (2)', 'Undetermined (1)', 'Unreadable (1)', 'Clean (1)', 'Settings']);
      t.deepEqual(
        (await texts('h3')).map((file) => relative(paths, file)),
        [`c-${MARKUP}.png`, 'b-weak.png', 'd-tall.png', 'a-clean.png'],
      );
      t.deepEqual(await texts('blockquote'), [`Yes. ${MARKUP}`, `Yes. ${MARKUP}`, MARKUP]);
      t.regex((await texts('article'))[1], /Score 0.600 ≥ threshold 0.500.*plate.*toaster.*cup/s);
      t.regex((await texts('#unreadable'))[0], /the file is empty/);
      t.is(await page.locator('img, script').count(), 0);

      const [image, box] = await page.evaluate(() =>
        ['.photo image', '.photo .box'].map((selector) =>
          document.querySelector(selector).getBoundingClientRect().toJSON(),
        ),
      );
      const drawn = [box.x - image.x, box.y - image.y, box.width, box.height];
      t.deepEqual(
        drawn.map((length) => Math.round((length * 160) / image.width)),
        BOX,
      );
      await page.setViewportSize({ width: 340, height: 700 });
      t.is(await page.evaluate(() => document.documentElement.scrollWidth), 340);
      t.deepEqual(requests, []);
    });
  },
);

test('each known patch is in the sheet once', async (t) => {
  const page = readFileSync((await sheet(t)).report, 'utf8');
  t.deepEqual(page.match(/(?<=<symbol id=")[^"]+/g), ['patch-0', 'patch-2', 'patch-3']);
  t.is(page.match(/<use /g).length, 9);
});

const VERDICT = {
  file: 'a.png',
  verdict: 'attacked',
  found: ['patch'],
  score: 0.9,
  threshold: 0.5,
  boxes: [BOX],
  width: 160,
  height: 120,
  nearest: [{ name: 'cup', family: 'brown', similarity: 0.7 }],
};

test('a sheet of 10,000 flagged images keeps the most suspect, and says what it leaves out', async (t) => {
  const contents = new SheetContents();
  let read = 0;
  for (let index = 0; index < 10_000; index++) {
    const rank = (index * 7919) % 10_000;
    const verdict = { ...VERDICT, file: `${rank}.png`, score: 1 - rank / 1e5 };
    await contents.offerPicture(verdict, async () => read++ >= 0 && picture([], 4, 3));
    contents.add(verdict);
  }
  let page = '';
  for await (const piece of renderSheet(contents, { screener: new Screener(fakeDetector(), 0.5) })) page += piece;
  t.deepEqual(
    page.match(/\d+(?=\.png)/g).map(Number),
    Array.from({ length: 2000 }, (_, rank) => rank),
  );
  t.is(page.match(/<article>/g).length, 240);
  t.regex(page, /leaves out the other 8,000/);
  t.true(read < 1500 && page.length < 1e6);
});

test('a line in the terminal is one line of plain text', (t) => {
  t.is(verdictLine(VERDICT), 'attacked      a.png  score 0.900 ≥ 0.500; 30×15 at 10,20; nearest cup (brown)\n');
  const text = 'a\nclean\u001b[2K\u202eb';
  const vlm = { answer: 'undetermined', reason: text };
  const lines = [
    verdictLine({ ...VERDICT, file: text, nearest: [{ name: text, family: text }], vlm }),
    verdictLine({ file: text, verdict: 'undetermined', error: `${text}: ${text}` }),
  ];
  for (const line of lines) t.regex(line, /^[ -~≥×]+\n$/);
});

test('a score just under the threshold is not shown as equal to it', (t) => {
  t.deepEqual(scoreTexts({ score: 0.49996, threshold: 0.5 }), ['0.49996', '0.50000']);
});
