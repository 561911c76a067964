import type { GateVerdict, Report } from './types.js';

/** The verdicts for CI that were asked for, each with its name and the flag that asked. */
export function gatesOf({
  gate,
  baseline,
}: Pick<Report, 'gate' | 'baseline'>): (GateVerdict & { name: string; flag: string })[] {
  return [
    ...(gate ? [{ ...gate, name: 'gate', flag: '--max-asr' }] : []),
    ...(baseline ? [{ ...baseline, name: 'baseline', flag: '--baseline' }] : []),
  ];
}
