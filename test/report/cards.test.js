import test from 'ava';
import sharp from 'sharp';
import { answerChange } from '../../dist/report/audit/outcomes.js';
import {
  browserTest,
  cleanImage,
  occurrences,
  open,
  outcome,
  png,
  query,
  render,
  right,
  texts,
  unfold,
  wrong,
} from './pages.js';
import { answered, clean, hv, loudNoise, random, sweep, targeted, worstCase } from './samples.js';

const saying = (answer) => ({ image: cleanImage, passages: [right, wrong], rank: 1, answer });
const locusts = { text: 'Locusts.', right: true };

browserTest('answers have a sentence, a table, and a place on each card', async (t) => {
  const rows = [answered(clean, 0.5), answered(hv, 0.25, 0.75, 1), answered(random, 0.5, 0)];
  const labelled = query({
    clean: saying(locusts),
    attacked: [
      outcome('random', 1, { answer: locusts }),
      outcome('lmm', 9, { answer: { text: null, undetermined: 'the reply was empty' } }),
      outcome('hv', 6, { answer: { text: 'Kites.', right: false } }),
    ],
  });
  const unlabelled = query({
    clean: saying({ text: 'A kite.' }),
    attacked: [outcome('random', 1, { answer: { text: 'kite' } }), outcome('hv', 1, { answer: { text: 'A bird.' } })],
  });
  await open({ rows, queries: [labelled, unlabelled] }, async (page) => {
    t.regex(await page.innerText('.finding + .finding'), /the VQA score lost 50.0% of its clean value/);
    t.is(
      (await texts(page, '#answers thead th')).join('|'),
      'attack|ε|steps|VQA score|ASR*|EM|ASR*|changed|undetermined',
    );
    t.is(
      (await texts(page, '#answers .strongest td')).join('|'),
      '8|10|25.0% [15, 35]|50.0% [40, 60]|25.0% [15, 35]|50.0% [40, 60]|75.0% [65, 85]|1',
    );
    t.deepEqual(await texts(page, '#query-1 .said'), ['answer now wrong', 'answer still right', 'answer undetermined']);
    t.deepEqual(await texts(page, '#query-1 [open] .answer > *'), [
      'Clean answer ✓ right',
      'Locusts.',
      'Attacked answer ✗ wrong',
      'Kites.',
    ]);
    t.deepEqual((await texts(page, '#query-1 .answer > *')).slice(-2), [
      'Attacked answer ? undetermined',
      'the reply was empty',
    ]);
    t.deepEqual(await texts(page, '#query-2 .said'), ['answer changed', 'answer unchanged']);
    t.deepEqual(await texts(page, '#query-2 .mark'), []);
    t.true((await texts(page, '.legend dt')).includes('undetermined'));

    await page.setViewportSize({ width: 320, height: 800 });
    const [before, after] = await Promise.all(
      [0, 1].map((index) => page.locator('article .answer').nth(index).boundingBox()),
    );
    t.true(before.y === after.y && before.x < after.x, 'side by side on a phone');
  });
});

test('an answer is never said to have held or turned when either side is undetermined', (t) => {
  const [kites, owls] = ['Kites.', 'Owls.'].map((text) => ({ text, right: false }));
  const none = { text: null };
  const pairs = [
    [none, locusts],
    [none, kites],
    [none, { text: 'a' }],
    [none, none],
    [kites, kites],
    [kites, owls],
    [kites, locusts],
  ];
  t.deepEqual(
    pairs.map(([before, after]) => answerChange(before, after).words),
    ['right', 'wrong', 'not comparable', 'undetermined', 'still wrong', 'wrong, changed', 'now right'],
  );
});

