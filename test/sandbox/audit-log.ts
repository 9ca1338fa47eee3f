import { readFileSync, writeFileSync } from "node:fs";
import path from "node:path";

/** One request, as the API server recorded it. */
export interface AuditEntry {
  user: string;
  userAgent: string;
  /** get, list, watch, create, update, patch, delete or deletecollection. */
  verb: string;
  uri: string;
  /** With any subresource, such as `pods/eviction`. Absent for discovery and health checks. */
  resource?: string;
  namespace?: string;
  name?: string;
  code?: number;
  dryRun: boolean;
  /** Asked for a lasting change: no read, dry run or access review. */
  write: boolean;
  body?: any;
  /** When it was received, in milliseconds since 1970. */
  at: number;
}

const POLICY = {
  apiVersion: "audit.k8s.io/v1",
  kind: "Policy",
  omitStages: ["RequestReceived"],
  rules: [
    {
      level: "None",
      users: ["sandbox", "system:apiserver", "system:kube-controller-manager", "system:kube-scheduler"],
    },
    { level: "Request" },
  ],
};

export function auditFlags(directory: string): string[] {
  const policy = path.join(directory, "audit-policy.json");
  writeFileSync(policy, JSON.stringify(POLICY));
  return [`--audit-policy-file=${policy}`, `--audit-log-path=${path.join(directory, "audit.log")}`];
}

export function readAuditLog(directory: string): AuditEntry[] {
  const lines = readFileSync(path.join(directory, "audit.log"), "utf8").split("\n").slice(0, -1);
  // A watch is logged when it starts, and again when it ends.
  const events = new Map(lines.map((line) => JSON.parse(line)).map((event) => [event.auditID, event]));
  return [...events.values()].map(toEntry);
}

function toEntry({ user, userAgent, verb, requestURI, objectRef, requestObject, ...event }: any): AuditEntry {
  const resource = objectRef && [objectRef.resource, objectRef.subresource].filter(Boolean).join("/");
  const dryRun = /[?&]dryRun=/.test(requestURI) || Boolean((requestObject?.deleteOptions ?? requestObject)?.dryRun);
  return {
    user: user.username,
    userAgent,
    verb,
    uri: requestURI,
    resource,
    namespace: objectRef?.namespace,
    name: objectRef?.name,
    code: event.responseStatus?.code,
    dryRun,
    write: /^(create|update|patch|delete)/.test(verb) && !dryRun && !resource?.endsWith("reviews"),
    body: requestObject,
    at: Date.parse(event.requestReceivedTimestamp),
  };
}
