import type { Alert, Missed } from "../../model/alert.ts";
import { workloadKey } from "../../model/glob.ts";
import type { WireEvent } from "./protocol.ts";
import { nodeSource } from "./sources.ts";

export interface Handlers {
  onAlert(alert: Alert): void;
  onMissed(missed: Missed): void;
  /** About once a second for each kernel's feed. By the second call after some moment, all from before it has come. */
  onHeard?(source: string): void;
}

function workloadOf({ namespace, pod, owner }: WireEvent): string | undefined {
  if (!pod) return undefined;
  return workloadKey(owner?.name ? { ...owner, namespace } : { namespace, kind: "Pod", name: pod });
}

/** The agent describes a process by its command line. */
function partsOf({ operation, process, parent, resource }: WireEvent): Pick<Alert, "program" | "target"> {
  if (operation !== "Process") return { program: process, target: resource };
  return { program: parent, target: process || (resource.split(" ")[0] ?? "") };
}

export function toAlert(event: WireEvent): Alert {
  const { time, node, namespace, pod, container, policy, action, operation, resource, data, result, message } = event;
  const tags = event.tags && event.tags.split(",");
  const optional = {
    cluster: event.cluster,
    namespace,
    pod,
    container,
    workload: workloadOf(event),
    policy,
    action,
    message,
    tags,
    pid: event.pid,
    terminal: event.terminal,
    session: /^[1-9]\d*$/.exec(event.exec?.id ?? "")?.[0],
  };
  const given = Object.entries({ ...optional, severity: Number(event.severity) }).filter(([, value]) => value);
  return { time, node, ...Object.fromEntries(given), operation, ...partsOf(event), resource, data, result };
}

/** What an agent sends in place of the alert that takes a container past its limit. */
export function toThrottling({ operation, node, namespace, pod, droppedFor }: WireEvent): Missed | undefined {
  if (operation !== "AlertThreshold") return undefined;
  const subject = pod ? `Pod ${namespace}/${pod}` : `Node ${node}`;
  const detail = `${subject} raised too many alerts, so its agent drops them for ${droppedFor}s.`;
  return { source: nodeSource(node), reason: "throttled", detail, seconds: droppedFor, ...(pod && { namespace, pod }) };
}
