/**
 * Release 0.1.0 calls a record corrupt if it meets a key of the policy, a harm's reason or a held field that it does not
 * know, but ignores unknown keys elsewhere. So each of those is stored as that release can read it, and whole beside it.
 */
import type { z } from "zod";
import type { Policy } from "../../model/policy.ts";
import { runRecord, type Entry, type RunRecord } from "./record.ts";

/** The keys to keep, of an object or of each item of a list. `true` keeps a value whole. */
interface Keys {
  [key: string]: Keys | true;
}

const keys = (names: string): Keys => Object.fromEntries(names.split(" ").map((name) => [name, true]));

const POD_TEST = keys("confined container image annotation label value");
const LIMITS = keys("workloads pods podsPerNode");

/** These lists never change. */
const FIRST_POLICY: Keys = {
  ...keys("triggers namespaces excludeNamespaces namespaceSelector exclude selector statefulSets daemonSets"),
  ...keys("allowDowntime allowOperatorOwned prefer through soak delay podTimeout maxDuration maxFailures"),
  ...keys("rollback onDrift recordNamespace"),
  until: POD_TEST,
  where: POD_TEST,
  injector: { kubearmor: keys("webhook enforcer"), optOut: keys("label annotation value") },
  stages: { ...keys("name namespaces selector percent soak"), concurrency: LIMITS },
  concurrency: LIMITS,
  windows: keys("days hours timeZone"),
  preflight: keys("image imagePullSecrets namespace labels annotations"),
};

const FIRST_REASONS =
  /^(?:crashed|lost-readiness|cannot-start|not-ready|unschedulable|no-successor|stuck-terminating|not-injected)$/;
const FIRST_FIELDS = /^(?:minReadySeconds|progressDeadlineSeconds|strategy\.rollingUpdate\.max(?:Surge|Unavailable))$/;

function only(kept: Keys | true, value: unknown): unknown {
  if (kept === true || typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map((item) => only(kept, item));
  const given = value as Record<string, unknown>;
  return Object.fromEntries(Object.entries(kept).map(([key, inner]) => [key, only(inner, given[key])]));
}

/** Gates are left out: no release acts on the recorded ones, which lack their credentials. */
function firstPolicy(policy: Policy): unknown {
  // An injector of a later kind would be left with no key, which that release refuses too.
  const isKnown = (policy.injector?.kubearmor ?? policy.injector?.optOut) !== undefined;
  return only(FIRST_POLICY, { ...policy, injector: isKnown ? policy.injector : undefined });
}

function encodeEntry(entry: Entry): object {
  const { harm, fields } = entry;
  const known = fields.filter(({ field, during }) => FIRST_FIELDS.test(field) && during !== undefined);
  const whole = {
    ...(known.length < fields.length && { fields }),
    ...(harm && !FIRST_REASONS.test(harm.reason) && { harm }),
  };
  if (Object.keys(whole).length === 0) return entry;
  return { ...entry, fields: known, ...(whole.harm && { harm: { ...harm, reason: "not-ready" } }), whole };
}

function mapValues<T>(entries: Record<string, T>, map: (value: T) => unknown): object {
  return Object.fromEntries(Object.entries(entries).map(([key, value]) => [key, map(value)]));
}

/** Later failures are stored without their detail, which the report of the run and the workloads' Events still have. */
const MOST_DETAILS = 100;

function encodeFailures(failed: RunRecord["failed"]): object {
  const brief = { detail: "See its Events." };
  return Object.fromEntries(
    Object.entries(failed).map(([key, failure], index) => [
      key,
      index < MOST_DETAILS ? failure : { ...failure, ...brief },
    ]),
  );
}

export function encodeRecord(record: RunRecord): string {
  const { policy, inFlight } = record;
  return JSON.stringify({
    ...record,
    failed: encodeFailures(record.failed),
    policy: firstPolicy(policy),
    wholePolicy: policy,
    inFlight: mapValues(inFlight, encodeEntry),
  });
}

const isObject = (value: unknown): value is Record<string, unknown> => typeof value === "object" && value !== null;

export function decodeRecord(stored: unknown): z.ZodSafeParseResult<RunRecord> {
  if (!isObject(stored) || !isObject(stored.inFlight)) return runRecord.safeParse(stored);
  const inFlight = mapValues(stored.inFlight, (entry) =>
    isObject(entry) && isObject(entry.whole) ? { ...entry, ...entry.whole } : entry,
  );
  return runRecord.safeParse({ ...stored, policy: stored.wholePolicy ?? stored.policy, inFlight });
}
