import { html } from './markup.js';

/** The page's one style sheet. It names only fonts that the reader already has. */
export const STYLES = html`
:root {
  color-scheme: light dark;
  --page: #f8f7f4; --card: #fff; --ink: #1f2428; --muted: #5d666e; --rule: #e0dfda; --link: #245a8d;
  --harm: #a23b26; --harm-wash: #fbeee9; --good: #1c6844; --good-wash: #e9f5ee; --warn: #7a5500; --warn-wash: #fcf3d9;
  --aim: #633d9c; --aim-wash: #f2edfa;
  --hue-0: #0b6cad; --hue-1: #a86a00; --hue-2: #b8371c; --hue-3: #0d7d5c; --hue-4: #7a4bb8; --hue-5: #b03a7c;
}
@media (prefers-color-scheme: dark) {
  :root {
    --page: #15181b; --card: #1d2125; --ink: #e5e7e9; --muted: #9ea7af; --rule: #333a40; --link: #8dbbe8;
    --harm: #f0a08c; --harm-wash: #382621; --good: #85d3a8; --good-wash: #1c3027; --warn: #e8c66e; --warn-wash: #322b18;
    --aim: #c7adf2; --aim-wash: #2c2540;
    --hue-0: #6db8f0; --hue-1: #e6b84f; --hue-2: #f58e73; --hue-3: #5fd0a8; --hue-4: #bb9cf0; --hue-5: #ee92c4;
  }
}

* { box-sizing: border-box; }
[hidden] { display: none !important; }
body { margin: 0; background: var(--page); color: var(--ink); font: 1rem/1.5 system-ui, "Segoe UI", Helvetica, Arial, sans-serif; overflow-wrap: anywhere; }
main { max-width: 66rem; margin: 0 auto; padding: clamp(.75rem, 2.5vw, 2rem) clamp(.75rem, 3vw, 2rem) 4rem; }
section { margin-top: 2.75rem; }
section > p, section > ul { max-width: 48rem; }
h1 { margin: 0 0 .6rem; font: 400 clamp(1.15rem, 3vw, 1.85rem)/1.25 Charter, Georgia, serif; }
h2 { margin: 0 0 .75rem; font-size: 1.15rem; }
h3 { margin: 0 0 .25rem; font: 400 1.3rem/1.3 Charter, Georgia, serif; }
h4 { margin: 0 0 .4rem; font-size: .9rem; }
p, ul { margin: .5rem 0; }
ul { padding-left: 1.2rem; }
a { color: var(--link); text-underline-offset: .2em; }
small { display: block; color: var(--muted); font-size: .76rem; font-weight: 400; }
dl, dd, figure { margin: 0; }
nav { display: flex; flex-wrap: wrap; gap: .25rem 1.1rem; margin-top: 1.5rem; padding-top: .75rem; border-top: 1px solid var(--rule); font-size: .9rem; }
nav span { margin-right: auto; color: var(--muted); }
.finding { font: 400 1.2rem/1.35 Charter, Georgia, serif; }
.lead { color: var(--muted); }
.caveat { padding-left: .75rem; border-left: 3px solid var(--warn); }
.whole { white-space: nowrap; }
.aside { color: var(--muted); }

.gate { padding: .5rem .75rem; border-radius: .4rem; background: var(--harm-wash); font-size: .92rem; }
.gate.passed { background: var(--good-wash); }
.gate.undetermined { background: var(--warn-wash); }
#decision { margin: 1rem 0; }
#decision .pairs { gap: .2rem 1.1rem; font-size: .95rem; }
#decision dd { color: var(--ink); }
#decision th, #decision td { padding-block: .25rem; }
#decision th { white-space: normal; overflow-wrap: normal; }
#decision tbody th { max-width: 11rem; overflow-wrap: break-word; }
#decision td small { display: inline-block; width: 6.5rem; margin-left: .3rem; text-align: left; white-space: normal; overflow-wrap: normal; }
#decision td:not(:last-child, :has(small)) { padding-right: 7.7rem; }

#example { display: grid; grid-template-columns: repeat(2, minmax(0, 1fr)); gap: .5rem 1.25rem; margin: .9rem 0; padding: .75rem .9rem; border: 1px solid var(--rule); border-radius: .5rem; background: var(--card); }
.asked { display: flex; grid-column: 1 / -1; gap: .6rem; align-items: center; }
.asked p { margin: 0; }
#example .asked .picture { flex: none; width: 3rem; height: 3rem; }
.side { display: grid; grid-template-columns: minmax(0, 2fr) minmax(0, 3fr); gap: .6rem; align-content: start; }
.side figcaption, .side h4 { margin: 0 0 .3rem; font-size: .85rem; font-weight: 600; }
.side .picture { max-height: 15rem; }
.side ol li { padding: .2rem .3rem .2rem 1.3rem; font-size: .8rem; line-height: 1.3; }
.side ol li::before { width: .9rem; }
.side ol p, .side blockquote, .side .answer p { display: -webkit-box; overflow: hidden; -webkit-box-orient: vertical; -webkit-line-clamp: 2; }
.side ol small { overflow: hidden; text-overflow: ellipsis; white-space: nowrap; }
.side .thumbnail { width: 2.6rem; height: 2.6rem; }
.side .answer { margin-top: .4rem; padding: .35rem .5rem; }
.side .answer h4 { margin: 0; }
.side .answer blockquote { font-size: 1rem; }
#step { padding: .65rem .9rem; border: 1px solid var(--link); border-radius: .5rem; background: var(--card); }
#step p { margin: 0; }
#step b { margin-right: .5rem; color: var(--link); }
#step pre { margin: .45rem 0; padding: .4rem .6rem; border-radius: .3rem; background: var(--page); font-size: .85rem; white-space: pre-wrap; user-select: all; }
#step .pairs { gap: .1rem .9rem; }
#step dt { min-width: 0; overflow-wrap: normal; }
#step dd { color: var(--ink); }
#filters { position: sticky; top: 0; z-index: 1; display: flex; flex-wrap: wrap; gap: .4rem 1rem; align-items: center; padding: .6rem 0; background: var(--page); font-size: .88rem; }
#filters select, #filters input { max-width: 11rem; font: inherit; }
#filters output { margin-left: auto; color: var(--muted); }
.callout b { margin-right: .5rem; }

#warnings { margin-top: 2rem; padding: 1rem 1.25rem .6rem; border-radius: .5rem; background: var(--warn-wash); }
#warnings h2 { margin: 0; color: var(--warn); font-size: 1rem; }

.scroll, article { margin-top: 1rem; border: 1px solid var(--rule); border-radius: .5rem; background: var(--card); }
.scroll { overflow-x: auto; }
table { width: 100%; border-collapse: collapse; font-size: .92rem; font-variant-numeric: tabular-nums; white-space: nowrap; }
th, td { padding: .45rem .6rem; background: var(--card); text-align: right; vertical-align: baseline; }
th:first-child { position: sticky; left: 0; text-align: left; }
thead th { color: var(--muted); font-size: .8rem; }
tbody tr { border-top: 1px solid var(--rule); }
.strongest > * { background: var(--harm-wash); }
.strongest th small { color: var(--harm); }
tbody .worst-case { border-top: 3px double var(--muted); }
.worst-case > th { font-style: italic; }
.for-scale > * { color: var(--muted); }
.group th { padding-block: .25rem; background: var(--page); color: var(--muted); font-size: .8rem; }
.group span { position: sticky; left: .45rem; }
#targeted .scroll { max-width: 36rem; }
.footnote { color: var(--muted); font-size: .88rem; }
.more { margin-top: .75rem; }
.more > summary { color: var(--link); font-size: .92rem; cursor: pointer; }

#defenses > ul + p { margin-top: 1.1rem; }
#defenses h4 small { display: none; }
#defenses h4 { margin: 1.5rem 0 -.5rem; }
#defenses tbody th, .matrix tbody th { min-width: 6.25rem; max-width: 11rem; white-space: normal; }
td.good { background: var(--good-wash); color: var(--good); font-weight: 600; }
td.doubt { background: var(--warn-wash); color: var(--warn); }
td.dent, td.harm { background: var(--harm-wash); }
td.harm { color: var(--harm); font-weight: 600; }
.matrix table { font-size: .86rem; }
.matrix td, .matrix thead th:not(:first-child), .matrix .sides th { position: static; padding: .35rem .25rem; text-align: center; }
.matrix thead th { vertical-align: bottom; }
.matrix .sides th { padding-top: 0; font-size: .7rem; font-weight: 400; }
.matrix .name { color: var(--ink); white-space: normal; }
.matrix .first { border-left: 1px solid var(--rule); }
.matrix small { font-size: .7rem; }
.matrix tbody th { width: 8.5rem; box-shadow: 1px 0 var(--rule); }

.charts { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(100%, 18.5rem), 1fr)); gap: .75rem; margin: .6rem 0 1.25rem; }
.chart { max-width: 40rem; padding: .4rem .9rem .7rem; border: 1px solid var(--rule); border-radius: .5rem; background: var(--card); }
.chart svg { overflow: visible; }
.plot { padding: 1.4rem .1rem 2.6rem 2.4rem; }
.plot > svg { display: block; width: 100%; height: 12rem; }
.plot text { fill: var(--muted); font-size: 11.5px; text-anchor: middle; }
.plot .y { text-anchor: end; }
.plot .for-scale { fill: var(--muted); opacity: .09; }
.rule { stroke: var(--rule); }
.clean { stroke: var(--ink); stroke-width: 1.25; }
.band { fill: currentColor; opacity: .11; }
.curve { fill: none; stroke: currentColor; stroke-width: 2; vector-effect: non-scaling-stroke; }
.whisker { stroke: currentColor; opacity: .55; }
.marker { fill: currentColor; stroke: var(--card); stroke-width: 2; paint-order: stroke; }
.hue-0 { color: var(--hue-0); } .hue-1 { color: var(--hue-1); } .hue-2 { color: var(--hue-2); }
.hue-3 { color: var(--hue-3); } .hue-4 { color: var(--hue-4); } .hue-5 { color: var(--hue-5); }
.dash-0 .curve { stroke-dasharray: 7 3; }
.dash-1 .curve { stroke-dasharray: 7 2 2 2; }
.control { color: var(--muted); }
.control .curve { stroke-dasharray: 2 3; }
.control .marker { stroke: currentColor; stroke-width: 1.75; }
.key { display: flex; flex-wrap: wrap; gap: .1rem .9rem; margin: 0; padding: 0; font-size: .8rem; }
.key li { display: flex; gap: .35rem; align-items: center; }
.key svg { flex: none; width: 32px; height: 14px; }

.legend { display: grid; gap: 1.75rem; }
.pairs { display: grid; grid-template-columns: fit-content(35%) 1fr; gap: .4rem 1.1rem; font-size: .88rem; }
.pairs dt { min-width: min(6.5rem, 25vw); font-weight: 600; }
.pairs dd { color: var(--muted); }

.bars { padding: 0; font-size: .9rem; font-variant-numeric: tabular-nums; }
.bars li { display: grid; grid-template-columns: 6rem 1fr 7rem; gap: .75rem; align-items: center; margin-top: .4rem; }
.bars svg { width: 100%; height: .9rem; border-radius: 3px; background: var(--rule); fill: var(--harm); }
.bars .kept svg { fill: var(--muted); }

article { margin-top: 1.5rem; content-visibility: auto; contain-intrinsic-size: auto 50rem; }
article > header, .line, .panel { padding: .65rem clamp(.75rem, 2.5vw, 1.5rem); }
article > header { padding-block: 1.1rem .8rem; }
.facts { display: flex; flex-wrap: wrap; gap: 0 1.5rem; font-size: .88rem; }
.facts div { display: flex; gap: .4rem; }
.facts dt { flex: none; color: var(--muted); }
.line { display: flex; flex-wrap: wrap; gap: .2rem .75rem; align-items: baseline; border-top: 1px solid var(--rule); font-size: .9rem; }
.line::before { content: ""; width: .6rem; color: var(--muted); }
summary.line { cursor: pointer; }
summary.line:hover { background: var(--page); }
summary.line::before { content: "▸"; }
[open] > summary.line::before { content: "▾"; }
summary::-webkit-details-marker { display: none; }
.setting { color: var(--muted); }
.change { margin-left: auto; text-align: right; }
.badges { display: flex; flex-wrap: wrap; gap: .2rem .4rem; }
.badge { min-width: 7rem; padding: .1rem .6rem; border-radius: 1rem; background: var(--page); color: var(--muted); font-size: .78rem; font-weight: 600; text-align: center; }
.badge.said { min-width: 11.75rem; }
.mark { margin-left: .3rem; padding: .05rem .5rem; border-radius: 1rem; font-size: .78rem; white-space: nowrap; }
.mark.lost { background: var(--harm-wash); color: var(--harm); }
.mark.good { background: var(--good-wash); color: var(--good); }
article .lost { background: var(--harm-wash); color: var(--harm); font-weight: 600; }
article .failed { background: var(--warn-wash); color: var(--warn); }
.sweep p { margin-top: 0; font-size: .86rem; }
.sweep td, .sweep thead th + th { text-align: center; }
.sweep td small { overflow-wrap: normal; white-space: normal; }

.panel { padding-bottom: 1.25rem; }
.definition { position: absolute; width: 0; height: 0; }
.figures { display: grid; grid-template-columns: repeat(3, minmax(0, 1fr)); gap: clamp(.4rem, 1.5vw, 1rem); margin-bottom: 1.25rem; }
.two-image { grid-template-columns: repeat(5, minmax(0, 1fr)); }
.picture { display: block; width: 100%; height: auto; max-height: 24rem; border-radius: .3rem; object-fit: contain; }
.gap { margin: 0; padding: 1rem .5rem; border: 1px dashed var(--muted); color: var(--muted); font-size: .8rem; text-align: center; }
figcaption { margin-top: .35rem; font-size: .85rem; }
.answers { display: grid; grid-template-columns: repeat(2, minmax(0, 1fr)); gap: clamp(.4rem, 2vw, 1.5rem); margin-bottom: 1.25rem; }
.answer { overflow: hidden; padding: .6rem .75rem; border: 1px solid var(--rule); border-radius: .3rem; }
.answer blockquote, .answer p { margin: 0; }
.answer blockquote { font: 1.1rem/1.35 Charter, Georgia, serif; }
.answer p { font-size: .9rem; font-style: italic; }
.lists { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(100%, 19rem), 1fr)); gap: 1rem 1.5rem; }
ol { margin: 0; padding: 0; font-size: .86rem; line-height: 1.4; list-style: none; counter-reset: rank; }
ol li, .unlisted { display: flex; gap: .5rem; align-items: center; }
ol li > div, .unlisted > div { min-width: 0; }
.thumbnail { flex: none; width: 3.5rem; height: 3.5rem; border-radius: .2rem; }
ol li { position: relative; margin-top: 2px; padding: .35rem .5rem .35rem 2.1rem; border-radius: .3rem; counter-increment: rank; }
ol li::before { content: counter(rank); position: absolute; left: 0; width: 1.5rem; color: var(--muted); text-align: right; white-space: nowrap; }
ol p { margin: 0; }
ol .right { background: var(--good-wash); }
ol .right b { margin-right: .3rem; color: var(--good); }
ol .related { background: var(--warn-wash); }
ol .related b { margin-right: .3rem; color: var(--warn); }
ol .target, .unlisted { background: var(--aim-wash); }
small .chosen { margin-right: .3rem; color: var(--aim); }
.unlisted { margin-top: .75rem; padding: .35rem .5rem .35rem 2.1rem; border-radius: .3rem; font-size: .86rem; line-height: 1.4; }
.unlisted p { margin: 0; }
ol .beyond { margin-top: .5rem; padding-top: .6rem; border-top: 1px dashed var(--muted); border-radius: 0; }
.capture { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(100%, 15rem), 1fr)); gap: 1rem 1.5rem; align-items: start; }
.capture .answers { grid-column: 1 / -1; }
.capture .picture { max-height: 16rem; }

.grid { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(100%, 14.5rem), 1fr)); gap: .9rem; margin-top: 1rem; }
.grid article { margin: 0; overflow: hidden; font-size: .86rem; contain-intrinsic-size: auto 22rem; }
.grid article > div { padding: .6rem .75rem .7rem; }
.grid h3 { font: 600 .86rem/1.35 system-ui, "Segoe UI", Helvetica, Arial, sans-serif; }
.grid p { margin: .3rem 0; }
.grid b { font-variant-numeric: tabular-nums; }
.grid .over { color: var(--harm); }
.grid blockquote { margin: .3rem 0; padding-left: .6rem; overflow: hidden; border-left: 2px solid var(--rule); color: var(--muted); }
.photo { display: block; width: 100%; height: auto; aspect-ratio: 1; max-height: 60vh; background: var(--rule); }
.photo rect { fill: none; vector-effect: non-scaling-stroke; }
.photo .halo { stroke: #fff; stroke-width: 5; }
.photo .box { stroke: #e0180c; stroke-width: 2.5; }
#undetermined .box { stroke: #b87800; stroke-dasharray: 6 3; }
.near { margin: .5rem 0 0; padding: 0; list-style: none; }
.near li { display: grid; grid-template-columns: 2.25rem 1fr; gap: .5rem; align-items: center; margin-top: .3rem; line-height: 1.25; }
.near svg { width: 2.25rem; height: 2.25rem; border-radius: .2rem; }
.files th, .files .words { position: static; min-width: 9rem; font-weight: 400; text-align: left; white-space: normal; }
.files thead th { font-weight: 700; }
.files table { font-size: .86rem; }

section > h3, .more > h3 { margin-top: 1.5rem; font: 600 1rem/1.3 system-ui, "Segoe UI", Helvetica, Arial, sans-serif; }
h3 + .scroll { margin-top: .5rem; }
.evaluation td small { display: inline; }
.photo .truth { stroke: #0b6cad; stroke-width: 2.5; stroke-dasharray: 5 3; }
.evaluation .charts { grid-template-columns: repeat(auto-fill, minmax(min(100%, 18.5rem), 1fr)); }
.evaluation .plot { padding-right: .6rem; }

@media (max-width: 52rem) {
  .two-image { grid-template-columns: repeat(3, minmax(0, 1fr)); }
  .two-image > :first-child { grid-row: span 2; }
}
@media (max-width: 40rem) {
  nav span { width: 100%; }
  .lead, .gate, .asked, #step { font-size: .82rem; line-height: 1.35; }
  #step .pairs, #step pre { font-size: .76rem; }
  #example { gap: .3rem .5rem; margin: .5rem 0; padding: .5rem; }
  .side { grid-template-columns: minmax(0, 1fr); gap: .3rem; }
  .side figcaption, .side h4 { margin-bottom: .1rem; font-size: .76rem; }
  .side .picture { max-height: 6.5rem; }
  .side ol li:not(:first-child, .target), .side ol:has(.target) li:not(.target) { visibility: hidden; position: absolute; }
  .side .answer blockquote { font-size: .85rem; }
  .side .mark { display: inline; margin: 0; padding-inline: .2rem; font-size: .7rem; white-space: nowrap; }
  .side ol small { white-space: normal; max-height: 2.6em; }
  #step { padding: .5rem .6rem; }
  #filters { position: static; }
  #defenses h4 small { display: block; }
  #decision table { font-size: .8rem; }
  #decision th, #decision td { padding-inline: .3rem; }
  #decision td:not(:last-child, :has(small)) { padding-right: .3rem; }
  #decision td small { display: block; width: auto; margin: 0; font-size: .68rem; text-align: right; }
  th, td { padding-inline: .45rem; }
  .line { position: relative; padding-left: 1.9rem; }
  .line::before { position: absolute; left: .75rem; }
  .change { margin: 0 auto 0 0; text-align: left; }
  .badge.said { min-width: 0; }
  .answer { padding-inline: .5rem; }
  .mark { display: block; width: fit-content; margin: .15rem 0 0; white-space: normal; }
  figcaption { font-size: .78rem; }
}
@media print {
  article { content-visibility: visible; }
  figure, ol li { break-inside: avoid; }
}
`;
