import { readFileSync, writeFileSync } from "node:fs";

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

export function auditFlags(log: string): string[] {
  const policy = `${log}.policy.json`;
  writeFileSync(policy, JSON.stringify(POLICY));
  // The API server opens a log that exists for appending, so the pool can empty it between loans.
  writeFileSync(log, "");
  // It goes on counting the bytes of earlier loans, and by default would start another file after 100 MB.
  return [`--audit-policy-file=${policy}`, `--audit-log-path=${log}`, "--audit-log-maxsize=100000"];
}

/** Gives the function that reads the requests received from now on. It parses each line only once. */
export function followAuditLog(log: string): () => AuditEntry[] {
  const since = Date.now();
  // A watch is logged when it starts, and again when it ends.
  const entries = new Map<string, AuditEntry>();
  let offset = 0;
  return () => {
    const unread = readFileSync(log).subarray(offset);
    offset += unread.lastIndexOf("\n") + 1;
    for (const line of unread.toString().split("\n").slice(0, -1)) {
      const event = JSON.parse(line);
      entries.set(event.auditID, toEntry(event));
    }
    return [...entries.values()].filter(({ at }) => at >= since);
  };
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
