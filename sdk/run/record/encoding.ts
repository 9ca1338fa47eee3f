/**
 * Release 0.1.0 calls a record corrupt if `policy` has a key that it does not know, but ignores unknown keys elsewhere.
 * So `policy` holds what that release knows, and `wholePolicy` all of it.
 */
import type { z } from "zod";
import type { Policy } from "../../model/policy.ts";
import { runRecord, type RunRecord } from "./record.ts";

/** The keys to keep, of an object or of each item of a list. `true` keeps a value whole. */
interface Keys {
  [key: string]: Keys | true;
}

const whole = (names: string): Keys => Object.fromEntries(names.split(" ").map((name) => [name, true]));

const POD_TEST = whole("confined container image annotation label value");
const LIMITS = whole("workloads pods podsPerNode");

/** This list never changes. */
const FIRST_POLICY: Keys = {
  ...whole("triggers namespaces excludeNamespaces namespaceSelector exclude selector statefulSets daemonSets"),
  ...whole("allowDowntime allowOperatorOwned prefer through soak delay podTimeout maxDuration maxFailures"),
  ...whole("rollback onDrift recordNamespace"),
  until: POD_TEST,
  where: POD_TEST,
  injector: { kubearmor: whole("webhook enforcer"), optOut: whole("label annotation value") },
  stages: { ...whole("name namespaces selector percent soak"), concurrency: LIMITS },
  concurrency: LIMITS,
  windows: whole("days hours timeZone"),
  preflight: whole("image imagePullSecrets namespace labels annotations"),
};

function only(keys: Keys | true, value: unknown): unknown {
  if (keys === true || typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map((item) => only(keys, item));
  const given = value as Record<string, unknown>;
  return Object.fromEntries(Object.entries(keys).map(([key, inner]) => [key, only(inner, given[key])]));
}

/** Gates are left out: no release acts on the recorded ones, which lack their credentials. */
function firstPolicy(policy: Policy): unknown {
  return only(FIRST_POLICY, policy);
}

export function encodeRecord(record: RunRecord): string {
  return JSON.stringify({ ...record, policy: firstPolicy(record.policy), wholePolicy: record.policy });
}

export function decodeRecord(stored: unknown): z.ZodSafeParseResult<RunRecord> {
  const hasWholePolicy = typeof stored === "object" && stored !== null && "wholePolicy" in stored;
  return runRecord.safeParse(hasWholePolicy ? { ...stored, policy: stored.wholePolicy } : stored);
}