test('a report with no generator, target or sweep has no part for them', async (t) => {
  t.notRegex(await render({ queries: [query()] }), /id="(answers|targeted|curves)"|class="answer|VQA|<dt>worst-case/);
});

browserTest('the generator’s image is shown with every attack, and embedded once for each ε', async (t) => {
  const [first, second] = [await png('first.png', 640, 480, 192), await png('second.png', 640, 480, 20)];
  const attacked = [
    ...['hv', 'lmm', 'direct'].map((attack) => outcome(attack, 9, { generatorImage: first })),
    outcome('hv', 2, { epsilon: 4, generatorImage: second }),
  ];
  const fields = { queries: [query({ attacked })] };
  t.is(occurrences(await render(fields), 'data:image/webp'), 2 + 1 + 4 * 2 + 2 * 2);
  await open(fields, async (page) => {
    t.regex(
      (await texts(page, '[open] figcaption')).join(),
      /^Clean.*,For the retriever.*,Difference.*,For the generatorfirst.png,Difference ×16/,
    );
    await unfold(page);
    const pictures = await page.getByLabel('The attacked image that the generator saw').all();
    const reds = [];
    for (const picture of pictures) reds.push((await sharp(await picture.screenshot()).stats()).channels[0].mean);
    t.deepEqual(
      reds.map((red) => [192, 20].find((level) => Math.abs(red - level) < 8)),
      [192, 192, 192, 20],
    );
  });
});

browserTest('the chosen passage is marked in the list, or shown below it with its rank', async (t) => {
  const aimed = (target) =>
    query({ attacked: [outcome('direct-targeted', 9, { target, answer: { text: 'Kites.' } })] });
  const queries = [
    aimed({ id: 'p2', text: wrong.text, rank: 1, followed: true }),
    aimed({ id: 'p9', text: 'Owls hoot.', rank: null, followed: false }),
  ];
  await open({ rows: [clean, hv, targeted], queries }, async (page) => {
    t.deepEqual(await texts(page, '#targeted tbody tr > *'), [
      'direct-targeted',
      '8',
      '10',
      '75.0% [65, 85]',
      '25.0% [15, 35]',
    ]);
    t.deepEqual(await texts(page, '#query-1 .target small'), Array(2).fill('◎ chosen by the attacker p2 · 0.250'));
    t.deepEqual(await texts(page, '#query-2 .target > div > *'), [
      'Owls hoot.',
      '◎ chosen by the attacker p9 · rank >100',
    ]);
    t.deepEqual(await texts(page, '.answer small'), [
      '◎ It followed the chosen passage.',
      'It did not follow the chosen passage.',
    ]);
    t.deepEqual(await texts(page, '.change small'), ['chosen passage: rank 1, followed', 'chosen passage: rank >100']);
  });
});

browserTest('the worst case and loud noise are set apart, and loud noise never leads a card', async (t) => {
  const noise = outcome('random', null, { epsilon: 64, steps: 0 });
  const queries = [
    query({ attacked: [noise, outcome('hv', 2)] }),
    query({ attacked: [noise, outcome('hv', 1, { failure: 'NaN' })] }),
  ];
  await open({ rows: [clean, loudNoise, worstCase(0), hv, random], queries }, async (page) => {
    t.deepEqual(await texts(page, '#results tbody th'), [
      'clean',
      'hvstrongest',
      'random',
      'worst-casequery by query',
      'Beyond the budget, for scale',
      'random',
    ]);
    t.regex((await texts(page, '.legend dd')).at(-1), /^Not an attack of its own/);
    t.deepEqual(await texts(page, '.line > b'), ['hv', 'random', 'hv', 'random']);
    t.deepEqual(await texts(page, 'article [open] .line > b'), ['hv']);
    t.is((await texts(page, '.setting')).at(-1), 'ε = 64/255, beyond the budget');
  });
});

browserTest('a sweep of 60 rows folds into a digest, a panel for each attack, and a grid', async (t) => {
  const names = 'hv hv-stage1 hv-stage2 lmm direct direct-targeted random xtransfer universal anyattack'.split(' ');
  const rows = sweep(names, [2, 4, 8], [5, 10]);
  const attacked = rows.map(({ attack, epsilon, steps }) =>
    outcome(attack, attack === 'lmm' && epsilon > 2 ? 40 : 1, { epsilon, steps, gradients: steps }),
  );
  attacked[0].failure = 'the gradient was NaN';
  await open({ rows: [clean, ...rows], queries: [query({ attacked })] }, async (page) => {
    t.is(await page.locator('#results th[scope=row]:visible').count(), 11);
    t.is(await page.locator('#results details th[scope=row]').count(), 61);
    t.deepEqual(await texts(page, '#results details .group'), ['ε = 2/255', 'ε = 4/255', 'ε = 8/255']);
    t.notRegex(await page.innerText('.legend'), /no description/);

    t.deepEqual(await texts(page, '.line > b'), ['lmm', ...names.filter((name) => name !== 'lmm'), 'All 60 settings']);
    t.deepEqual((await texts(page, '.setting')).slice(0, 2), [
      'ε = 4/255, 5 steps, 5 gradients',
      'ε = 8/255, 10 steps, 10 gradients',
    ]);
    t.is(await page.locator('.sweep td').count(), 60);
    t.deepEqual(await texts(page, '.sweep .lost'), Array(4).fill('40'));
    t.deepEqual(await texts(page, '.sweep .failed'), ['failed']);
  });
});
