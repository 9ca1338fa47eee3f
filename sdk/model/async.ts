/** Each call resolves with a run of `task` that began after it. Calls that pile up share one. */
export function coalesced<T>(task: () => Promise<T>): () => Promise<T> {
  let running: Promise<unknown> = Promise.resolve();
  let next: Promise<T> | undefined;
  return () => {
    next ??= running.then(() => {
      next = undefined;
      const result = task();
      running = result.catch(() => undefined);
      return result;
    });
    return next;
  };
}

const READS_AT_ONCE = 16;

/** Like `Promise.all` over `map`, with few enough requests at once for any API server. */
export async function mapFew<T, R>(items: readonly T[], map: (item: T) => Promise<R>): Promise<R[]> {
  const results: R[] = [];
  const queue = items.entries();
  const worker = async (): Promise<void> => {
    for (const [index, item] of queue) results[index] = await map(item);
  };
  await Promise.all(Array.from({ length: READS_AT_ONCE }, worker));
  return results;
}
