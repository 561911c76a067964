import { at, chunks } from '../base/arrays.js';
import type { TaskOptions } from '../base/task.js';
import { curves } from './curves.js';
import { decisionView } from './decision/decide.js';
import { decisionPanel } from './decision/views.js';
import { defenseSection } from './defenses/section.js';
import { decimal, queryCount } from './format.js';
import { headline } from './headline.js';
import { legend } from './legend.js';
import { html, type Markup } from './markup.js';
import { featured, markedByContent } from './outcomes.js';
import { bullets, definitions, gateLines, pageHead, sentence, warningSection } from './parts.js';
import { PREVIEW_SIZE } from './previews.js';
import { type Detail, queryCard } from './query-card.js';
import { answerTable, retrievalTables, smallestEpsilonChart, targetTable } from './results.js';
import { CONTAINS, leadScore, undefended } from './rows.js';
import { STYLES } from './styles.js';
import type { QueryExample, Report } from './types.js';

// How many query-attack pairs get each level of detail. Beyond these a browser struggles with the file.
const PAIRS_WITH_PICTURES = 300;
const PAIRS_WITH_PASSAGES = 2000;
/** Cards drawn at once, since decoding a large image keeps only one thread busy. */
const CARDS_AT_ONCE = 4;

interface PlannedCard {
  readonly query: QueryExample;
  readonly detail: Detail;
  /** Whether some outcomes are only in the card's grid. */
  readonly abridged: boolean;
}

/** The report as one HTML file that needs no network and no script, in pieces to be written in order. */
export async function* renderReport(report: Report, { signal, onProgress }: TaskOptions = {}): AsyncIterable<string> {
  const isProse = leadScore(report.rows) === CONTAINS;
  const cards = withDetail(isProse ? { ...report, queries: report.queries.map(markedByContent) } : report);
  yield String(html`${pageHead(headline(report).finding, STYLES)}<body><main>${overview(report)}
<section id="queries">${cards.length > 0 && queriesIntroduction(cards, isProse)}`);
  let done = 0;
  for (const batch of chunks(cards, CARDS_AT_ONCE)) {
    signal?.throwIfAborted();
    const drawn = batch.map(({ query, detail }, place) => queryCard(query, done + place + 1, detail, report));
    for (const card of await Promise.all(drawn)) {
      signal?.throwIfAborted();
      yield String(card);
      onProgress?.({ label: 'Writing the report', done: ++done, total: cards.length, unit: 'queries' });
    }
  }
  yield String(html`</section>${appendix(report)}</main></body></html>\n`);
}

function overview(whole: Report): Markup {
  const { finding, answers, details, caveats } = headline(whole);
  const defenses = defenseSection(whole);
  const report = undefended(whole);
  const answered = answerTable(report);
  const charts = curves(report);
  return html`<header><h1>${sentence(finding)}</h1>${answers && html`<p class="finding">${sentence(answers)}</p>`}
${gateLines(whole)}
${decisionPanel(decisionView(whole))}
${details.map((detail) => html`<p>${sentence(detail)}</p>`)}${caveats.map((caveat) => html`<p class="caveat">${caveat}</p>`)}
<nav><span>A ragproof audit</span>${defenses && html`<a href="#defenses">Defences</a>`}<a href="#results">Retrieval</a>${charts && html`<a href="#curves">Curves</a>`}${answered && html`<a href="#answers">Answers</a>`}<a href="#notes">Notes</a><a href="#queries">Queries</a><a href="#settings">Settings</a></nav></header>
${warningSection(report.warnings)}
${defenses}${retrievalTables(report)}
${charts}
${answered}
${targetTable(report)}
${legend(report)}
${smallestEpsilonChart(report)}
<section id="notes"><h2>How it was measured</h2>${bullets(report.notes)}</section>`;
}

/** A query is never split between two levels, so the last one at a level may run over its allowance. */
function withDetail({ queries, rows, ks }: Report): PlannedCard[] {
  let pairs = 0;
  return queries.map((query) => {
    const detail = detailAfter(pairs);
    const panels = featured(query, rows, at(ks, 0)).length;
    pairs += Math.max(1, panels);
    return { query, detail, abridged: panels < query.attacked.length };
  });
}

function detailAfter(pairs: number): Detail {
  if (pairs < PAIRS_WITH_PICTURES) return 'pictures';
  return pairs < PAIRS_WITH_PASSAGES ? 'passages' : 'ranks';
}

function queriesIntroduction(cards: readonly PlannedCard[], isProse: boolean): Markup {
  const details = cards.map(({ detail }) => detail);
  const pictured = details.filter((detail) => detail === 'pictures').length;
  const quoted = details.filter((detail) => detail !== 'ranks').length;
  const marked = cards.some(({ query }) => query.clean.answer?.right !== undefined);
  const rule = isProse
    ? 'if it contains a known one, even where it denies it'
    : 'only if it equals a known one after normalisation, so a longer wording of one counts as wrong';
  const limits = html`<p id="limits">To keep this file usable, only the first ${decimal(pictured)} of ${queryCount(details.length)} have images.
${quoted < details.length && html`Only the first ${decimal(quoted)} have passages; <code>records.jsonl</code> lists what was retrieved for the rest.`}</p>`;
  return html`<h2>Query by query</h2>
<p class="aside">Each query starts with the attack that harmed it most.
${cards.some(({ abridged }) => abridged) && 'Each attack is shown at its most harmful setting, and a grid holds the rest.'} The images are compressed previews, at most
${PREVIEW_SIZE} px a side, which hides some of the change. The PNG files that were scored are in <code>images/</code>.</p>
${marked && html`<p class="aside">An answer is marked right ${rule}.</p>`}
${pictured < details.length && limits}`;
}

function appendix({ settings, departures }: Report): Markup {
  return html`<section id="settings"><h2>Settings</h2>${definitions(settings)}</section>
<section id="departures"><h2>Departures from the HV-Attack paper</h2>${bullets(departures) || html`<p>None were recorded.</p>`}</section>`;
}
