import { connect } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import * as pulumi from "@pulumi/pulumi";
import { printableLines } from "../../../sdk/model/wording.ts";
import { engineAddress, rowOf } from "./internals.ts";
import type { Context } from "./lifecycle.ts";

const PROBE_INTERVAL_MS = 250;

const cancellation = new AbortController();
let inFlight = 0;
let orphaned = false;

// Once the CLI is gone, a write to its pipes fails. What is in flight must still settle.
for (const stream of [process.stdout, process.stderr]) stream.on("error", () => undefined);

/** Operations start nothing new, and return as soon as what they have begun has settled. */
export function cancel(): void {
  cancellation.abort();
}

/** Runs one operation on the resource `urn`, and returns only when its messages have been delivered. */
export async function withContext<Result>(
  urn: string,
  operation: (context: Context) => Promise<Result>,
): Promise<Result> {
  const row = rowOf(urn);
  let delivered = Promise.resolve();
  const log: Context["log"] = {
    info: (message) => void (delivered = pulumi.log.info(printableLines(message), row)),
    warn: (message) => void (delivered = pulumi.log.warn(printableLines(message), row)),
    status: (message) => void (row && (delivered = pulumi.log.info(printableLines(message), row, undefined, true))),
  };

  const finished = new AbortController();
  void cancelWhenOrphaned(finished.signal);
  inFlight += 1;
  try {
    return await operation({ urn, log, signal: cancellation.signal });
  } finally {
    finished.abort();
    inFlight -= 1;
    if (!orphaned) await delivered;
    // Nobody is left to take the result, or to end this process.
    else if (inFlight === 0) process.exit(1);
  }
}

/** A launcher script may stand between the CLI and this process and outlive it, so the parent's id is not enough. */
async function cancelWhenOrphaned(finished: AbortSignal): Promise<void> {
  const parent = process.ppid;
  while (process.ppid === parent && (await engineListens())) {
    await sleep(PROBE_INTERVAL_MS, undefined, { ref: false });
    if (finished.aborted) return;
  }
  orphaned = true;
  cancel();
}

function engineListens(): Promise<boolean> {
  const engine = engineAddress();
  if (!engine) return Promise.resolve(true);
  const socket = connect(engine);
  return new Promise<boolean>((resolve) => {
    socket.on("connect", () => resolve(true));
    socket.on("error", (error: NodeJS.ErrnoException) => resolve(error.code !== "ECONNREFUSED"));
  }).finally(() => socket.destroy());
}
