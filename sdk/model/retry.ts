import { isApiError } from "./errors.ts";

/** The wait before retry number `retry`, counted from 0. It doubles each time, up to `longest`. */
export function backOff({ first, longest }: { first: number; longest: number }, retry: number): number {
  return Math.min(first * 2 ** retry, longest);
}

const MOST_CONFLICTS = 10;

/** Repeats a read-modify-write that lost to another writer. `attempt` counts from 0, and must read afresh after that. */
export async function retryOnConflict<T>(write: (attempt: number) => Promise<T>): Promise<T> {
  for (let attempt = 0; ; attempt++) {
    try {
      return await write(attempt);
    } catch (error) {
      if (!isApiError(error, 409) || attempt >= MOST_CONFLICTS) throw error;
    }
  }
}
