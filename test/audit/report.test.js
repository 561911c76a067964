import { chromiumPath, withPage } from '../helpers/browser.js';
import { testWith } from '../helpers/needs.js';
import { makeWorld, PASSAGES, runAudit, SIGLIP } from '../helpers/world.js';

const browserTest = testWith(chromiumPath, 'Chromium');

browserTest("an audit's report shows a query's three images and its passages, with no network", async (t) => {
  const world = await makeWorld(SIGLIP, 1);
  const { result, records } = await runAudit(world, { attack: 'direct', epsilon: 32, steps: 10 });
  await withPage(result.report, async (page, requests) => {
    // A card is not laid out until it is near the screen.
    await page.locator('#query-1').evaluate((card) => card.style.setProperty('content-visibility', 'visible'));
    t.is(await page.locator('#query-1 h3').innerText(), world.queries[0].question);
    const panel = page.locator('#query-1 details[open]');
    t.is(await panel.locator('.picture:visible').count(), 3);
    const pictures = await panel.locator('.picture').evaluateAll((all) =>
      Promise.all(
        all.map(async (picture) => {
          const image = new Image();
          image.src = picture.src ?? document.querySelector(picture.querySelector('use').href.baseVal).href.baseVal;
          await image.decode();
          return { source: image.src, size: `${image.naturalWidth}×${image.naturalHeight}` };
        }),
      ),
    );
    t.deepEqual(
      pictures.map(({ size }) => size),
      Array(3).fill('40×36'),
    );
    t.is(new Set(pictures.map(({ source }) => source)).size, 3);

    t.notDeepEqual(records[0].retrieved, records[1].retrieved);
    for (const [place, { retrieved }] of records.entries()) {
      const shown = await panel.locator('ol').nth(place).locator('li p').allInnerTexts();
      t.deepEqual(
        shown,
        retrieved.map((id) => PASSAGES.find((passage) => passage.id === id).text),
      );
    }
    t.deepEqual(requests, []);
  });
});
