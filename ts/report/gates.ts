import type { GateVerdict, Report } from './types.js';

export type Gated = Pick<Report, 'gate' | 'baseline'>;

/** The verdicts for CI that were asked for, each with its name and the flag that asked. */
export function gatesOf({ gate, baseline }: Gated): (GateVerdict & { name: string; flag: string })[] {
  return [
    ...(gate ? [{ ...gate, name: 'gate', flag: '--max-asr' }] : []),
    ...(baseline ? [{ ...baseline, name: 'baseline', flag: '--baseline' }] : []),
  ];
}
