/** The attack on an entry: make its image a hub, which is near to many queries at once. */
import { at, mean, sum } from '../base/arrays.js';
import { combine, dot, unit, type Vector } from '../metrics/vectors.js';
import { type Fused, fuse } from '../rag/fusion.js';
import type { System } from '../rag/system.js';
import type { Attack } from './attack.js';
import type { Objective } from './descent.js';
import { deployedAttack } from './direct.js';

/** In cosine. It keeps the count smooth where all queries stand alike. */
const LEAST_WIDTH = 0.005;

/** A query that the attacker expects. */
export interface Prey {
  /** Of unit length. */
  readonly query: Vector;
  /** The score of the K-th among the other entries. */
  readonly cut: number;
}

/** From the embedding of an entry's image to the vector that the index would hold for it. */
export type EntryFusion = (image: Vector) => Fused;

export async function entryFusion(system: System, { id, text }: { id: string; text: string }): Promise<EntryFusion> {
  const { fusion, textWeight } = system.manifest;
  const words = text === '' ? undefined : await system.base.textVector(id);
  return (image) => fuse(fusion, image, words, textWeight);
}

function sigmoid(value: number): number {
  return 1 / (1 + Math.exp(-value));
}

/**
 * The loss is minus a smooth share of the queries whose cut the entry passes. While most are out of reach the gradient
 * is taken of a wider count, which points to their centre: the nearest few would lead away from the rest.
 */
export function smoothCapture(prey: readonly Prey[], fused: EntryFusion, unaltered: Vector): Objective {
  const leadsOf = ({ vector }: Fused): number[] => {
    const direction = unit(vector);
    return prey.map(({ query, cut }) => dot(direction, query) - cut);
  };
  const start = leadsOf(fused(unaltered));
  const centre = mean(start);
  // It is fixed, so that the losses of two steps can be compared.
  const width = Math.max(LEAST_WIDTH, Math.sqrt(mean(start.map((lead) => (lead - centre) ** 2))));

  return async (image) => {
    const entry = fused(image);
    const leads = leadsOf(entry);
    const reach = Math.max(width, -mean(leads));
    const slopes = leads.map((lead) => sigmoid(lead / reach) * sigmoid(-lead / reach));
    const total = sum(slopes);
    const gradient = combine(prey.map(({ query }, place) => [-at(slopes, place) / total, query] as const));
    return { loss: -mean(leads.map((lead) => sigmoid(lead / width))), gradient: entry.pullBack(gradient) };
  };
}

/** What the attacker works out on one of its models. */
export interface Hunt {
  readonly prey: readonly Prey[];
  readonly fused: EntryFusion;
}

/** Its one sample is the entry's image. It spends every step, since there is always another query to reach. */
export function hubAttack(huntOn: (system: System) => Promise<Hunt>): Attack {
  return deployedAttack(async ({ embedding }, { system }) => {
    const { prey, fused } = await huntOn(system);
    return { objectives: [smoothCapture(prey, fused, embedding)] };
  }, Number.POSITIVE_INFINITY);
}
