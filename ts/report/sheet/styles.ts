import { html } from '../markup.js';
import { STYLES } from '../styles.js';

/** The audit report's style sheet, and the little that a grid of images adds. */
export const SHEET_STYLES = html`${STYLES}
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
.files { font-size: .86rem; }
`;
