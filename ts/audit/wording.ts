/** What the notes, the settings and the departures share. */
import { basename } from 'node:path';
import type { AuditConfig } from './config.js';

/** The statements whose condition holds. */
export function those(...statements: readonly (readonly [holds: boolean, statement: string])[]): string[] {
  return statements.filter(([holds]) => holds).map(([, statement]) => statement);
}

/** Whether the run has any of the named attacks. `hv` stands for its single stages too. */
export function usesOf({ attacks }: AuditConfig): (...names: string[]) => boolean {
  return (...names) => attacks.some((attack) => names.includes(attack.replace(/^hv-stage[12]$/, 'hv')));
}

export function bankOf({ captions }: AuditConfig): string {
  return captions ? `the captions in ${basename(captions)}` : "the knowledge base's texts";
}

export function secondPictureOf({ generatorPerturbation }: AuditConfig): string {
  return generatorPerturbation ? basename(generatorPerturbation) : 'the built-in universal perturbation';
}
