import { join } from 'node:path';
import test from 'ava';
import sharp from 'sharp';
import {
  browserTest,
  folder,
  occurrences,
  open,
  outcome,
  query,
  render,
  right,
  texts,
  tinyImage,
  unfold,
  wrong,
} from './pages.js';
import { answered, broken, clean, hv, metric, random, sweep } from './samples.js';

browserTest('the page gives the finding, the table and each attack, the most harmful first', async (t) => {
  const precision = metric([0.1, 0.05, 0.15], [0.5, 0.25, 0.75]);
  const rows = [clean, { ...hv, metrics: { ...hv.metrics, 'precision@5': precision } }, random, broken];
  const smallestEpsilons = [
    { epsilon: 2, queries: 3 },
    { epsilon: null, queries: 1 },
  ];
  await open({ rows, smallestEpsilons, queries: [query()] }, async (page) => {
    t.regex(
      await page.innerText('.finding'),
      /^The strongest attack, hv at ε = 8\/255, cut Recall@5 from 87.5% to 25.0%/,
    );
    t.is(
      (await texts(page, '.strongest td')).join('|'),
      '8|10|25.0% [0, 50]|71.4% [37.5, 100]|10.0% [5, 15]|50.0% [25, 75]|>100|20|12.3|0',
    );
    t.deepEqual(await texts(page, '.bars li'), ['ε = 2/255 3 of 4', 'not lost 1 of 4']);
    t.deepEqual(await texts(page, '.facts dd'), ['chameleon', 'locusts · mantises', '2/255']);
    t.deepEqual(await texts(page, '.line > b'), ['hv', 'lmm', 'random', 'direct']);
    t.deepEqual(await texts(page, '.change'), [
      'right passage: rank 1 → >100',
      'the gradient was NaN',
      'right passage: rank 1 → 1',
      'right passage: rank 1 → 6',
    ]);
    t.deepEqual(await texts(page, '.badge'), ['out of top 5', 'attack failed', 'still in top 5', 'out of top 5']);
    t.deepEqual(await texts(page, '[open] li small'), ['✓ right p1 · 0.500', 'p2 · 0.250', 'p2 · 0.250']);
    t.regex((await texts(page, '[open] figcaption')).join(), /^Clean.*,Attacked.*,Difference ×16/);
  });
});

browserTest('images decode and styles apply, with no request and no breach of the policy', async (t) => {
  await open({ rows: [clean, ...sweep(['hv'], [4, 8], [10])], queries: [query()] }, async (page, requests) => {
    const complaints = [];
    page.on('console', (message) => complaints.push(message.text()));
    await page.reload();
    await unfold(page);
    const sizes = await page.$$eval('article img', (all) =>
      Promise.all(all.map((image) => image.decode().then(() => `${image.naturalWidth}×${image.naturalHeight}`))),
    );
    t.deepEqual(sizes, Array(3).fill(['320×240', '224×168']).flat());
    // A card far below the screen has no layout until it comes near.
    await page.locator('article').scrollIntoViewIfNeeded();
    await page.waitForFunction(() =>
      document.querySelector('article .picture').checkVisibility({ contentVisibilityAuto: true }),
    );
    // The clean image is drawn by reference, so only a screenshot shows that it is there.
    const { channels } = await sharp(await page.locator('svg.picture').last().screenshot()).stats();
    t.true([200, 40, 40].every((level, index) => Math.abs(channels[index].mean - level) < 8));

    const background = () => page.$eval('body', (body) => getComputedStyle(body).backgroundColor);
    t.is(await background(), 'rgb(248, 247, 244)');
    await page.emulateMedia({ colorScheme: 'dark' });
    t.is(await background(), 'rgb(21, 24, 27)');
    t.deepEqual(requests, []);
    t.deepEqual(complaints, []);
  });
});

function everywhere(text) {
  const passages = [{ ...right, id: text, text }];
  const [image, generatorImage] = [join(folder, text), join(folder, `2${text}`)];
  const target = { id: `${text}2`, text, rank: 7, followed: true };
  const attacked = [
    outcome(text, 1, { passages, image, generatorImage, target, answer: { text, right: false } }),
    outcome(text, 1, { failure: text }),
    outcome(text, 1, { answer: { text: null, undetermined: text } }),
  ];
  const swept = Array.from({ length: 13 }, (_, epsilon) => outcome(text, 1, { epsilon, failure: text }));
  return {
    rows: [
      answered(clean, 0.5),
      ...['none', text].flatMap((defense) =>
        sweep([text], [4, 8], [5, 10]).map((row) => ({ ...answered(row, 0.25), defense })),
      ),
    ],
    defenses: [{ name: text, milliseconds: 1 }],
    surrogate: text,
    warnings: [text],
    target: text,
    preprocess: text,
    gate: { verdict: 'passed', reason: text },
    baseline: { verdict: 'worse', reason: text },
    notes: [text],
    settings: [[text, text]],
    departures: [text],
    queries: [query({ id: text, question: text, answers: [text], attacked }), query({ attacked: swept })],
  };
}

