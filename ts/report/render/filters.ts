/** The controls above a page's cards, and the script that sorts and filters them by their facets. */
import { html } from './markup.js';

/** The script fills in the choices, and shows the controls. Without it, every card is shown. */
export const FILTERS = html`<div id="filters" role="search" hidden>
<label>Outcome <select name="outcome"><option value="">any</option></select></label>
<label>Attack <select name="attack"><option value="">any</option></select></label>
<label>Group <select name="group"><option value="">any</option></select></label>
<label>Words <input name="words" type="search"></label>
<label>Sort by <select name="order"><option value="harm">most harm</option><option value="place">order in the file</option><option>outcome</option><option>attack</option><option>group</option></select></label>
<output></output></div>`;

export const FILTER_SCRIPT = html`
const filters = document.getElementById('filters');
const field = (name) => filters.querySelector('[name=' + name + ']');
const cards = [...document.querySelectorAll('[data-facets]')].map((node, rank) => ({
  node,
  rank,
  words: node.querySelector('header').textContent.toLowerCase(),
  ...JSON.parse(node.dataset.facets),
}));
const compare = new Intl.Collator(undefined, { numeric: true }).compare;
const choices = {
  attack: cards.flatMap((card) => card.outcomes.map((each) => each[0])),
  outcome: cards.flatMap((card) => card.outcomes.map((each) => each[1])),
  group: cards.flatMap((card) => card.group ?? []),
};
for (const [name, values] of Object.entries(choices)) {
  for (const value of [...new Set(values)].sort(compare)) field(name).add(new Option(value, value));
}
if (choices.group.length === 0) {
  field('group').parentNode.hidden = true;
  field('order').lastChild.remove();
}
const orders = {
  harm: (a, b) => (b.worst?.[2] ?? 0) - (a.worst?.[2] ?? 0),
  place: (a, b) => a.place - b.place,
  attack: (a, b) => compare(a.worst?.[0], b.worst?.[0]),
  outcome: (a, b) => compare(a.worst?.[1], b.worst?.[1]),
  group: (a, b) => compare(a.group ?? '', b.group ?? ''),
};
function update() {
  const [attack, outcome, group, words, order] = ['attack', 'outcome', 'group', 'words', 'order'].map((name) => field(name).value);
  const shown = cards.filter((card) => {
    card.worst = card.outcomes.find((each) => (!attack || each[0] === attack) && (!outcome || each[1] === outcome));
    const fits = (card.worst || (!attack && !outcome)) && (!group || card.group === group) && card.words.includes(words.toLowerCase());
    card.node.hidden = !fits;
    return fits;
  });
  shown.sort((a, b) => orders[order](a, b) || a.rank - b.rank);
  let last = filters;
  for (const { node, worst } of shown) {
    for (const panel of node.querySelectorAll('[data-attack]')) {
      panel.hidden = attack !== '' && panel.dataset.attack !== attack;
      if (attack || outcome) panel.open = panel.dataset.attack === worst[0];
    }
    if (last.nextElementSibling !== node) last.after(node);
    last = node;
  }
  filters.querySelector('output').value = shown.length + ' of ' + cards.length;
}
filters.addEventListener('input', update);
filters.querySelector('output').value = cards.length + ' of ' + cards.length;
filters.hidden = false;
`;
