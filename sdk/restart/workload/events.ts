import { randomUUID } from "node:crypto";
import type { Workload } from "../../fleet/workload.ts";
import { RESOURCES } from "../../model/cluster.ts";
import { FIELD_MANAGER } from "../../model/names.ts";
import { excerpt } from "../../model/wording.ts";
import type { ObservedRun } from "../context.ts";

const TYPES = { Restarted: "Normal", RestartFailed: "Warning", RolledBack: "Warning" };
const LONGEST_MESSAGE = 1000;

/** Tells a workload's owners what was done to it. The run does not depend on that, so it never fails. */
export async function recordEvent(
  run: ObservedRun,
  workload: Workload,
  reason: keyof typeof TYPES,
  message: string,
): Promise<void> {
  const { apiVersion, kind, namespace, name, uid } = workload;
  const now = new Date(run.clock.now()).toISOString().replace(/\.\d+/, "");
  const event = {
    // The name is chosen here, and not by generateName, so that a request which is retried makes only one Event.
    metadata: { namespace, name: `${name.slice(0, 200).replace(/[.-]+$/, "")}.${randomUUID().slice(0, 8)}` },
    involvedObject: { apiVersion, kind, namespace, name, uid },
    type: TYPES[reason],
    reason,
    message: `${excerpt(message, LONGEST_MESSAGE - run.name.length)}. (run ${run.name})`,
    source: { component: FIELD_MANAGER },
    reportingComponent: FIELD_MANAGER,
    firstTimestamp: now,
    lastTimestamp: now,
    count: 1,
  };
  await run.cluster.create(RESOURCES.Event, event).catch(() => undefined);
}
