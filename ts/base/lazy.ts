/** Runs `make` on the first call, and shares its result. A failure is not kept, so the next call tries again. */
export function lazy<T>(make: () => Promise<T>): () => Promise<T> {
  let result: Promise<T> | undefined;
  return () => {
    result ??= make().catch((error: unknown) => {
      result = undefined;
      throw error;
    });
    return result;
  };
}

/** `lazy` for each key. Only the first `make` of a key is used. */
export function lazyByKey<T>(): (key: string, make: () => Promise<T>) => Promise<T> {
  const made = new Map<string, () => Promise<T>>();
  return (key, make) => {
    const get = made.get(key) ?? lazy(make);
    made.set(key, get);
    return get();
  };
}
