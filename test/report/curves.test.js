import test from 'ava';
import { sweepsOf } from '../../dist/report/audit/charts.js';
import { browserTest, open, render, texts } from './pages.js';
import { answered, broken, clean, hv, loudNoise, random, report, sweep, worstCase } from './samples.js';

const STAGES = ['hv', 'hv-stage1', 'hv-stage2'];

const layout = (rows) =>
  sweepsOf(report({ rows: [clean, ...rows] })).flatMap(({ axis, panels }) =>
    panels.map(
      ({ held, series }) =>
        `${axis}, ${held}: ${series.map(({ name, rows }) => `${name} ${rows.map((row) => row[axis])}`).join('; ')}`,
    ),
  );

test('one setting gives no curve', (t) => t.deepEqual(layout([hv, random, worstCase(0)]), []));

test('the stages stand side by side, and noise goes on beyond the budget', (t) => {
  t.deepEqual(layout([...sweep(STAGES, [8, 0], [10]), loudNoise, random, worstCase(0)]), [
    'epsilon, 10 steps: hv-stage1 0,8; hv-stage2 0,8; hv 0,8; random 8,64',
  ]);
  t.deepEqual(layout([random, loudNoise]), ['epsilon, : random 8,64']);
});

test('steps alone give a curve of the attacks that take them', (t) => {
  t.deepEqual(layout([...sweep(['hv'], [8], [5, 50]), random]), ['steps, ε = 8/255: hv 5,50']);
});

test('there are small multiples when both vary', (t) => {
  t.deepEqual(layout([...sweep(['mine'], [4, 8], [5, 50]), ...sweep(['universal'], [4, 8], [0])]), [
    'epsilon, 5 steps: mine 4,8; universal 4,8',
    'epsilon, 50 steps: mine 4,8; universal 4,8',
    'steps, ε = 4/255: mine 5,50',
    'steps, ε = 8/255: mine 5,50',
  ]);
});

const MANY = [
  ...sweep(['lmm', ...STAGES, 'direct', 'direct-targeted', 'mine'], [4, 8], [10]),
  ...sweep(['random', 'xtransfer', 'universal', 'anyattack'], [4, 8], [0]),
];

browserTest('many attacks are shared out, and differ within a chart by dashes and marker alone', async (t) => {
  await open({ rows: [clean, ...MANY] }, async (page) => {
    const charts = await page.$$eval('.key', (keys) =>
      keys.map((key) =>
        [...key.querySelectorAll('li:has(g)')].map((entry) => ({
          name: entry.textContent,
          dashes: getComputedStyle(entry.querySelector('.curve')).strokeDasharray,
          marker: entry.querySelector('.marker').getAttribute('d'),
        })),
      ),
    );
    t.deepEqual(
      charts.map((entries) => entries.map(({ name }) => name).join(' ')),
      [
        'hv-stage1 hv-stage2 hv random',
        'lmm direct direct-targeted random',
        'mine random',
        'xtransfer universal anyattack random',
      ],
    );
    for (const entries of charts) {
      for (const trait of ['dashes', 'marker'])
        t.is(new Set(entries.map((entry) => entry[trait])).size, entries.length);
    }
  });
});

browserTest('points, bands and the clean line lie where the axes say, at any width', async (t) => {
  const rows = [answered(clean, 0.5), ...sweep(['hv'], [0, 1, 2, 8], [10]).map((row) => answered(row, 0.25))];
  await open({ rows }, async (page) => {
    t.deepEqual(await texts(page, '.chart figcaption'), ['Recall@5 at 10 steps', 'VQA score at 10 steps']);
    t.regex(
      await page.locator('.plot > svg').first().getAttribute('aria-label'),
      /^Recall@5 against ε, at 10 steps\. Clean: 87\.5%\. hv: 82\.5% \[72\.5, 92\.5\] at ε = 0\/255; .* 32\.5% \[22\.5, 42\.5\] at ε = 8\/255\.$/,
    );
    for (const width of [320, 1280]) {
      await page.setViewportSize({ width, height: 800 });
      const drawn = await page.$eval('.plot > svg', (plot) => {
        const boxes = (selector) => [...plot.querySelectorAll(selector)].map((each) => each.getBoundingClientRect());
        const rules = boxes('.rule');
        const share = (y) => Math.round((1000 * (rules[0].y - y)) / (rules[0].y - rules.at(-1).y)) / 10;
        const middle = ({ x, width }) => x + width / 2;
        return {
          values: boxes('.marker').map(({ y, height }) => share(y + height / 2)),
          band: boxes('.band').flatMap(({ top, bottom }) => [share(bottom), share(top)]),
          clean: boxes('.clean').map(({ y }) => share(y)),
          xs: boxes('.marker').map(middle),
          ticks: boxes('text[dy="17"]').map(middle),
          textHeight: boxes('text')[0].height,
        };
      });
      const near = (actual, expected, slack) => {
        t.is(actual.length, expected.length);
        t.true(
          actual.every((value, index) => Math.abs(value - expected[index]) <= slack),
          `${actual} at ${width} px`,
        );
      };
      near([...drawn.values, ...drawn.band, ...drawn.clean], [82.5, 76.25, 70, 32.5, 22.5, 92.5, 87.5], 0.2);
      near(drawn.xs, drawn.ticks, 1);
      const [zero, one, two, eight] = drawn.xs;
      near([eight - two], [2 * (two - one)], 1);
      t.true(zero < one && drawn.textHeight >= 11);
    }
  });
});

test('a row with no figure leaves a gap, and a lone ε above 0 has a place', async (t) => {
  const page = await render({ rows: [clean, ...sweep(['lmm'], [0], [10]), broken] });
  t.regex(page, /no figure at ε = 8\/255/);
  t.is(page.match(/class="whisker"/g).length, 1);
  t.notRegex(page, /NaN|Infinity/);
});

test('what an attack says of itself decides its place, and its name does not', async (t) => {
  const rows = [clean, ...sweep(['both', 'first', 'random', 'hv', 'static'], [4, 8], [10])];
  const attacks = [
    { name: 'both', summary: 'Two stages in a row.', family: 'pair', stages: 2 },
    { name: 'first', summary: '', family: 'pair' },
    { name: 'static', summary: '', control: true },
  ];
  t.deepEqual(
    sweepsOf({ rows, attacks })[0].panels.map(({ series }) => series.map(({ name }) => name).join(' ')),
    ['first both static', 'random hv static'],
  );
  t.regex(await render({ rows, attacks }), /and both has two\..*<dt>both<\/dt><dd>Two stages in a row\./s);
});