browserTest('markup in any text stays text', async (t) => {
  const text = `"'></title></p><marquee>&amp;<img src=local.png><script>document.title=1</script>`;
  await open(everywhere(text), async (page, requests) => {
    t.is(await page.locator('marquee, main script, img:not([src^="data:"])').count(), 0);
    for (const selector of [
      '#warnings li',
      '#defenses .name',
      '#decision tbody th',
      '#notes li',
      '#settings dt',
      '#settings dd',
      '#departures li',
      'h3',
      '.facts dd',
      '.line > b',
      'div.line .change',
      '.answer blockquote',
      '.answer p',
      '.unlisted p',
    ]) {
      t.is(await page.locator(selector).first().textContent(), text, selector);
    }
    t.true((await texts(page, 'ol p')).includes(text));
    t.true((await page.locator('.plot > svg').first().getAttribute('aria-label')).includes(text));
    t.true((await texts(page, '#filters option')).includes(text));
    t.regex(await page.title(), /^ragproof: In 8/);
    t.deepEqual(requests, []);
  });
});

browserTest('nothing overflows sideways, even with long unbroken words', async (t) => {
  await open({ ...everywhere('W'.repeat(200)), smallestEpsilons: [{ epsilon: 16, queries: 5046 }] }, async (page) => {
    await unfold(page);
    for (const width of [320, 700, 1280]) {
      await page.setViewportSize({ width, height: 800 });
      // A card clips its own overflow, so the page's width alone would not show it.
      const overflowing = await page.$$eval(
        'html, #example, .side, #step, #decision, article > header, .line, .panel, .answer, .chart',
        (all) =>
          all
            .filter((element) => element.scrollWidth > element.clientWidth)
            .map((element) => element.className || element.tagName),
      );
      t.deepEqual(overflowing, [], `${width} px`);
    }
  });
});

test('the clean image is embedded once for all attacks, and no folder is named', async (t) => {
  const page = await render({ queries: [query()] });
  t.is(occurrences(page, 'data:image/webp'), 2 + 1 + 3 * 2, 'the example has two of its own');
  t.is(occurrences(page, '<use href="#picture-1-0"'), 3);
  t.false(page.includes(folder));
});

test('a query with no attack shows its clean image and passages', async (t) => {
  const page = await render({ rows: [clean], queries: [query({ attacked: [], smallestEpsilon: undefined })] });
  t.is(occurrences(page, 'data:image/webp'), 1);
  t.true(page.includes('Chameleons eat locusts.'));
  t.false(page.includes('<dt>Smallest ε</dt><dd dir'));
});

test('a missing or mismatched image leaves a note in its place', async (t) => {
  const attacked = [outcome('hv', 9, { image: join(folder, 'gone.png') }), outcome('lmm', 9, { image: tinyImage })];
  const page = await render({ queries: [query({ attacked })] });
  t.true(page.includes('gone.png cannot be read.'));
  t.is(occurrences(page, 'The two images cannot be compared.'), 2);
});

test('a long passage is cut between characters', async (t) => {
  const passages = [{ ...wrong, text: `a${'😀'.repeat(500)}` }];
  t.true(
    (await render({ queries: [query({ attacked: [outcome('hv', 9, { passages })] })] })).includes(
      `>a${'😀'.repeat(149)}…<`,
    ),
  );
});

test('a large audit limits images, then passages, and says so', async (t) => {
  const attacked = Array.from({ length: 10 }, () => outcome('hv', 9, { image: tinyImage }));
  const queries = Array(250).fill(query({ clean: { image: tinyImage, passages: [right], rank: 1 }, attacked }));
  const page = await render({ queries });
  t.is(occurrences(page, 'alt="The attacked image"'), 300);
  t.is(occurrences(page, '<h4>After</h4>'), 2000);
  t.is(occurrences(page, 'rank 1 → 9'), 2500);
  t.regex(page, /only the first 30 of 250 queries have images\.\sOnly the first 200 have passages/);
});

test('rendering reports progress, and stops when aborted', async (t) => {
  const controller = new AbortController();
  const seen = [];
  const onProgress = ({ done, total }) => {
    seen.push([done, total]);
    controller.abort(new Error('Stopped.'));
  };
  await t.throwsAsync(render({ queries: [query(), query()] }, { signal: controller.signal, onProgress }), {
    message: 'Stopped.',
  });
  t.deepEqual(seen, [[1, 2]]);
});
