import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "../../sdk/cluster/index.ts";
import type { Cluster, Connection } from "../../sdk/model/cluster.ts";
import { milliseconds, SECOND } from "../../sdk/model/duration.ts";

export async function withCluster<Result>(
  connection: Connection,
  use: (cluster: Cluster) => Promise<Result>,
): Promise<Result> {
  const cluster = await connect(connection);
  try {
    return await use(cluster);
  } finally {
    await cluster.close();
  }
}

/** Asks until `obstacle` names none, and throws the last one when the time is up. */
export async function waitUntilClear(
  obstacle: () => Promise<string | undefined>,
  timeout: string,
  signal: AbortSignal,
): Promise<void> {
  const deadline = Date.now() + milliseconds(timeout);
  for (let pause = 100; ; pause = Math.min(pause * 2, 2 * SECOND)) {
    const found = await obstacle();
    if (found === undefined) return;
    if (Date.now() >= deadline) throw new Error(`Gave up after ${timeout} (readyTimeout): ${found}`);
    await sleep(pause, undefined, { signal });
  }
}

const MAX_NAMED = 10;

export function listed(names: readonly string[]): string {
  const more = names.length - MAX_NAMED;
  return names.slice(0, MAX_NAMED).join(", ") + (more > 0 ? ` and ${more} more` : "");
}
