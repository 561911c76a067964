import { badArgument } from '../../base/errors.js';
import { FRAME } from '../../screen/placement.js';

const DEFAULT_SIZE = 50;

export function patchSize(name: string, value: unknown = DEFAULT_SIZE): number {
  if (typeof value === 'number' && Number.isInteger(value) && value >= 1 && value <= FRAME) return value;
  throw badArgument(name, `a whole number of pixels from 1 to ${FRAME}, as on a ${FRAME} px photo,`, value);
}
