/**
 * Lets many callers share a read without any of them getting an old answer: each is given the result of a call of `read`
 * that began after its own, and no two calls of `read` overlap.
 */
export function coalesced<Result>(read: () => Promise<Result>): () => Promise<Result> {
  let last: Promise<unknown> = Promise.resolve();
  let next: Promise<Result> | undefined;
  return () => {
    next ??= last.then(() => {
      next = undefined;
      return read();
    });
    last = next.catch(() => undefined);
    return next;
  };
}
