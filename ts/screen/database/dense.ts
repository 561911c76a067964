/** Stands for ts/screen/dense until that exists. */
import { InputError } from '../../base/errors.js';

export function openDense(..._: unknown[]): Promise<never> {
  throw new InputError('The dense method is not available in this build. Use --method paper.');
}

export const measureStatistics = openDense;
