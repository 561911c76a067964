/** `items[index]`, for an index that must exist. A negative index counts from the end. */
export function at<T>(items: ArrayLike<T>, index: number): T {
  const item = items[index < 0 ? items.length + index : index];
  if (item === undefined) throw new RangeError(`No item ${index} among ${items.length}.`);
  return item;
}

/** Consecutive runs of at most `size` items. */
export function chunks<T>(items: readonly T[], size: number): T[][] {
  return range(Math.ceil(items.length / size)).map((index) => items.slice(index * size, (index + 1) * size));
}

export function range(length: number): number[] {
  return Array.from({ length }, (_, index) => index);
}

/** Up to `most` of the items, evenly spaced, in their order. */
export function spaced<T>(items: readonly T[], most: number): T[] {
  const count = Math.min(most, items.length);
  return range(count).map((place) => at(items, Math.floor((place * items.length) / count)));
}

export function sum(values: readonly number[]): number {
  return values.reduce((total, value) => total + value, 0);
}

export function mean(values: readonly number[]): number {
  return sum(values) / values.length;
}

export function product(values: readonly number[]): number {
  return values.reduce((total, value) => total * value, 1);
}

/** Waits for all, even after one fails, since the scope that owns their tensors ends with the failure. */
export async function allOf<T>(tasks: readonly Promise<T>[]): Promise<T[]> {
  await Promise.allSettled(tasks);
  return Promise.all(tasks);
}

/** Leaves only the `most` entries that were added last. */
export function keepLatest(map: Map<unknown, unknown>, most: number): void {
  for (const oldest of map.keys()) {
    if (map.size <= most) break;
    map.delete(oldest);
  }
}
