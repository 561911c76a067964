import { Draws as Stream } from '../../base/draws.js';
import type { Window } from '../../native/pixels.js';

/** The share of photos that get the whole perturbation, as they do when it is used. */
const WHOLE = 1 / 3;

/** Every random choice of a training run, from one seed. */
export class Draws extends Stream {
  /**
   * A part of the perturbation, enlarged by up to `zoom`. A model with a larger input, or one that crops or tiles,
   * sees it so. It also keeps the effect from resting on one spot, or on one model's grid of patches.
   */
  window(zoom: number): Window {
    const side = this.fraction() < WHOLE ? 1 : 1 / (1 + (zoom - 1) * this.fraction());
    return { top: this.fraction() * (1 - side), left: this.fraction() * (1 - side), height: side, width: side };
  }
}
