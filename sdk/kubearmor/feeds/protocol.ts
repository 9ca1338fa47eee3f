/** The part of the agent's gRPC service, feeder.LogService, that this package speaks. Other fields are skipped. */
import type { MethodDefinition } from "@grpc/grpc-js";
import protobuf from "protobufjs/light.js";

/** An alert, or a log entry, which lacks the fields from `policy` on. A field that was not sent is empty. */
export interface WireEvent {
  time: string;
  cluster: string;
  node: string;
  namespace: string;
  pod: string;
  container: string;
  owner: { kind: string; name: string } | null;
  /** The program that acted, or that was run. */
  process: string;
  parent: string;
  operation: string;
  resource: string;
  data: string;
  result: string;
  pid?: number;
  terminal?: string;
  /** Its `id` is "0" unless the process came of an exec by the runtime. */
  exec?: { id: string } | null;
  policy?: string;
  action?: string;
  severity?: string;
  /** With commas between. */
  tags?: string;
  message?: string;
  /** Of an AlertThreshold: for how many seconds the container's alerts are dropped. */
  droppedFor?: number;
}

type Numbers = Partial<Record<keyof WireEvent, number>>;

const SHARED: Numbers = { time: 2, cluster: 3, node: 4, namespace: 5, pod: 6, container: 8, pid: 9 };
const ALERT: Numbers = {
  ...SHARED,
  ...{ policy: 13, severity: 14, message: 16, operation: 19, resource: 20, data: 21, action: 22, result: 23 },
  ...{ tags: 15, parent: 25, process: 26, owner: 31, terminal: 33, exec: 36, droppedFor: 35 },
};
const LOG: Numbers = {
  ...SHARED,
  operation: 15,
  resource: 16,
  data: 17,
  result: 18,
  parent: 20,
  process: 21,
  owner: 24,
  terminal: 26,
  exec: 27,
};

const TYPES: Record<string, string> = { owner: "Owner", exec: "Exec", pid: "int32", droppedFor: "int32" };

function message(numbers: Record<string, number>): protobuf.IType {
  const fields = Object.entries(numbers).map(([name, id]): [string, protobuf.IField] => {
    return [name, { id, type: TYPES[name] ?? "string" }];
  });
  return { fields: Object.fromEntries(fields) };
}

const root = protobuf.Root.fromJSON({
  nested: {
    Request: message({ filter: 1 }),
    Owner: message({ kind: 1, name: 2 }),
    Exec: message({ id: 1 }),
    Alert: message(ALERT),
    Log: message(LOG),
  },
});

function watch(method: string, response: string): MethodDefinition<{ filter: string }, WireEvent> {
  const [request, event] = [root.lookupType("Request"), root.lookupType(response)];
  return {
    path: `/feeder.LogService/${method}`,
    requestStream: false,
    responseStream: true,
    requestSerialize: (value) => Buffer.from(request.encode(value).finish()),
    requestDeserialize: (bytes) => request.toObject(request.decode(bytes), { defaults: true }) as { filter: string },
    responseSerialize: (value) => Buffer.from(event.encode(value).finish()),
    responseDeserialize: (bytes) => event.toObject(event.decode(bytes), { defaults: true }) as WireEvent,
  };
}

/** Alerts are the events that a policy or a posture matched. Logs are all others that `visibility` covers. */
export const LOG_SERVICE = { alerts: watch("WatchAlerts", "Alert"), logs: watch("WatchLogs", "Log") };

export type AgentFeed = keyof typeof LOG_SERVICE;

/** The sidecar serves `kernel`, on a node with AppArmor. */
export type FeedName = AgentFeed | "kernel";
