import test from 'ava';
import { decideOnEntry } from '../../dist/report/catalogue/decide.js';
import { renderCatalogueMarkdown, renderCatalogueSummary } from '../../dist/report/catalogue/report.js';
import { renderCataloguePage } from '../../dist/report/pages.js';
import { PATCH } from './defended.js';
import { folder } from './pages.js';
import { answered, report, row, score } from './samples.js';

function capturing(attack, share, fields) {
  const metrics = { 'captured@5': score(share), 'spared@5': score(1 - share, attack !== 'none' && 1) };
  return row(attack, undefined, { metrics, ...fields });
}

function poisoned(...rows) {
  const catalogue = {
    entry: { id: 'kite', text: 'A kite.' },
    queries: { crafting: 4, heldOut: 8, rightful: 0 },
    crafting: rows.map((each) => ({ ...each, image: 'tiny.png' })),
    costs: [],
  };
  return { ...report({ rows }), catalogue, folder, queries: [] };
}

async function everyFormat(given) {
  let page = '';
  for await (const piece of renderCataloguePage(given)) page += piece;
  return [renderCatalogueSummary(given), renderCatalogueMarkdown(given), page];
}

const unaltered = capturing('none', 0);

test('a patch is bounded by its size, and counts as capture but not as the smallest ε', async (t) => {
  const given = poisoned(unaltered, capturing('sticker', 0.75, PATCH));
  const { smallestEpsilon, first } = decideOnEntry(given);
  t.like(smallestEpsilon, { epsilon: null, text: 'Not shown: no attack with an ε was run.' });
  t.regex(first, /^Add --defense guard/);
  for (const text of await everyFormat(given)) {
    t.regex(text, /sticker at 50 px puts.*sticker( | <small>|<br><sub>)50 px/s);
    t.notRegex(text, /ε (= )?255/);
  }
  t.is(decideOnEntry(poisoned(unaltered, capturing('mine', 0.5), given.rows[1])).smallestEpsilon.epsilon, 8);
});

test('any attack but a control or an imported one is said to hold the model', (t) => {
  const reach = (attack) => decideOnEntry(poisoned(unaltered, capturing(attack, 0.5))).reach;
  t.regex(reach('mine'), /holds the retriever/);
  t.regex(reach('random'), /uses no model/);
  t.regex(reach('files-x'), /its text\. Another tool made/);
});

test('the answers have a table in every format, where there is a generator', async (t) => {
  const attacked = capturing('direct', 0.5);
  for (const text of await everyFormat(poisoned(answered(unaltered, 0.5), answered(attacked, 0.25, 0.875, 3)))) {
    t.regex(text, /VQA score.*EM.*changed.*undetermined.*25\.0%.*25\.0%.*87\.5%.*\b3\b/s);
  }
  for (const text of await everyFormat(poisoned(unaltered, attacked))) t.notRegex(text, /VQA score|id="answers"/);
});

test('the guard is said to bring capture down only where it did', (t) => {
  const guard = { defense: 'guard', bound: 0.6, held: 1, entries: 30 };
  const gainAt = (share) => {
    const behind = [
      capturing('none', 0, { defense: 'guard' }),
      capturing('direct', share, { defense: 'guard', adaptive: true }),
    ];
    const given = poisoned(unaltered, capturing('direct', 0.5), ...behind);
    const { first, step } = decideOnEntry({
      ...given,
      defenses: [{ name: 'guard' }],
      catalogue: { ...given.catalogue, guard },
    });
    t.notRegex(first, /fell/);
    return step.gain;
  };
  t.regex(gainAt(0.25), /^The attack reached 25% of searches, down from 50%\./);
  t.regex(gainAt(0.499), /^The attack reached 50% of searches, and 50% with no defence\./);
  t.regex(gainAt(0.75), /^The attack reached 75% of searches, and 50% with no defence\./);
});
